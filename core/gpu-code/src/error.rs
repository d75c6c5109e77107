//! Why a file of code cannot be read.

use std::io;

/// What is wrong with a file of code.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("neither an AMDGPU ELF file nor an offload bundle")]
    Foreign,
    #[error("it ends before its contents do")]
    Short,
    #[error("its parts overlap")]
    Overlap,
    #[error("{0} is beyond reason")]
    Excessive(&'static str),
    #[error("unknown {0} {1}")]
    Unknown(&'static str, u16),
    #[error("it has no kernel metadata")]
    NoMetadata,
    #[error(transparent)]
    Elf(#[from] object::Error),
    #[error("bad kernel metadata: {0}")]
    Metadata(#[from] rmp_serde::decode::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}
