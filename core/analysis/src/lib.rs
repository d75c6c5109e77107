//! What a program's recorded calls say about its failure. It needs no GPU.
//!
//! Calls come from a [`Source`], which is a process of an archive or the runtime's own [`trace`]. A [`Summary`] is one pass over
//! them, and a [`Lookup`] answers questions about single events through the summary's sparse index.
//! A ledger of memory, graphs and waits follows the calls, to [`explain`] an address and to find
//! risky ones. [`playback`] is the model of what a replay does to a capture. A [`slice`] is
//! the calls that a failure depends on. An [`OpenedCapture`] ties these together for the commands.
//!
//! ```no_run
//! # fn main() -> Result<(), hrr_pipe_analysis::Error> {
//! use hrr_pipe_analysis::OpenedArchive;
//! use hrr_pipe_analysis::explain::Question;
//!
//! let archive = OpenedArchive::new("crash.hrr".as_ref(), None)?;
//! for process in archive.processes() {
//!     let answer = archive.read(process)?.analysis()?.explain(&Question::address(0x7f91_da00_0000))?;
//!     println!("{:?}, given to {:?}", answer.diagnosis, answer.suspects.first());
//! }
//! # Ok(()) }
//! ```
//!
//! Memory grows only with live state: allocations, graphs, streams, threads and distinct kernels.
//! Only a slice remembers every launch.

mod by_address;
pub mod code;
mod context;
mod error;
pub mod explain;
pub mod kinds;
pub mod labels;
mod ledger;
mod lookup;
mod opened;
pub mod playback;
pub mod slice;
mod source;
mod summary;
pub mod trace;

use context::{Context, Queue};
pub use error::Error;
pub use lookup::{Between, Called, Field, LaunchAt, Lookup, Pending};
pub use opened::{CHOSEN_NUMBERING, OpenedArchive, OpenedCapture};
pub use source::Source;
pub use summary::{Arguments, Gap, Summary};
