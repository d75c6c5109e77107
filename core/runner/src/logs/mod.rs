//! Takes a log's bytes to the parsers, and their facts back.
//!
//! The bytes come from a [`saved`] file, or from a replay through its [`live`] log, which
//! [`abridge`] bounds. [`parsers`] makes facts of them, and [`context`] finds the lines around the
//! evidence. [`kept`] is a log that can be read again after its run.

pub(crate) mod abridge;
pub(crate) mod context;
mod exports;
pub(crate) mod kept;
pub(crate) mod live;
pub(crate) mod parsers;
pub(crate) mod saved;
