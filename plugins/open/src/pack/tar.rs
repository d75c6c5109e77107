//! The entries of a tar. The format has no checksum of contents, and its reader takes the end of
//! the file for the end of the archive, so a cut has to be noticed here.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use tar::EntryType;

use super::packing::Compression;
use super::{Content, Entry, PackError, Visit};

/// For the headers of one entry. The reader keeps them in memory, however long they are.
const MAX_HEADERS: u64 = 1 << 20;
/// Writers fill their last record with zeros: 10 KiB, unless told otherwise.
const MAX_PADDING: u64 = 1 << 20;

pub fn walk(
    file: File,
    compression: Option<Compression>,
    visit: Visit<'_>,
) -> Result<(), PackError> {
    let bytes = match compression {
        Some(compression) => Bytes::Stream(compression.undo(file)?),
        None => Bytes::Plain(BufReader::new(file)),
    };
    let (position, ceiling) = (Cell::new(0), Cell::new(MAX_HEADERS));
    let mut archive = tar::Archive::new(Source { bytes, position: &position, ceiling: &ceiling });
    for entry in archive.entries_with_seek()? {
        let mut entry = entry?;
        let (kind, declared) = (entry.header().entry_type(), entry.size());
        let stored = if kind.is_gnu_sparse() { entry.header().entry_size()? } else { declared };
        ceiling.set(position.get().saturating_add(stored).saturating_add(MAX_HEADERS));
        if kind.is_pax_global_extensions() {
            continue;
        }
        let sparse_name = pax_sparse_name(&mut entry)?;
        let name = sparse_name.clone().unwrap_or_else(|| entry.path_bytes().into_owned());
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let content = match kind {
            _ if sparse_name.is_some() => Content::Unreadable(PackError::PaxSparse),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Content::File { declared, data: &mut entry }
            }
            EntryType::Symlink => Content::Symlink(target),
            EntryType::Link => Content::HardLink(target),
            EntryType::Fifo | EntryType::Char | EntryType::Block => {
                Content::Unreadable(PackError::Special)
            }
            EntryType::Directory => Content::Folder,
            _ => continue,
        };
        if visit(Entry { name: &name, content })?.is_break() {
            return Ok(());
        }
    }
    check_end(archive.into_inner().bytes)
}

/// Such an entry holds a map before its data, which the reader would hand out as the file.
fn pax_sparse_name(entry: &mut tar::Entry<'_, impl Read>) -> io::Result<Option<Vec<u8>>> {
    let (mut is_sparse, mut name) = (false, entry.path_bytes().into_owned());
    for pair in entry.pax_extensions()?.into_iter().flatten().flatten() {
        is_sparse |= pair.key_bytes().starts_with(b"GNU.sparse.");
        if pair.key_bytes() == b"GNU.sparse.name" {
            name = pair.value_bytes().to_owned();
        }
    }
    Ok(is_sparse.then_some(name))
}

/// Reading to the end also has the decompressor compare its checksum.
fn check_end(bytes: Bytes) -> Result<(), PackError> {
    let mut rest = Vec::new();
    bytes.take(MAX_PADDING + 1).read_to_end(&mut rest)?;
    if rest.iter().any(|&byte| byte != 0) {
        Err(PackError::Damaged("more follows the end of the tar".to_owned()))
    } else if rest.len() as u64 > MAX_PADDING {
        // A download that took its room first, and never filled it.
        Err(PackError::CutShort)
    } else {
        Ok(())
    }
}

enum Bytes {
    Plain(BufReader<File>),
    Stream(Box<dyn Read>),
}

impl Read for Bytes {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.read(into),
            Self::Stream(stream) => stream.read(into),
        }
    }
}

/// Bytes that must not end, since a whole tar ends with a block of zeros before they do.
struct Source<'a> {
    bytes: Bytes,
    position: &'a Cell<u64>,
    /// By here, the next entry's content must have begun.
    ceiling: &'a Cell<u64>,
}

impl Read for Source<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.position.get() > self.ceiling.get() {
            return Err(io::Error::other("an entry has more than 1 MiB of headers"));
        }
        let length = self.bytes.read(into)?;
        if length == 0 && !into.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.position.set(self.position.get().saturating_add(length as u64));
        Ok(length)
    }
}

/// Only forwards, which is how the reader passes over an entry. The next read notices a cut.
impl Seek for Source<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(ahead @ 0..) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let length = ahead.unsigned_abs();
        match &mut self.bytes {
            Bytes::Plain(file) => file.seek_relative(ahead)?,
            Bytes::Stream(stream) => _ = io::copy(&mut stream.take(length), &mut io::sink())?,
        }
        self.position.set(self.position.get().saturating_add(length));
        Ok(self.position.get())
    }
}
