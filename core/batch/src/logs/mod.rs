//! Makes jobs of a batch's inputs and logs.
//!
//! [`search`] finds the files that match a pattern. [`name`] reads from a path which job it is of,
//! and [`pairing`] gives each job's logs to its input.

mod name;
mod pairing;
mod search;

pub(crate) use self::pairing::pair;
pub use self::search::LogPattern;
pub(crate) use self::search::search;
