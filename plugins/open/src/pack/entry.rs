//! An entry of a tar or a zip, in one form for both.

use std::io::Read;
use std::ops::ControlFlow;

use super::PackError;

pub struct Entry<'a> {
    /// With `/` between its parts, and not yet checked.
    pub name: &'a [u8],
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Folder,
    File {
        declared: u64,
        data: &'a mut dyn Read,
    },
    /// The target counts from the link's folder.
    Symlink(Vec<u8>),
    /// The target counts from the top of the pack.
    HardLink(Vec<u8>),
    /// It matters only if the entry is needed.
    Unreadable(fn(String) -> PackError),
}

pub type Visit<'v> = &'v mut dyn FnMut(Entry<'_>) -> Result<ControlFlow<()>, PackError>;
