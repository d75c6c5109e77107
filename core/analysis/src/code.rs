//! The GPU code that a process stored.

use hrr_pipe_archive::{Process, Stored};
use hrr_pipe_gpu_code::{CodeObject, Format};

use crate::Error;
use crate::error::Cause;

/// All of a process's code: its modules, then its other fat binaries, each by hash. This looks at
/// the start of every blob.
pub fn list(process: &Process) -> Result<Vec<Stored>, Error> {
    let modules = Stored::code_objects(process)?;
    let bundles = Stored::blobs(process, |blob| {
        let format = || Format::of_file(&blob.open().ok()?);
        modules.binary_search_by_key(&blob.hash, |module| module.hash).is_err()
            && matches!(format(), Some(Format::Bundle | Format::CompressedBundle))
    })?;
    Ok([modules, bundles].concat())
}

/// The targets and kernels of one file.
pub fn read(stored: &Stored) -> Result<CodeObject, Error> {
    let object = hrr_pipe_gpu_code::read(stored.open()?);
    object.map_err(|error| Error::at(&stored.path, Cause::Code(error)))
}
