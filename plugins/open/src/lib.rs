//! The `open` stages, which turn an input into cases.
//!
//! `hrr/open` reads each process of an HRR archive once, chooses those worth triaging (`hrr`),
//! and makes a case of each (`case`). `pack` unpacks a tar or a zip. `any/open` reads nothing, and serves replay tools
//! whose captures are of another format. `search` finds the archives of a batch.

mod any;
mod case;
mod hrr;
mod pack;
mod search;

pub use any::OpenAny;
pub use hrr::{OpenHrr, Settings};
