//! A streaming reader of HIP Record & Replay archives, formats 3 to 16. It needs no ROCm.
//!
//! An [`Archive`] is a directory of [`Process`]es. Each has a [`Manifest`], perhaps, and an
//! [`EventFile`] of [`Record`]s. A record names its API by an id whose meaning the file does not
//! state, so a [`Numbering`] is detected first; it turns a record into a typed [`Event`] that
//! borrows the reader's buffer. A [`Context`] follows the events to tell on which device and stream
//! each one ran.
//!
//! On these stand the queries: a [`Summary`] is one pass over a process, and a [`Lookup`] answers
//! questions about single events through the summary's sparse index. It also plays the events into
//! a ledger of memory, graphs and waits, to [`explain`] an address and to find risky calls.
//! [`playback`] is the model of what a replay does to a capture.
//!
//! ```no_run
//! # fn main() -> Result<(), hrr_pipe_archive::Error> {
//! for process in hrr_pipe_archive::Archive::open("crash.hrr".as_ref())?.processes() {
//!     println!("{}: {} launches", process.name(), process.summary(None)?.launches);
//! }
//! # Ok(()) }
//! ```
//!
//! A [`Pack`] is a capture in a tar or a zip, and unpacking one is the only thing here that writes.
//! Memory grows only with live state: allocations, graphs, streams, threads and distinct kernels.

mod api;
mod bounds;
pub mod code;
mod context;
mod directory;
mod error;
mod event;
pub mod explain;
mod fields;
mod file;
mod filter;
mod json;
mod launch;
mod ledger;
mod lookup;
mod manifest;
mod names;
mod numbering;
mod pack;
pub mod playback;
mod spelling;
mod summary;

pub use api::Api;
pub use context::{Context, Queue};
pub use directory::{Archive, Process, is_litter, tree_of};
pub use error::Error;
pub use event::{Direction, Event, Extent, Hash, Memory, Transfer};
pub use file::{Ending, EventFile, NEWEST_FORMAT, Record};
pub use filter::KernelFilter;
pub use launch::{Argument, ArgumentKind, Kernel, Launch};
pub use lookup::{Between, Called, Field, LaunchAt, Lookup, Pending};
pub use manifest::{Manifest, Metadata};
pub use names::{demangle, shortened};
pub use numbering::{Basis, Numbering};
pub use pack::Pack;
pub use spelling::{Spelling, function_of, instance_of};
pub use summary::{Arguments, Gap, Summary};
