//! What a replay does to a capture. A replay is not the program, so blame and caveats ask here.
//!
//! [`Playback`] is the data: the calls that are skipped or refused, by format. `departures` plays a
//! capture against it, and finds the pointers that a replay turns into null or leaves as they are.
//! A [`ReplayLog`] says where one replay failed, and [`Ruling`] whether playback made that failure.

mod departures;
mod log;
mod model;
mod ruling;

pub use self::log::ReplayLog;
pub use self::model::{Handling, Loss, Playback};
pub use self::ruling::{Culprit, FreedPointer, Ruling, Symptom};
