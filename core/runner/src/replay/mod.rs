//! Replays a case.
//!
//! The [`replayer`] has the stages [`prepare`] a plan, and gives a [`halt`] for each reason why
//! there is none. It holds a [`lease`] on its GPUs: file [`locks`] against other processes, and a
//! [`turn`] among the threads of this one. If it has to [`wait`], it names the [`holder`]. [`child`]
//! runs the plan's command, while [`watch`] tells progress from mere output.

mod child;
mod halt;
mod holder;
mod lease;
mod locks;
mod prepare;
mod replayer;
mod turn;
mod wait;
mod watch;

pub use self::halt::Halt;
pub use self::replayer::{CouldNotRun, Ready, Replay, ReplayEnd, Replayer};
