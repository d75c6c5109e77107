//! The journal's file: a header, then each record behind its length and checksums.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, Unaligned};

use super::error::{Error, Flaw};
use super::record::{Record, VERSION};
use crate::files;

/// The journal's name in the folder of a run.
pub const FILE: &str = "journal";

const MAGIC: [u8; 8] = *b"HRRPJRNL";
pub(super) const RECORD_LIMIT: usize = 64 << 20;

#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U32,
}

const HEADER: Header = Header { magic: MAGIC, version: U32::new(VERSION) };

#[derive(FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct Frame {
    /// Of the record, with its type id.
    length: U32,
    /// Without this, a damaged length could pass for a torn tail, and hide all that follows.
    length_check: U32,
    /// Of the length and the record.
    check: U32,
}

impl Frame {
    fn checksum(length: U32, record: &[u8]) -> U32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(length.as_bytes());
        hasher.update(record);
        hasher.finalize().into()
    }
}

pub(super) fn encode(record: &Record) -> Result<Vec<u8>, Flaw> {
    if borsh::object_length(record)? > RECORD_LIMIT {
        return Err(Flaw::Oversized);
    }
    let body = borsh::to_vec(record)?;
    let length = U32::new(body.len() as u32);
    let (length_check, check) = (Frame::checksum(length, &[]), Frame::checksum(length, &body));
    Ok([Frame { length, length_check, check }.as_bytes(), &body].concat())
}

/// The whole records among `size` bytes, and where the last one ends. That is 0 if even the header
/// is torn.
pub(super) fn decode(bytes: impl Read, size: u64) -> Result<(Vec<Record>, u64), Flaw> {
    let mut bytes = BufReader::new(bytes.take(size));
    let mut start = Vec::new();
    bytes.by_ref().take(size_of::<Header>() as u64).read_to_end(&mut start)?;
    match Header::read_from_bytes(&start) {
        Ok(Header { magic: MAGIC, version }) if version == VERSION => {}
        Ok(Header { magic: MAGIC, version }) if version > VERSION => {
            return Err(Flaw::Newer(version.get()));
        }
        Err(_) if HEADER.as_bytes().starts_with(&start) => return Ok((Vec::new(), 0)),
        _ if only_zeros(start.chain(&mut bytes))? => return Ok((Vec::new(), 0)),
        _ => return Err(Flaw::Foreign),
    }

    let (mut records, mut end) = (Vec::new(), start.len() as u64);
    while let Some(left) = (size - end).checked_sub(size_of::<Frame>() as u64) {
        let mut frame = Frame::new_zeroed();
        bytes.read_exact(frame.as_mut_bytes())?;
        let length = frame.length.get() as usize;
        let sound = frame.length_check == Frame::checksum(frame.length, &[]);
        if sound && length > RECORD_LIMIT {
            return Err(Flaw::Overlong(end));
        }
        if sound && length as u64 > left {
            break;
        }
        let mut body = vec![0; if sound { length } else { 0 }];
        bytes.read_exact(&mut body)?;
        if !sound || frame.check != Frame::checksum(frame.length, &body) {
            // After a power cut a file may have its new length, with zeros for its last bytes.
            let unwritten = body.last().is_none_or(|&last| last == 0) && only_zeros(&mut bytes)?;
            return if unwritten { Ok((records, end)) } else { Err(Flaw::Damaged(end)) };
        }
        records.push(borsh::from_slice(&body).map_err(|_| Flaw::Damaged(end))?);
        end += (size_of::<Frame>() + length) as u64;
    }
    Ok((records, end))
}

fn only_zeros(bytes: impl BufRead) -> io::Result<bool> {
    Ok(bytes.bytes().find(|byte| !matches!(byte, Ok(0))).transpose()?.is_none())
}

fn read_file(file: &File) -> Result<(Vec<Record>, u64), Flaw> {
    decode(file, file.metadata()?.len())
}

/// The whole records of a journal, which may still be growing.
pub(super) fn read(path: &Path) -> Result<Vec<Record>, Error> {
    let file = files::open_regular(path).map_err(Flaw::from);
    file.and_then(|file| Ok(read_file(&file)?.0)).map_err(|flaw| flaw.at(path))
}

/// Whether the file starts as a journal of any version does, as far as it goes.
pub(crate) fn is_journal(file: &File) -> bool {
    let mut start = Vec::new();
    file.take(MAGIC.len() as u64).read_to_end(&mut start).is_ok() && MAGIC.starts_with(&start)
}

/// The one writer of a journal. Its lock dies with it.
#[derive(Debug)]
pub(crate) struct Writer {
    path: PathBuf,
    file: File,
}

impl Writer {
    /// Makes the journal, or drops its torn tail. Returns the records that it has.
    pub fn open(path: &Path) -> Result<(Self, Vec<Record>), Error> {
        let open = || {
            let mut file =
                File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
            if !files::lock(&file)? {
                return Err(Flaw::Busy);
            }
            let (records, end) = read_file(&file)?;
            if end < file.metadata()?.len() {
                file.set_len(end)?;
            }
            if end == 0 {
                file.write_all(HEADER.as_bytes())?;
            }
            Ok((Self { path: path.to_owned(), file }, records))
        };
        open().map_err(|flaw| flaw.at(path))
    }

    /// After an error the tail may be torn, and nothing more may be appended.
    pub fn append(&mut self, record: &Record) -> Result<(), Error> {
        let written = encode(record).and_then(|bytes| Ok(self.file.write_all(&bytes)?));
        written.map_err(|flaw| flaw.at(&self.path))
    }

    /// Has what was appended survive a power cut.
    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(|error| Flaw::from(error).at(&self.path))
    }
}
