//! Keeps unpacking within its limit, and off the last of the disk.

use std::io;
use std::path::Path;

use super::PackError;

/// What each file, folder and link counts for besides its bytes. It bounds their number.
pub const ENTRY: u64 = 4096;

/// Left free for the journal, the logs and the report.
const RESERVE: u64 = 32 << 20;
/// Others write to the disk too, so it is looked at again after this many bytes.
const STRIDE: u64 = 16 << 20;

pub struct Quota<'a> {
    folder: &'a Path,
    limit: u64,
    used: u64,
    next_look: u64,
}

impl<'a> Quota<'a> {
    /// What the folder holds already counts.
    pub fn new(folder: &'a Path, limit: u64) -> Self {
        let used = size_under(folder);
        Self { folder, limit, used, next_look: used }
    }

    /// Refuses at once what says of itself that it will not fit.
    pub fn expect(&mut self, bytes: u64) -> Result<(), PackError> {
        let then = self.used.saturating_add(bytes);
        if then > self.limit {
            return Err(PackError::OverLimit(self.limit));
        }
        if then >= self.next_look {
            self.next_look = then.saturating_add(STRIDE);
            if free_bytes(self.folder).is_some_and(|free| free < bytes.saturating_add(RESERVE)) {
                return Err(PackError::Unwritten(io::Error::other("its disk is too full")));
            }
        }
        Ok(())
    }

    /// To be called before so many bytes are really written.
    pub fn take(&mut self, bytes: u64) -> Result<(), PackError> {
        self.expect(bytes).map(|()| self.used += bytes)
    }
}

/// `None` where the file system does not say.
fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn size_under(top: &Path) -> u64 {
    let size = |entry: walkdir::DirEntry| {
        let file = entry.metadata().ok().filter(|found| !found.is_dir());
        ENTRY + file.map_or(0, |file| file.len())
    };
    walkdir::WalkDir::new(top).min_depth(1).into_iter().flatten().map(size).sum()
}
