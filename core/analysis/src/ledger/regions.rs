//! Region sidecars: the tensor blocks that a framework's allocator carved out of its allocations.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use hrr_pipe_archive::{Ending, EventFile, Region};

use crate::{Error, Lookup, Source};

const MAX_FILES: usize = 16;
/// A batch of each file is held at once, so this bounds the sum of their longest.
const MAX_BATCHES_MIB: usize = 64;
/// A file is sorted by time within a window of this many entries, so that none is held whole.
const WINDOW: usize = 1 << 14;
/// How far before the first event and after the last an entry's time is believable. A killed
/// process loses its last events, while its sidecar goes on.
const EARLY_NS: u64 = 10_000_000_000;
const LATE_NS: u64 = 600_000_000_000;

/// The sidecars of a process that can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Sidecars {
    paths: Vec<PathBuf>,
    longest_batches: usize,
    /// When the last batch was written. Of later events they know nothing.
    pub known_until: u64,
    /// A sentence for each that could not be used in full.
    pub notes: Vec<String>,
}

impl Sidecars {
    pub fn find(lookup: &Lookup) -> Result<Self, Error> {
        let mut found = Self::default();
        let paths = lookup.source.sidecars().unwrap_or_else(|error| {
            found.notes.push(ignored(&error));
            Vec::new()
        });
        // Only some of them would show blocks as dead that another file brought back.
        if paths.len() > MAX_FILES {
            found.notes.push(ignored(&format!("`regions` holds more than {MAX_FILES} sidecars")));
        } else if !paths.is_empty() {
            let believable = believable_times(lookup)?;
            for path in paths {
                if let Err(why) = found.admit(&*lookup.source, path, &believable) {
                    found.notes.push(ignored(&why));
                }
            }
        }
        if found.longest_batches > MAX_BATCHES_MIB << 20 {
            let why =
                format!("the batches in `regions` are over the limit of {MAX_BATCHES_MIB} MiB");
            found = Self { notes: vec![ignored(&why)], ..Self::default() };
        }
        Ok(found)
    }

    fn admit(
        &mut self,
        source: &dyn Source,
        path: PathBuf,
        believable: &RangeInclusive<u64>,
    ) -> Result<(), String> {
        let name = format!("`regions/{}`", path.file_name().unwrap_or_default().display());
        let mut file = source
            .sidecar(&path)
            .map_err(|error| error.to_string())?
            .ok_or_else(|| format!("{name} is not a region sidecar of version 1"))?;
        let describe = |error| Error::from(error).to_string();
        let (mut timed, mut wild, mut latest, mut longest) = (0_u64, 0_u64, 0, 0);
        while let Some(batch) = file.next_record().map_err(describe)? {
            longest = longest.max(batch.bytes.len());
            if believable.contains(&batch.time_ns) {
                latest = latest.max(batch.time_ns);
            }
            for entry in Region::all_in(batch).filter(|entry| entry.time_ns != 0) {
                timed += 1;
                match believable.contains(&entry.time_ns) {
                    true => latest = latest.max(entry.time_ns),
                    false => wild += 1,
                }
            }
        }
        let ending = file.finish().map_err(describe)?;
        if wild > timed / 10 {
            return Err(format!(
                "{wild} of the {timed} times in {name} lie outside the capture, so its producer \
                 used another clock"
            ));
        }
        if let Ending::Torn { offset } | Ending::Damaged { offset, .. } = ending {
            let flaw = match ending {
                Ending::Damaged { oversized: true, .. } => "has a batch over the limit of 64 MiB",
                _ => "is torn",
            };
            self.notes.push(format!(
                "The region sidecar {name} {flaw} at byte {offset}. Tensor blocks are known only \
                 as far as its last whole batch."
            ));
        }
        self.known_until = self.known_until.max(latest);
        self.longest_batches += longest;
        self.paths.push(path);
        Ok(())
    }

    pub(super) fn open(&self, source: &dyn Source) -> Regions {
        let files = self.paths.iter().filter_map(|path| source.sidecar(path).ok()?);
        let sidecar = |file| Sidecar { file, has_ended: false, window: BinaryHeap::new() };
        Regions { sidecars: files.map(sidecar).collect(), next_ns: 0 }
    }
}

fn ignored(why: &dyn std::fmt::Display) -> String {
    format!("Tensor blocks from a region sidecar were left out: {why}.")
}

fn believable_times(lookup: &Lookup) -> Result<RangeInclusive<u64>, Error> {
    let mut file = lookup.source.events()?;
    let first = file.next_record()?.map_or(0, |record| record.time_ns);
    let mut last = first;
    file.seek(lookup.index.last().map_or(EventFile::START, |entry| entry.1));
    while let Some(record) = file.next_record()? {
        last = last.max(record.time_ns);
    }
    Ok(first.saturating_sub(EARLY_NS)..=last.saturating_add(LATE_NS))
}

/// The entries of all sidecars, merged by time.
pub(super) struct Regions {
    sidecars: Vec<Sidecar>,
    /// No entry is earlier than this.
    next_ns: u64,
}

impl Regions {
    /// The next entry, unless it is later than this time.
    #[inline]
    pub fn next_by(&mut self, time_ns: u64) -> Option<Region> {
        if time_ns < self.next_ns { None } else { self.pop(time_ns) }
    }

    fn pop(&mut self, time_ns: u64) -> Option<Region> {
        self.next_ns = u64::MAX;
        let heads =
            self.sidecars.iter_mut().filter_map(|sidecar| Some((sidecar.next_ns()?, sidecar)));
        let (next_ns, sidecar) = heads.min_by_key(|(next_ns, _)| *next_ns)?;
        self.next_ns = next_ns;
        (next_ns <= time_ns).then(|| sidecar.window.pop())?.map(|entry| entry.0)
    }
}

struct Sidecar {
    file: EventFile,
    has_ended: bool,
    window: BinaryHeap<Reverse<Region>>,
}

impl Sidecar {
    fn next_ns(&mut self) -> Option<u64> {
        while !self.has_ended && self.window.len() < WINDOW {
            match self.file.next_record() {
                Ok(Some(batch)) => self.window.extend(Region::all_in(batch).map(Reverse)),
                _ => self.has_ended = true,
            }
        }
        self.window.peek().map(|entry| entry.0.time_ns)
    }
}
