//! The containers: clang's offload bundle, and the compressed wrapper around one.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;

use crate::code_object::target_in;
use crate::image::Images;
use crate::stream::{Source, Stream};
use crate::{CodeObject, Error, Format, Image};

const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const MAX_ENTRIES: u64 = 1024;
const MAX_ID: u64 = 1024;
/// The most that `hrr-playback` loads.
const MAX_EXPANDED: u64 = 4 << 30;
/// A generous multiple of what a bundle with many like targets reaches.
const MAX_RATIO: u64 = 1000;

impl Format {
    /// How many bytes tell a format.
    pub const MAGIC_BYTES: usize = MAGIC.len();

    /// By the first bytes of a file.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start.first_chunk()? {
            MAGIC => Some(Self::Bundle),
            [b'C', b'C', b'O', b'B', ..] => Some(Self::CompressedBundle),
            [0x7f, b'E', b'L', b'F', ..] => Some(Self::Elf),
            _ => None,
        }
    }

    /// The same, of an open file.
    pub fn of_file(file: &File) -> Option<Self> {
        let mut start = [0; Self::MAGIC_BYTES];
        file.read_exact_at(&mut start, 0).ok()?;
        Self::of(&start)
    }
}

/// Reads the metadata of each image in a file.
pub fn read(file: File) -> Result<CodeObject, Error> {
    let format = Format::of_file(&file).ok_or(Error::Foreign)?;
    let size = file.metadata()?.len();
    let mut stream = Stream::new(Source::Plain(BufReader::new(file)), size);
    let images = match format {
        Format::Elf => vec![Images::default().read(&mut stream, size)?],
        Format::Bundle => unbundle(stream)?,
        Format::CompressedBundle => unbundle(expand(stream)?)?,
    };
    Ok(CodeObject { format, images })
}

/// After the magic: a version, a method, the file's size (from version 2), the expanded size and a
/// hash. The sizes are 64 bits wide from version 3.
fn expand(mut stream: Stream) -> Result<Stream, Error> {
    stream.skip_to(4)?;
    let (version, method) = (stream.number(2)?, stream.number(2)?);
    let (packed, expanded) = match version {
        1 => (stream.size(), stream.number(4)?),
        2 => (stream.number(4)?, stream.number(4)?),
        3 => (stream.number(8)?, stream.number(8)?),
        _ => return Err(Error::Unknown("compressed bundle version", version as u16)),
    };
    let _hash = stream.number(8)?;
    if packed > stream.size() {
        return Err(Error::Short);
    }
    if expanded > MAX_EXPANDED.min(packed.saturating_mul(MAX_RATIO)) {
        return Err(Error::Excessive("its expanded size"));
    }
    let rest = stream.into_rest(packed);
    let source: Box<dyn Read> = match method {
        0 => Box::new(flate2::read::ZlibDecoder::new(rest)),
        1 => Box::new(zstd::Decoder::new(rest)?),
        _ => return Err(Error::Unknown("compression method", method as u16)),
    };
    Ok(Stream::new(Source::Expanded(source), expanded))
}

/// After the magic: a count, then each entry's offset, size and id.
fn unbundle(mut stream: Stream) -> Result<Vec<Image>, Error> {
    if stream.bytes(MAGIC.len() as u64)? != MAGIC {
        return Err(Error::Foreign);
    }
    let mut entries = Vec::new();
    for _ in 0..at_most(stream.number(8)?, MAX_ENTRIES, "its number of entries")? {
        let (offset, size) = (stream.number(8)?, stream.number(8)?);
        let length = at_most(stream.number(8)?, MAX_ID, "the length of an entry's name")?;
        let id = String::from_utf8_lossy(&stream.bytes(length)?).into_owned();
        if size > 0 && !id.starts_with("host-") {
            entries.push((offset, size, id));
        }
    }
    entries.sort();
    let mut images = Images::default();
    let read = |(offset, size, id): (u64, u64, String)| {
        let fits = offset.checked_add(size).is_some_and(|end| end <= stream.size());
        let reached = if fits { stream.skip_to(offset) } else { Err(Error::Short) };
        let image = reached.and_then(|()| images.read(&mut stream, size));
        // The runtime chooses by the id, and the id outlives a damaged image.
        let target = Some(target_in(&id).to_owned());
        match image {
            Ok(image) => Image { target, ..image },
            Err(error) => {
                Image { target, kernels: Vec::new(), unreadable: Some(error.to_string()) }
            }
        }
    };
    Ok(entries.into_iter().map(read).collect())
}

fn at_most(value: u64, limit: u64, what: &'static str) -> Result<u64, Error> {
    if value <= limit { Ok(value) } else { Err(Error::Excessive(what)) }
}
