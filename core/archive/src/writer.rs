//! Writes a capture that holds some of another's records.
//!
//! Records are copied and never encoded, so every format and every unknown call survives. For the
//! same reason, the files that a record needs are found by looking for their hashes in its bytes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::error::Cause;
use crate::file::{RECORD_HEADER, trailer};
use crate::layout::{self, EVENTS, MANIFEST, REGIONS, pid_in_name};
use crate::{Archive, Error, Hash, Manifest, Process, Record, Region, Stored};

/// The first format whose playback knows the trailer.
const TRAILER_FROM: u16 = 4;

/// A process to copy from, with a list of the files that it stored.
#[derive(Debug)]
pub struct Original {
    process: Process,
    /// A hash can name both a code object and a blob.
    stored: HashMap<Hash, Vec<Stored>>,
    manifest: Manifest,
}

impl Original {
    /// Lists its files. If it did not describe its machine, a sibling's description is taken.
    pub fn open(process: &Process) -> Result<Self, Error> {
        let mut stored = HashMap::<_, Vec<_>>::default();
        for file in [Stored::code_objects(process)?, Stored::blobs(process, |_| true)?].concat() {
            stored.entry(file.hash).or_default().push(file);
        }
        let mut manifest = process.manifest().ok().flatten().unwrap_or_default();
        if manifest.metadata.is_none() {
            let family = Archive::open(process.path())?.family();
            manifest.metadata = family.iter().find_map(|it| it.manifest().ok()??.metadata);
        }
        Ok(Self { process: process.clone(), stored, manifest })
    }

    /// The size of its events and stored files.
    pub fn bytes(&self) -> u64 {
        let files = self.stored.values().flatten().map(|file| file.path.clone());
        let sizes = files.chain([self.process.events_path()]).map(|path| path.metadata());
        sizes.flatten().fold(0, |sum, file| sum.saturating_add(file.len()))
    }
}

/// A code object or a blob in a new capture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedFile {
    /// The first event that names it.
    pub seq: u64,
    /// Its name in the records.
    pub hash: Hash,
    /// Relative to the process's folder.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
}

/// A new capture.
#[derive(Clone, Debug)]
pub struct Written {
    /// Its one process.
    pub process: Process,
    /// Its stored files, in the order of their first use.
    pub files: Vec<CopiedFile>,
    /// The size of its events and stored files.
    pub bytes: u64,
}

/// Writes one new capture.
#[derive(Debug)]
pub struct Writer<'a> {
    original: &'a Original,
    cache: &'a Path,
    folder: PathBuf,
    out: BufWriter<File>,
    has_trailer: bool,
    events: u64,
    files: BTreeMap<PathBuf, CopiedFile>,
}

impl<'a> Writer<'a> {
    /// Starts a capture in the new folder `root`, laid out as the original is.
    ///
    /// Each stored file is copied into the folder `cache` once, and linked from there. So many
    /// captures cost the room of one, and none shares a file with the original.
    pub fn create(original: &'a Original, root: &Path, cache: &'a Path) -> Result<Self, Error> {
        let source = &original.process;
        let folder = pid_in_name(source.path()).map_or(root.into(), |_| root.join(source.name()));
        let mut events = source.events()?;
        let (header, path) = (events.header()?, folder.join(EVENTS));
        let mut out = BufWriter::with_capacity(128 << 10, writing(&path, create)?);
        writing(&path, |_| out.write_all(&header))?;
        let has_trailer = events.version() >= Some(TRAILER_FROM);
        Ok(Self { original, cache, folder, out, has_trailer, events: 0, files: BTreeMap::new() })
    }

    /// Appends a record under the next sequence id, and takes the files that it names.
    pub fn copy(&mut self, record: Record<'_>) -> Result<(), Error> {
        let stored = &self.original.stored;
        let places = if stored.is_empty() { 0..0 } else { RECORD_HEADER..record.bytes.len() };
        let named = places.filter_map(|at| stored.get(&Hash::at(record.bytes, at)?));
        for file in named.flatten() {
            self.take(file)?;
        }
        self.append(record.bytes)
    }

    /// The same for an upload of `blob`, which now sends as many zeros.
    pub fn copy_zeroed(&mut self, record: Record<'_>, blob: Hash) -> Result<(), Error> {
        let file = self.original.stored.get(&blob).and_then(|files| files.last());
        let at = memchr::memmem::rfind(record.bytes, &blob.to_bytes());
        let Some((file, at)) = file.zip(at) else { return self.copy(record) };
        let size = file.open()?.metadata().map_err(|error| Error::io(&file.path, error))?.len();
        let (zeros, mut bytes) = (Hash::of_zeros(size), record.bytes.to_vec());
        bytes[at..at + 16].copy_from_slice(&zeros.to_bytes());
        let path = layout::blob(zeros);
        if !self.files.contains_key(&path) {
            writing(&self.folder.join(&path), |path| create(path)?.set_len(size))?;
            self.note(zeros, path, size);
        }
        self.append(&bytes)
    }

    /// Ends the capture cleanly, with those reports of the sidecars that `keep` accepts.
    pub fn finish(mut self, keep: impl Fn(&Region) -> bool) -> Result<Written, Error> {
        let end = if self.has_trailer { trailer(self.events) } else { Vec::new() };
        let events = writing(&self.folder.join(EVENTS), |_| {
            self.out.write_all(&end)?;
            self.out.flush()?;
            self.out.get_ref().metadata()
        })?;
        for sidecar in self.original.process.sidecars()? {
            self.copy_sidecar(&sidecar, &keep)?;
        }
        let manifest = Manifest {
            pid: self.original.process.pid(),
            complete: Some(true),
            event_count: Some(self.events),
            ..self.original.manifest.clone()
        };
        writing(&self.folder.join(MANIFEST), |path| fs::write(path, manifest.to_json()))?;
        let mut files = Vec::from_iter(self.files.into_values());
        files.sort_by_key(|file| file.seq);
        let bytes = files.iter().fold(events.len(), |sum, file| sum.saturating_add(file.bytes));
        Ok(Written { process: Process::open(&self.folder)?, files, bytes })
    }

    /// Playback waits for ever at a gap in the sequence ids.
    fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        let parts = [&record[..2], &self.events.to_le_bytes(), &record[10..]];
        let written = parts.iter().try_for_each(|part| self.out.write_all(part));
        self.events += 1;
        written.map_err(|error| Error::new(&self.folder.join(EVENTS), Cause::Unwritable(error)))
    }

    fn take(&mut self, file: &Stored) -> Result<(), Error> {
        let Ok(path) = file.path.strip_prefix(self.original.process.path()) else { return Ok(()) };
        if self.files.contains_key(path) {
            return Ok(());
        }
        let cached = self.cache.join(path);
        if !cached.exists() {
            let (mut source, draft) = (file.open()?, cached.with_extension("tmp"));
            writing(&draft, |draft| io::copy(&mut source, &mut create(draft)?))?;
            writing(&cached, |cached| fs::rename(&draft, cached))?;
        }
        let copy = writing(&self.folder.join(path), |to| {
            to.parent().map(fs::create_dir_all).transpose()?;
            fs::hard_link(&cached, to).or_else(|_| fs::copy(&cached, to).map(drop))?;
            to.metadata()
        })?;
        self.note(file.hash, path.to_owned(), copy.len());
        Ok(())
    }

    fn note(&mut self, hash: Hash, path: PathBuf, bytes: u64) {
        self.files.insert(path.clone(), CopiedFile { seq: self.events, hash, path, bytes });
    }

    /// A batch that is left empty stays, since its time says how far the reports go.
    fn copy_sidecar(&self, path: &Path, keep: impl Fn(&Region) -> bool) -> Result<(), Error> {
        let Some(mut sidecar) = self.original.process.sidecar(path)? else { return Ok(()) };
        let to = self.folder.join(REGIONS).join(path.file_name().unwrap_or_default());
        let (header, mut out) = (sidecar.header()?, BufWriter::new(writing(&to, create)?));
        writing(&to, |_| out.write_all(&header))?;
        while let Some(batch) = sidecar.next_record()? {
            let kept = Region::filter(batch, &keep);
            writing(&to, |_| out.write_all(kept.as_deref().unwrap_or(batch.bytes)))?;
        }
        writing(&to, |_| out.flush())
    }
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::create(path)
}

fn writing<T>(path: &Path, write: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, Error> {
    write(path).map_err(|error| Error::new(path, Cause::Unwritable(error)))
}
