//! Many [`Job`]s, each with a stored run in one [`Folder`], which a later batch can resume.
//!
//! A batch is these steps:
//!
//! 1. [`Found::search`] loads the pipeline, lists the inputs and the logs under some paths, and pairs
//!    them.
//! 2. [`BatchRun::claim`] locks the folder, and stores that list.
//! 3. [`BatchRun::triage`] does the jobs that have no current result: on this machine's cores and
//!    GPUs, or on a [`slurm`] cluster. Each result is recorded by a rename.
//! 4. [`BatchRun::report`] groups the failures, and writes the pages. Most of each finding waits on
//!    the disk meanwhile.
//!
//! [`reclassify`] judges a stored batch again, and changes nothing in its folder.

mod batch;
mod find;
mod folder;
mod job;
mod json_file;
mod logs;
mod pool;
mod progress;
pub mod reclassify;
mod report;
mod result;
mod share;
pub mod slurm;
mod spool;
mod triage;

pub use self::batch::{BatchRun, Reported};
pub use self::find::Found;
pub use self::folder::Folder;
pub use self::job::Job;
pub use self::logs::LogPattern;
pub use self::progress::Progress;
pub use self::report::{Baseline, BatchReport};
