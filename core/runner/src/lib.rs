//! Takes one input from its path to its finding. **Stages decide, and the runner acts:** it names no
//! stage, and knows nothing of any archive format or GPU.
//!
//! A [`Session`] is a loaded pipeline, and [`Session::run_and_store`] is a whole run. A caller with
//! a loop of its own uses the same parts as that does:
//!
//! 1. [`Session::open`] gives an input's cases.
//! 2. A [`Replayer`] prepares and replays a case. It keeps its GPUs from one case to the next.
//!    Where there is no [`Replay`] to judge, it returns [`CouldNotRun`].
//! 3. A [`Judge`] turns the replay's log into a [`Verdict`], with or without a diagnosis.
//!
//! None of these stores anything but the replay's log. The [`journal`] listens to a run and writes
//! it down, so that it can be resumed or judged again, and [`clean`] finds the old ones. [`report`]
//! has a result rendered, and [`files`] decides where things may be written.

pub mod clean;
mod error;
pub mod files;
mod identity;
mod input;
mod installation;
pub mod journal;
mod judge;
mod listener;
mod logs;
mod observer;
mod replay;
pub mod report;
mod run;
mod session;
mod troubles;
pub mod unpacked;

pub use self::error::{Error, check_interrupt};
pub use self::input::OpenInput;
pub use self::installation::Installation;
pub use self::judge::{Judge, Verdict};
pub use self::logs::kept::{KeptLog, LogText};
pub use self::logs::saved::is_text;
pub use self::observer::{Observer, Silent};
pub use self::replay::{CouldNotRun, Halt, Ready, Replay, ReplayEnd, Replayer};
pub use self::run::{Completed, Request};
pub use self::session::Session;
pub use self::troubles::Troubles;
