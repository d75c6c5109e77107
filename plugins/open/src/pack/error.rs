//! Why a pack is not unpacked.

use std::io;
use std::path::Path;

use hrr_pipe_sdk::{Result, Stop, text};

const BY_HAND: &str = "unpack it yourself, and give the folder";

#[derive(Debug, thiserror::Error)]
pub(crate) enum PackError {
    #[error(
        "the packed file is cut short, which says nothing of how the program ended; copy or \
         upload it again, or if it is whole, {BY_HAND}"
    )]
    CutShort,
    #[error("the packed file cannot be read ({0}); copy it again, in binary mode, or {BY_HAND}")]
    Damaged(String),
    #[error(
        "named like a packed file, but it is empty or neither tar nor zip; download it again, or \
         {BY_HAND}"
    )]
    Misnamed,
    #[error("{0} is not supported; {BY_HAND}, or pack it as .tar.gz")]
    Unsupported(&'static str),
    #[error("it is encrypted; decrypt it, and give the result")]
    Encrypted,
    #[error("its entry `{0}` is encrypted; {BY_HAND}")]
    EncryptedEntry(String),
    #[error("its entry `{0}` is compressed by another method than deflate; {BY_HAND}")]
    Method(String),
    #[error(
        "its entry `{0}` is a sparse file in the pax format, which is not supported; {BY_HAND}"
    )]
    PaxSparse(String),
    #[error(
        "its entry `{0}` leads outside the folder that it is unpacked to, so it is refused; pack \
         the capture again, with relative names and with the files in place of links"
    )]
    Escapes(String),
    #[error(
        "its entry `{0}` is a link to something that is no part of a capture; pack it again with \
         the files in place of links, as `tar --dereference --hard-dereference` does"
    )]
    StrayLink(String),
    #[error("its entry `{0}` is a FIFO or a device, so it is refused; pack the real file instead")]
    Special(String),
    #[error(
        "its entry `{0}` lies under a link or a file, so it is refused; pack the capture again"
    )]
    NotInFolder(String),
    #[error(
        "it unpacks to more than the limit of {}; set a higher one in HRR_PIPE_UNPACK_MIB",
        text::bytes(*.0)
    )]
    OverLimit(u64),
    #[error(
        "it cannot be unpacked into the work directory ({0}); make room there, or set \
         HRR_TRIAGE_WORKDIR to another folder"
    )]
    Unwritten(io::Error),
    #[error("it holds no HRR capture, since no events.bin is in it; pack the capture's folder")]
    NoCapture,
    #[error("it holds no capture but another packed file, `{0}`; unpack it, and give that file")]
    Nested(String),
    #[error("unpacking was interrupted")]
    Interrupted,
}

/// An error in reading. One in writing is [`PackError::Unwritten`].
impl From<io::Error> for PackError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort,
            _ if error.to_string().contains("too much memory") => {
                Self::Unsupported("zstd with a window over 128 MiB (`--long`)")
            }
            _ => Self::Damaged(text::clip(&error.to_string(), 200)),
        }
    }
}

/// Names the pack in a failed result.
pub trait At<T> {
    fn at(self, pack: &Path) -> Result<T>;
}

impl<T> At<T> for Result<T, PackError> {
    fn at(self, pack: &Path) -> Result<T> {
        self.map_err(|error| Stop::fail(format!("{}: {error}", pack.display())))
    }
}
