//! Reads a saved log as people save them: packed with gzip or zstd, in UTF-16, or on stdin.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use infer::archive;

use super::exports::export;

/// Small enough to stay in the CPU's cache between the read and the search.
const CHUNK: usize = 128 << 10;

/// This many bytes tell the kind of a file.
const HEAD: u64 = 2048;

/// Formats that are recognised only so as to say how to unpack them.
const NOT_READ: [(infer::Matcher, &str); 8] = [
    (archive::is_xz, "xz"),
    (archive::is_bz2, "bzip2"),
    (archive::is_zip, "zip"),
    (archive::is_7z, "7z"),
    (archive::is_rar, "rar"),
    (archive::is_lz4, "lz4"),
    (archive::is_gz, "gzip on top of another packing"),
    (archive::is_zst, "zstd on top of another packing"),
];

type Bytes = Box<dyn Read>;

/// A saved log, open for reading.
pub(crate) struct SavedLog {
    /// The path as given, or `<stdin>`.
    pub source: String,
    pub text: Bytes,
}

/// How far a log could be read.
pub(crate) enum Extent {
    Whole,
    /// It holds nothing but white space.
    Blank,
    /// Reading failed part of the way, as in a cut-off gzip file.
    Cut(io::Error),
}

impl Extent {
    /// A note for the finding, if the log is damaged.
    pub fn caveat(&self, source: &str) -> Option<String> {
        let Self::Cut(error) = self else { return None };
        Some(match error.kind() {
            io::ErrorKind::Unsupported => {
                format!("The log {source} was read only in part, because {error}.")
            }
            _ => format!(
                "The log {source} is damaged ({error}), so only what precedes the damage was read."
            ),
        })
    }

    pub fn is_cut(&self) -> bool {
        matches!(self, Self::Cut(_))
    }
}

impl SavedLog {
    /// A log of our own, which holds the very bytes that the parsers got.
    pub fn raw(path: &Path) -> Result<Self, String> {
        let source = path.display().to_string();
        let file =
            File::open(path).map_err(|error| format!("cannot read the log {source}: {error}"))?;
        Ok(Self { source, text: Box::new(file) })
    }

    /// The error is one line, with the cause and the fix.
    pub fn open(path: &Path) -> Result<Self, String> {
        let (source, file) = if path == Path::new("-") {
            ("<stdin>".to_owned(), Ok(Box::new(io::stdin()) as Bytes))
        } else {
            (path.display().to_string(), File::open(path).map(|file| Box::new(file) as Bytes))
        };
        let text = file.and_then(unpack).and_then(text).map_err(|error| {
            let fix = match error.kind() {
                io::ErrorKind::Unsupported => "",
                io::ErrorKind::NotADirectory => "; a log inside a packed file must be unpacked",
                _ => "; name a readable log file",
            };
            format!("cannot read the log {source}: {error}{fix}")
        })?;
        Ok(Self { source, text })
    }

    pub fn read(&mut self, mut feed: impl FnMut(&[u8])) -> Extent {
        let (mut buffer, mut extent) = (vec![0; CHUNK], Extent::Blank);
        loop {
            match self.text.read(&mut buffer) {
                Ok(0) => return extent,
                Ok(length) => {
                    if !buffer[..length].iter().all(u8::is_ascii_whitespace) {
                        extent = Extent::Whole;
                    }
                    feed(&buffer[..length]);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Extent::Cut(advise_on_window(error)),
            }
        }
    }
}

/// Whether a file can be read as a log and holds text. The error is one line.
pub fn is_text(path: &Path) -> Result<bool, String> {
    let (head, _) = peek(SavedLog::open(path)?.text).map_err(|error| error.to_string())?;
    // UTF-16 and a log with a hole have many a NUL, so those tell nothing.
    let is_odd =
        |byte: &&u8| byte.is_ascii_control() && !b"\0\x07\x08\t\n\x0c\r\x1b".contains(byte);
    let known =
        infer::get(&head).is_some_and(|kind| kind.matcher_type() != infer::MatcherType::Text);
    Ok(head.iter().filter(is_odd).count() * 50 <= head.len() && !(known && head.contains(&0)))
}

/// The first bytes of a stream, and the stream as it was. An error after some bytes is left for the
/// reader of the rest to meet.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut head = Vec::new();
    let rest = match bytes.by_ref().take(HEAD).read_to_end(&mut head) {
        Ok(_) => bytes,
        Err(error) if head.is_empty() => return Err(error),
        Err(error) => Box::new(Broken(Some(error))),
    };
    Ok((head.clone(), Box::new(Cursor::new(head).chain(rest))))
}

/// The end of a stream that failed.
struct Broken(Option<io::Error>);

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

fn unpack(bytes: Bytes) -> io::Result<Bytes> {
    let (head, bytes) = peek(bytes)?;
    Ok(if archive::is_gz(&head) {
        Box::new(flate2::read::MultiGzDecoder::new(bytes))
    } else if archive::is_zst(&head) {
        Box::new(zstd::Decoder::new(bytes)?)
    } else {
        bytes
    })
}

/// A stream says how much history its reader must keep, and the library allows 128 MiB.
fn advise_on_window(error: io::Error) -> io::Error {
    if !error.to_string().contains("memory") {
        return error;
    }
    unsupported(
        "its zstd window is over the limit of 128 MiB, or over the memory here; pipe \
         `zstd -dc --long=31 FILE` into `-`",
    )
}

fn text(bytes: Bytes) -> io::Result<Bytes> {
    let (head, bytes) = peek(bytes).map_err(advise_on_window)?;
    if let Some((_, format)) = NOT_READ.iter().find(|(is_format, _)| is_format(&head)) {
        return Err(unsupported(&format!("it is packed with {format}; unpack it first")));
    }
    // Read as one, a tar's logs would blame one process's kernel for another's fault.
    if archive::is_tar(&head) && head.contains(&0) {
        return Err(unsupported("it is a tar; unpack it, and name each log"));
    }
    // Only a byte-order mark changes the decoding. Invalid UTF-8 is the parsers' to deal with.
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (head, text) = peek(Box::new(text))?;
    export(&head).map_or(Ok(text), |why| Err(unsupported(&why)))
}

fn unsupported(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, why)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const TEXT: &str = "première ligne — one\r\nsecond line\r\n";

    fn read(bytes: &[u8]) -> (Vec<u8>, Extent) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        let mut text = Vec::new();
        let extent = SavedLog::open(file.path()).unwrap().read(|chunk| text.extend(chunk));
        (text, extent)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        packer.write_all(bytes).unwrap();
        packer.finish().unwrap()
    }

    #[test]
    fn every_marked_encoding_and_every_packing_gives_the_same_text() {
        let marked = format!("\u{feff}{TEXT}");
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for plain in [TEXT.into(), marked.into_bytes(), little, big] {
            let (front, back) = plain.split_at(9);
            let two_members = [gzip(front), gzip(back)].concat();
            let zstd = zstd::encode_all(&plain[..], 1).unwrap();
            // pzstd begins with a skippable frame.
            let pzstd = [b"\x50\x2a\x4d\x18\x04\0\0\0size", &zstd[..]].concat();
            for bytes in [zstd, pzstd, two_members, plain] {
                assert_eq!(String::from_utf8(read(&bytes).0).unwrap(), TEXT);
            }
        }
    }

    #[test]
    fn invalid_utf8_passes_untouched() {
        assert_eq!(read(b"\xff\0\xc3text").0, b"\xff\0\xc3text");
    }

    #[test]
    fn a_cut_off_gzip_gives_what_precedes_the_cut() {
        let packed = gzip(TEXT.repeat(100).as_bytes());
        let (text, extent) = read(&packed[..packed.len() / 2]);
        assert!(text.starts_with(TEXT.as_bytes()) && matches!(extent, Extent::Cut(_)));
    }
}
