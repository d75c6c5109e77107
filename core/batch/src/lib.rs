//! Many inputs, each with a stored run in one [`Folder`], which a later batch can resume.
//!
//! A batch is these steps:
//!
//! 1. [`Found::search`] loads the pipeline, and lists the inputs under some paths.
//! 2. [`BatchRun::claim`] locks the folder, and stores that list.
//! 3. [`BatchRun::triage`] does the inputs that have no current result: on this machine's cores and
//!    GPUs, or on a [`slurm`] cluster. Each result is recorded by a rename.
//! 4. [`BatchRun::report`] groups the failures, and writes the pages.
//!
//! [`reclassify`] judges a stored batch again, and changes nothing in its folder.

mod batch;
mod find;
mod folder;
mod json_file;
mod pool;
mod progress;
pub mod reclassify;
mod report;
mod result;
pub mod slurm;
mod triage;

pub use self::batch::BatchRun;
pub use self::find::Found;
pub use self::folder::Folder;
pub use self::progress::Progress;
pub use self::report::BatchReport;
