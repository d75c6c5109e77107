//! The progress of a batch, as its caller sees it.

/// Is told on the caller's thread, while others do the work.
pub trait Progress {
    /// Work begins on so many more jobs.
    fn began(&mut self, total: usize);

    /// One more is done.
    fn finished_one(&mut self);

    /// So many replays are now under way.
    fn replaying(&mut self, count: usize);
}
