//! Tells a packing by its first bytes, and takes off the compression around a tar.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use flate2::bufread::GzDecoder;

use super::PackError;

pub const BUFFER: usize = 128 << 10;

const GZIP: u8 = 0x1f;
const TAR_BLOCK: u64 = 512;
const TAR_MAGIC_AT: usize = 257;

#[derive(Clone, Copy, Debug)]
pub enum Packing {
    Tar(Option<Compression>),
    Zip,
}

#[derive(Clone, Copy, Debug)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Packing {
    /// `None` for any other file, such as a compressed log.
    pub fn of(mut file: File) -> Result<Option<Self>, PackError> {
        let start = first_block(&file)?;
        const CIPHERS: [&[u8]; 3] =
            [b"Salted__", b"age-encryption.org/", b"-----BEGIN PGP MESSAGE"];
        let compression = match infer::get(&start).map(|kind| kind.extension()) {
            _ if is_tar(&start) => return Ok(Some(Self::Tar(None))),
            _ if CIPHERS.iter().any(|magic| start.starts_with(magic)) => {
                return Err(PackError::Encrypted);
            }
            _ if start.starts_with(b"PK\x07\x08") => {
                return Err(PackError::Unsupported("a zip in several parts"));
            }
            _ if infer::archive::is_zip(&start) => return Ok(Some(Self::Zip)),
            Some("gz") => Compression::Gzip,
            Some("zst") => Compression::Zstd,
            Some("bz2") => return Err(PackError::Unsupported("bzip2")),
            Some(other @ ("xz" | "7z" | "rar" | "lz4")) => {
                return Err(PackError::Unsupported(other));
            }
            _ => return Ok(None),
        };
        file.rewind()?;
        Ok(is_tar(&first_block(compression.undo(file)?)?).then_some(Self::Tar(Some(compression))))
    }
}

fn first_block(from: impl Read) -> io::Result<Vec<u8>> {
    let mut block = Vec::new();
    from.take(TAR_BLOCK).read_to_end(&mut block).map(|_| block)
}

/// The oldest form has no magic number, and shows only by the checksum of its header.
fn is_tar(block: &[u8]) -> bool {
    let adds_up = || {
        let mut header = tar::Header::from_byte_slice(block).clone();
        let stated = header.cksum().ok();
        header.set_cksum();
        stated == header.cksum().ok()
    };
    block.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar"))
        || (block.len() as u64 == TAR_BLOCK && adds_up())
}

impl Compression {
    pub fn undo(self, file: File) -> io::Result<Box<dyn Read>> {
        let file = BufReader::with_capacity(BUFFER, file);
        Ok(match self {
            Self::Gzip => Box::new(Members(Some(GzDecoder::new(file)))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(file)?),
        })
    }
}

/// The members of a gzip file. Unlike `MultiGzDecoder`, it allows the zeros that BSD tar pads with.
struct Members(Option<GzDecoder<BufReader<File>>>);

impl Read for Members {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(into)?;
            if length > 0 || into.is_empty() {
                return Ok(length);
            }
            let has_next = member.get_mut().fill_buf()?.first() == Some(&GZIP);
            self.0 = self.0.take().filter(|_| has_next).map(|it| GzDecoder::new(it.into_inner()));
        }
        Ok(0)
    }
}
