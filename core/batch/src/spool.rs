//! Keeps a batch's findings on the disk, since a night's do not fit in memory.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hrr_pipe_sdk::{BatchEntry, Diagnosis, Finding, ProcessRow, text};
use tempfile::SpooledTempFile;

/// Up to this many bytes of JSON, there is no file, and failures are not abridged.
const IN_MEMORY: usize = 4 << 20;

/// The JSON of whole entries, in a file with no name.
#[derive(Debug)]
pub(crate) struct Spool(Mutex<State>);

#[derive(Debug)]
struct State {
    /// After a failed write, the reports that need no whole finding can still be made.
    file: io::Result<SpooledTempFile>,
    /// The bytes of the entries that were not abridged.
    unabridged: usize,
}

/// Where an entry is in the spool.
pub(crate) type Extent = Range<u64>;

impl Spool {
    pub fn new(folder: &Path) -> Self {
        Self(Mutex::new(State {
            file: Ok(SpooledTempFile::new_in(IN_MEMORY, folder)),
            unabridged: 0,
        }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stores the entry, and returns what is to stay in memory.
    pub fn keep(&self, entry: BatchEntry) -> (BatchEntry, Extent) {
        let json = text::escape_json(&serde_json::to_string_pretty(&entry).unwrap_or_default());
        let mut state = self.state();
        let append = |file: &mut SpooledTempFile| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(json.as_bytes()).map(|()| start..start + json.len() as u64)
        };
        let extent = state.file.as_mut().map_or(Ok(0..0), append);
        let extent = extent.map_err(|error| state.file = Err(error)).unwrap_or_default();

        // JUnit describes a failure with all that there is.
        let finding = &entry.finding;
        let is_described = finding.outcome.is_failure() || finding.is_not_reproduced();
        if is_described && state.unabridged + json.len() <= IN_MEMORY {
            state.unabridged += json.len();
            return (entry, extent);
        }
        (abridge(entry), extent)
    }

    /// The entry as indented JSON that is safe on a terminal.
    pub fn json(&self, extent: &Extent) -> io::Result<String> {
        let mut state = self.state();
        let file = state.file.as_mut().map_err(|error| {
            io::Error::new(error.kind(), format!("the findings could not be collected: {error}"))
        })?;
        file.seek(SeekFrom::Start(extent.start))?;
        let mut json = String::with_capacity((extent.end - extent.start) as usize);
        file.take(extent.end - extent.start).read_to_string(&mut json).map(|_| json)
    }
}

/// Only what grouping and the built-in reports of a batch use.
pub(crate) fn abridge(mut entry: BatchEntry) -> BatchEntry {
    let whole = std::mem::take(&mut entry.finding);
    let short: &mut Finding = &mut entry.finding;
    macro_rules! keep {
        ($($key:ident)+) => { $(short.$key.clone_from(&whole.$key);)+ };
    }
    keep!(outcome fault_class owner summary signature kernel_name kernel_attribution reproduction);
    keep!(failing_event_seq archive_events matches_workload emulated emulator_config);
    keep!(rank host gpu_index);
    if whole.kernel_demangled != whole.kernel_name {
        keep!(kernel_demangled);
    }
    if whole.attempts.is_empty() {
        keep!(gpu_node);
    }
    if !whole.outcome.is_failure() {
        let broke_off = |row: &&ProcessRow| row.triaged && row.complete == Some(false);
        short.processes = whole.processes.iter().find(broke_off).cloned().as_slice().to_vec();
        short.hazards = whole.hazards.first().cloned().as_slice().to_vec();
    }
    short.diagnosis = whole.diagnosis.map(|whole| {
        let mut short = Diagnosis::default();
        short.kind = whole.kind;
        short.summary = whole.summary;
        short.allocation = whole.allocation;
        short
    });
    entry
}
