//! Keeps two runs off one GPU, with file locks that die with their holder.

use std::collections::BTreeMap;
use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hrr_pipe_sdk::{Device, Devices, Result, Stop};
use rustix::fs::{Mode, OFlags};

/// Who had each lock when any thread last tried it. A batch's jobs thus share one limit on a wait.
static HOLDERS: Mutex<BTreeMap<PathBuf, Holder>> = Mutex::new(BTreeMap::new());

fn holders() -> MutexGuard<'static, BTreeMap<PathBuf, Holder>> {
    HOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(PartialEq)]
enum Holder {
    Us,
    OthersSince(Instant),
}

#[derive(Debug)]
struct Lock {
    file: File,
    path: PathBuf,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let mut holders = holders();
        // Closing would not do, while a child that is being started still shares the file.
        let _ = self.file.unlock();
        holders.remove(&self.path);
    }
}

/// The locks of the GPUs in use.
#[derive(Debug, Default)]
pub(super) struct Locks {
    files: Vec<Lock>,
}

impl Locks {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}

/// Locks the best free candidates and leaves only those in `devices`. If too few are free it takes
/// none, so that two runs cannot each hold half of what they need.
pub(super) fn take(devices: &mut Devices) -> Result<Option<Locks>> {
    let (wanted, offered) = (devices.wanted.max(1), devices.candidates.len());
    if offered < wanted {
        return Err(Stop::fail(format!("it asks for {wanted} of only {offered} devices")));
    }
    let (mut files, mut taken, mut worth_waiting) = (Vec::new(), Vec::<Device>::new(), false);
    for device in &devices.candidates {
        if taken.iter().any(|other| other.name == device.name) {
            return Err(Stop::fail(format!("it lists the device `{}` twice", device.name)));
        }
        match device.lock.as_deref().map(try_lock).transpose()? {
            Some(None) => worth_waiting = true,
            file => {
                files.extend(file.flatten());
                taken.push(device.clone());
            }
        }
        if taken.len() == wanted {
            break;
        }
    }
    // A card that looks too full now may have room once the run that holds it has ended.
    if taken.iter().any(|device| device.last_resort) {
        let others = devices.candidates.iter().filter(|device| !taken.contains(device));
        worth_waiting |= held(others)?.contains(&true);
        if worth_waiting {
            return Ok(None);
        }
    }
    if taken.len() < wanted {
        return Ok(None);
    }
    devices.candidates = taken;
    Ok(Some(Locks { files }))
}

/// Whether this process holds the device's lock.
pub(super) fn is_ours(device: &Device) -> bool {
    device.lock.as_deref().is_some_and(|path| holders().get(path) == Some(&Holder::Us))
}

/// For how long other processes have been seen to hold the device's lock, if they do.
pub(super) fn held_by_others(device: &Device) -> Option<Duration> {
    match holders().get(device.lock.as_deref()?)? {
        Holder::OthersSince(start) => Some(start.elapsed()),
        Holder::Us => None,
    }
}

fn held<'a>(devices: impl Iterator<Item = &'a Device>) -> Result<Vec<bool>> {
    devices
        .filter_map(|device| device.lock.as_deref())
        .map(|path| Ok(try_lock(path)?.is_none()))
        .collect()
}

/// The lock, or none if another run holds it.
fn try_lock(path: &Path) -> Result<Option<Lock>> {
    let locked = open_shared(path).and_then(|file| {
        let mut holders = holders();
        match file.try_lock() {
            Ok(()) => {
                holders.insert(path.to_owned(), Holder::Us);
                Ok(Some(Lock { file, path: path.to_owned() }))
            }
            Err(TryLockError::WouldBlock) => {
                holders.entry(path.to_owned()).or_insert(Holder::OthersSince(Instant::now()));
                Ok(None)
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    });
    locked.map_err(|error| {
        let path = path.display();
        Stop::fail(format!("cannot lock {path}: {error}; every user must be able to read it and to write in its folder"))
    })
}

/// Opens a file that every user of the host locks. In a sticky folder, asking to create another
/// user's file is refused, so an existing one is only read.
fn open_shared(path: &Path) -> io::Result<File> {
    let plain = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let existing = || Ok(File::from(rustix::fs::open(path, plain, Mode::empty())?));
    if path.symlink_metadata().is_ok() {
        return existing();
    }
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        std::fs::create_dir_all(folder)?;
        // As /tmp. This fails only if another user made it in this instant, and did the same.
        let _ = std::fs::set_permissions(folder, Permissions::from_mode(0o1777));
    }
    match File::create_new(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o444)).map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => existing(),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use hrr_pipe_sdk::OsText;

    use super::*;

    fn devices(folder: &Path, wanted: usize, names: &[&str]) -> Devices {
        let mut devices = Devices::default();
        devices.wanted = wanted;
        for name in names {
            let mut device = Device::default();
            device.name = (*name).to_owned();
            device.lock = Some(OsText::new(folder.join(name)));
            device.last_resort = name.starts_with("full");
            devices.candidates.push(device);
        }
        devices
    }

    fn names(mut devices: Devices) -> Option<(Vec<String>, Locks)> {
        let locks = take(&mut devices).unwrap()?;
        Some((devices.candidates.into_iter().map(|device| device.name).collect(), locks))
    }

    #[test]
    fn runs_get_the_best_free_cards_or_none_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let want = |count| names(devices(folder.path(), count, &["a", "b", "c"]));
        let first = want(2).unwrap();
        assert_eq!(first.0, ["a", "b"]);
        assert!(want(2).is_none());
        assert_eq!(want(1).unwrap().0, ["c"]);
        drop(first);
        assert_eq!(want(1).unwrap().0, ["a"]);
    }

    #[test]
    fn a_full_card_is_taken_only_when_no_wait_can_help() {
        let folder = tempfile::tempdir().unwrap();
        let want = |cards: &[&str]| names(devices(folder.path(), 1, cards));
        let other_run = want(&["full-for-now"]);
        assert!(want(&["full", "full-for-now"]).is_none());
        drop(other_run);
        assert_eq!(want(&["full", "full-for-now"]).unwrap().0, ["full"]);
    }
}
