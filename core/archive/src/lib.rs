//! The HIP Record & Replay archive format, versions 3 to 16. It needs no ROCm.
//!
//! An [`Archive`] is a folder of [`Process`]es, whose file names only [`layout`] knows. A process
//! has a [`Manifest`], perhaps, and an [`EventFile`], from which [`Record`]s are pulled one by one.
//! A record names its API by an id whose meaning the file does not state, so a [`Numbering`] is
//! detected first. Its [`Api`] then decodes the record into an [`Event`], which borrows the
//! reader's buffer. An [`Encoder`] makes such records of calls that no capture holds. A [`Writer`]
//! makes a shorter capture of some records of an [`Original`].
//!
//! ```no_run
//! # fn main() -> Result<(), hrr_pipe_archive::Error> {
//! use hrr_pipe_archive::{Archive, Numbering};
//!
//! for process in Archive::open("crash.hrr".as_ref())?.processes() {
//!     let mut file = process.events()?;
//!     let Some((numbering, _)) = Numbering::detect(&mut file)? else { continue };
//!     while let Some(record) = file.next_record()? {
//!         println!("{} {:?}", record.seq, numbering.api(record.id).map(|it| it.decode(record.bytes)));
//!     }
//! }
//! # Ok(()) }
//! ```

mod api;
mod decode;
mod directory;
mod encode;
mod error;
mod event;
mod fields;
mod file;
mod hash;
mod json;
mod launch;
pub mod layout;
mod manifest;
mod numbering;
mod process;
mod regions;
mod stored;
mod tables;
mod writer;

pub use api::Api;
pub use directory::{Archive, tree_of};
pub use encode::{
    EARLIER_ALLOCATION, Effect, Encoder, Header, NewArgument, NewLaunch, Resource,
    UNSEEN_ALLOCATION,
};
pub use error::Error;
pub use event::{
    Direction, Event, Extent, LEGACY_STREAM, Memory, NULL_STREAM, PER_THREAD_STREAM, Transfer,
};
pub use fields::Fields;
pub use file::{Ending, EventFile, NEWEST_FORMAT, Record};
pub use hash::Hash;
pub use launch::{Argument, ArgumentKind, Kernel, Launch};
pub use manifest::{Manifest, Metadata};
pub use numbering::{Basis, Numbering};
pub use process::Process;
pub use regions::Region;
pub use stored::Stored;
pub use writer::{CopiedFile, Original, Writer, Written};
