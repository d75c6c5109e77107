//! Finds out who holds a lock, from the kernel's own list.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hrr_pipe_sdk::text;
use rustix::fs::{major, minor};

const COMMAND_LIMIT: usize = 100;

/// Such as ``pid 77 of alice (`hrr-pipe batch night`)``. A process in another container is not listed.
pub(super) fn describe(lock: &Path) -> String {
    let Some(pid) = pid_of(lock) else { return "another process".to_owned() };
    let process = Path::new("/proc").join(pid.to_string());
    let user = process.metadata().map(|it| format!(" of {}", user_name(it.uid())));
    let words = fs::read(process.join("cmdline")).unwrap_or_default();
    let words = String::from_utf8_lossy(&words).replace('\0', " ");
    // The program's folder would crowd out its arguments.
    let folder = words.split(' ').next().and_then(|program| program.rfind('/'));
    let command = match words[folder.map_or(0, |at| at + 1)..].trim() {
        "" => String::new(),
        command => format!(" (`{}`)", text::clip(command, COMMAND_LIMIT)),
    };
    format!("pid {pid}{}{command}", user.unwrap_or_default())
}

fn pid_of(lock: &Path) -> Option<u32> {
    let file = lock.metadata().ok()?;
    let id = format!("{:02x}:{:02x}:{}", major(file.dev()), minor(file.dev()), file.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, _, pid, locked, ..] if locked == id => {
                pid.parse().ok().filter(|&pid| pid > 0)
            }
            _ => None,
        }
    })
}

fn user_name(uid: u32) -> String {
    let (users, uid) = (fs::read_to_string("/etc/passwd").unwrap_or_default(), uid.to_string());
    let entry = users.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    entry.and_then(|line| line.split(':').next()).map_or(format!("uid {uid}"), str::to_owned)
}
