//! The entries of a zip. The reader compares each one's checksum as it reaches its end.

use std::fs::File;
use std::io::{BufReader, Read};

use zip::CompressionMethod::{Deflate64, Deflated, Stored};
use zip::ZipArchive;
use zip::result::ZipError;

use super::{Content, Entry, PackError, Visit};

const MAX_TARGET: u64 = 4096;

pub fn walk(file: File, visit: Visit<'_>) -> Result<(), PackError> {
    // The directory comes last. One that is found further in is that of a zip among the entries.
    let mut archive = match ZipArchive::new(BufReader::new(file)) {
        Ok(archive) if archive.offset() == 0 => archive,
        Ok(_) | Err(ZipError::InvalidArchive(_)) => return Err(PackError::CutShort),
        Err(error) => return Err(error.into()),
    };
    for index in 0..archive.len() {
        let listed = archive.by_index_data(index)?;
        let (name, is_encrypted) = (with_slashes(listed.name_raw()), listed.encrypted());
        let is_known = matches!(listed.compression(), Stored | Deflated | Deflate64);
        let mut opened = archive.by_index(index);
        let content = match &mut opened {
            _ if name.ends_with(b"/") => Content::Folder,
            _ if is_encrypted => Content::Unreadable(PackError::EncryptedEntry),
            _ if !is_known => Content::Unreadable(PackError::Method),
            Err(_) => return opened.map(drop).map_err(PackError::from),
            Ok(link) if link.is_symlink() => {
                let mut target = Vec::new();
                link.take(MAX_TARGET).read_to_end(&mut target)?;
                Content::Symlink(target)
            }
            Ok(data) => Content::File { declared: data.size(), data },
        };
        if visit(Entry { name: &name, content })?.is_break() {
            break;
        }
    }
    Ok(())
}

/// Some Windows tools write their own separator, against the format's rule.
fn with_slashes(name: &[u8]) -> Vec<u8> {
    name.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

impl From<ZipError> for PackError {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            other => Self::Damaged(other.to_string()),
        }
    }
}
