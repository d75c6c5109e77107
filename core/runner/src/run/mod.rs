//! A whole run, put together from the replayer and the judge.
//!
//! A [`request`] names an input and logs. The [`given`] logs are read first. Each case then has its
//! [`replays`], or the [`stored`] ones of an earlier run, and [`state`] collects the verdicts for
//! the [`merge`]. [`retry`] says which stored replays must be made again, and [`keeper`] holds on to
//! the logs of a run that is not stored.

pub(crate) mod given;
pub(crate) mod keeper;
mod merge;
pub(crate) mod replays;
mod request;
mod retry;
pub(crate) mod state;
pub(crate) mod stored;

pub use self::request::{Completed, Request};
