//! The name of an entry: whether it stays inside, and what it is to a capture.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use hrr_pipe_archive::layout::{Part, is_ignored};
use hrr_pipe_sdk::text;

use super::PackError;

/// A relative path of plain names: no root, no `.` and no `..`.
pub struct Name(PathBuf);

impl Name {
    pub fn new(raw: &[u8]) -> Result<Self, PackError> {
        // Python names the top folder so, when told to give it no name.
        let raw = if raw == b"/" { b"." } else { raw };
        let path = Path::new(OsStr::from_bytes(raw));
        let has_drive = matches!(raw, [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
        let climbs = path.components().any(|part| part == Component::ParentDir);
        let name = Self::within(Path::new(""), raw).filter(|_| !has_drive && !climbs);
        name.ok_or_else(|| PackError::Escapes(shown(path)))
    }

    /// Where a symbolic link of this name leads. `None` if that is outside.
    pub fn follow(&self, target: &[u8]) -> Option<Self> {
        Self::within(self.0.parent()?, target)
    }

    fn within(folder: &Path, raw: &[u8]) -> Option<Self> {
        let mut path = folder.to_owned();
        for part in Path::new(OsStr::from_bytes(raw)).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                Component::ParentDir => path.pop().then_some(())?,
                Component::RootDir | Component::Prefix(_) => return None,
            }
        }
        Some(Self(path))
    }

    /// The text of a link from here to `target`. It climbs first and then only descends, so no
    /// other link on its way can make it mean another place.
    pub fn relative_path_to(&self, target: &Self) -> PathBuf {
        let folders = self.0.ancestors().skip(1);
        let up = folders.clone().take_while(|folder| !target.0.starts_with(folder));
        let down = folders.clone().find_map(|folder| target.0.strip_prefix(folder).ok());
        up.map(|_| Path::new("..")).chain(down).collect()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn shown(&self) -> String {
        shown(&self.0)
    }

    pub fn is_ignored(&self) -> bool {
        self.0.iter().any(is_ignored)
    }

    pub fn part(&self) -> Option<Part> {
        Part::of(&self.0)
    }
}

fn shown(path: &Path) -> String {
    text::clip(&path.to_string_lossy(), 200)
}
