//! A run, as its journal tells it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hrr_pipe_sdk::{Ending, Finding, Input, Log, Opened, Origin, fingerprint};

use super::frame::{self, FILE};
use super::json::Json;
use super::record::{Began, Judged, LogFile, Prepared, Record, Replayed, Saved};
use crate::error::Error;
use crate::logs::kept::{KeptLog, LogText};
use crate::replay::ReplayEnd;

/// One pass over the input. It repeats the replays that it reused, so it stands alone.
#[derive(Debug, Default)]
pub(crate) struct Pass {
    pub began: Began,
    pub opened: Option<Json<Opened>>,
    /// Each with what was parsed of it.
    pub saved: Vec<(Saved, Option<Json<Log>>)>,
    pub cases: BTreeMap<u32, StoredCase>,
    pub notes: Vec<String>,
    pub finding: Option<Json<Finding>>,
}

#[derive(Debug, Default)]
pub(crate) struct StoredCase {
    /// The latest.
    pub prepared: Option<Prepared>,
    /// Those that were not interrupted.
    pub replays: Vec<StoredReplay>,
    pub judged: Vec<Judged>,
}

#[derive(Debug)]
pub(crate) struct StoredReplay {
    pub prepared: Prepared,
    pub replayed: Replayed,
    pub parsed: Option<Json<Log>>,
}

impl Pass {
    /// Oldest first.
    pub fn all(records: Vec<Record>) -> Vec<Self> {
        let (mut passes, mut records) = (Vec::new(), records.into_iter().peekable());
        while let Some(record) = records.next() {
            let parsed = match records.next_if(|next| matches!(next, Record::Parsed(_))) {
                Some(Record::Parsed(log)) => Some(log),
                _ => None,
            };
            match (record, passes.last_mut()) {
                (Record::Began(began), _) => passes.push(Self { began, ..Self::default() }),
                (record, Some(pass)) => pass.add(record, parsed),
                (_, None) => {}
            }
        }
        passes
    }

    fn add(&mut self, record: Record, parsed: Option<Json<Log>>) {
        match record {
            Record::Began(_) | Record::Parsed(_) => {}
            Record::Opened(opened) => self.opened = Some(opened),
            Record::Saved(saved) => self.saved.push((saved, parsed)),
            Record::Prepared(prepared) => {
                let case = self.cases.entry(prepared.case).or_default();
                case.prepared = Some(prepared);
            }
            Record::Replayed(replayed) => {
                let case = self.cases.entry(replayed.case).or_default();
                let cut_short = matches!(replayed.ending.read(), Ok(Ending::Interrupted { .. }));
                if let Some(prepared) = case.prepared.clone().filter(|_| !cut_short) {
                    case.replays.push(StoredReplay { prepared, replayed, parsed });
                }
            }
            Record::Judged(judged) => {
                self.cases.entry(judged.case).or_default().judged.push(judged)
            }
            Record::Noted(notes) => self.notes.extend(notes),
            Record::Concluded(finding) => self.finding = Some(finding),
        }
    }
}

impl Replayed {
    /// Its log is taken to be in `folder`.
    pub(crate) fn end(&self, folder: &Path) -> Result<ReplayEnd, Error> {
        Ok(ReplayEnd {
            log: folder.join(&self.log.name),
            log_bytes: self.log.length,
            ending: self.ending.read()?,
            marker_line: self.marker_line,
            duration: Duration::from_micros(self.microseconds),
            wants_relaunch: self.wants_relaunch,
        })
    }
}

impl LogFile {
    /// Its text, if it is still whole. A journal may be a stranger's, and must not lead elsewhere.
    pub(crate) fn find(&self, folder: &Path) -> Option<LogText> {
        let path = folder.join(Path::new(&self.name).file_name()?);
        let found = path.symlink_metadata().ok()?;
        (found.is_file() && found.len() == self.length).then_some(LogText::Stored(path))
    }
}

impl Saved {
    /// Our copy, or else the original, if it is still as it was.
    pub(crate) fn find(&self, folder: &Path) -> Option<LogText> {
        self.copy.as_ref().and_then(|copy| copy.find(folder)).or_else(|| {
            let original = self.original.as_ref()?;
            let path = Path::new(OsStr::from_bytes(&original.path));
            (path.is_file() && fingerprint(path).ok()? == original.fingerprint)
                .then(|| LogText::Original(path.to_owned()))
        })
    }
}

/// The folder of a run, read and never written.
#[derive(Debug)]
pub struct StoredRun {
    pub(crate) folder: PathBuf,
    pub(crate) pass: Pass,
}

impl StoredRun {
    /// Whether this folder has a journal.
    pub fn is_at(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    /// The last pass that finished, or else the last that began.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let passes = Pass::all(frame::read(&folder.join(FILE))?);
        let pass = passes.into_iter().max_by_key(|p| (p.finding.is_some(), p.opened.is_some()));
        let pass = pass.filter(|pass| pass.opened.is_some()).ok_or_else(|| {
            let folder = folder.display();
            Error::Failed(format!(
                "the run in {folder} ended before it stored anything; run it again"
            ))
        })?;
        Ok(Self { folder: folder.canonicalize().unwrap_or(folder.to_owned()), pass })
    }

    /// Its finding. None if it never finished.
    pub fn finding(&self) -> Result<Option<Finding>, Error> {
        self.pass.finding.as_ref().map(Json::read).transpose()
    }

    /// Its archive, which may since have changed or gone. None for logs alone.
    pub fn input(&self) -> Result<Option<Input>, Error> {
        self.pass.began.input.as_ref().map(Json::read).transpose()
    }

    /// The logs that were given, and then those of the replays.
    pub fn logs(&self) -> Vec<KeptLog> {
        let read = |parsed: &Option<Json<Log>>| parsed.as_ref()?.read().ok();
        let facts = |log: Option<Log>| log.filter(|log| !log.unread).map(|log| log.facts);
        let saved = self.pass.saved.iter().map(|(saved, parsed)| KeptLog {
            source: saved.source.clone(),
            origin: if saved.workload { Origin::Workload } else { Origin::Saved },
            facts: facts(read(parsed)),
            text: saved.find(&self.folder),
        });
        let replays = self.pass.cases.values().flat_map(|case| &case.replays).map(|replay| {
            let (file, log) = (&replay.replayed.log, read(&replay.parsed));
            let path = || self.folder.join(&file.name).display().to_string();
            KeptLog {
                source: log.as_ref().map_or_else(path, |log| log.source.clone()),
                origin: Origin::Replay,
                facts: facts(log),
                text: file.find(&self.folder),
            }
        });
        saved.chain(replays).collect()
    }
}
