//! The append-only record that a run keeps beside its raw logs.
//!
//! The [`Recorder`] listens to a run. `record` lists what it writes, `frame` wraps that so that a
//! crash or damage shows, and [`StoredRun`] puts the records of a run together again.
//! `docs/internals/journal-format.md` has the layout, which every later release must read.

mod error;
mod frame;
pub(crate) mod json;
pub(crate) mod record;
mod recorder;
pub(crate) mod stored;
#[cfg(test)]
mod tests;

pub use self::frame::FILE;
pub(crate) use self::frame::is_journal;
pub use self::recorder::Recorder;
pub use self::stored::StoredRun;
