//! Writes down a run as it goes. A run that cannot be stored goes on, and says so at its end.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use hrr_pipe_sdk::{Case, Finding, Input, Log, Opened, Origin, OsText, fingerprint};

use super::error;
use super::frame::{FILE, Writer};
use super::json::Json;
use super::record::{Began, Judged, LogFile, Original, Prepared, Record, Replayed, Saved};
use super::stored::Pass;
use crate::error::Error;
use crate::files::{self, WorkDir};
use crate::identity::{Identity, RELEASE};
use crate::judge::Verdict;
use crate::listener::Listener;
use crate::logs::kept::{self, LogCopy};
use crate::replay::{Halt, ReplayEnd};

/// The folder of a run, with its journal. The default one stores nothing.
#[derive(Debug, Default)]
pub struct Recorder {
    folder: Option<PathBuf>,
    /// Held to the end, since its lock tells that the run is alive.
    journal: Option<Writer>,
    /// The passes that the journal had when it was opened.
    earlier: Vec<Pass>,
    /// The first write that failed. Nothing is appended after it.
    write_error: Option<String>,
    /// No replay begins after such a write, since a resumed run would have to repeat it.
    is_resumable: bool,
    copy_limit: u64,
    /// Of the given log that is being read.
    copy: LogCopy,
    copy_path: Option<PathBuf>,
    /// The last number that a log of each stem was given.
    numbers: BTreeMap<String, u64>,
}

impl Recorder {
    /// Adds to the journal in `folder`, which is made if need be. The replays that it holds are
    /// reused, as long as the input and the stages that shape a replay are the same.
    pub fn resume(folder: &Path, work_dir: &WorkDir) -> Result<Self, Error> {
        Ok(Self { is_resumable: true, ..Self::open(folder, work_dir)? })
    }

    /// In a new folder of the work directory.
    pub(crate) fn create(work_dir: &WorkDir) -> Result<Self, String> {
        Self::open(&work_dir.new_run()?, work_dir).map_err(|error| error.to_string())
    }

    fn open(folder: &Path, work_dir: &WorkDir) -> Result<Self, error::Error> {
        let (journal, records) = Writer::open(&folder.join(FILE))?;
        Ok(Self {
            folder: Some(folder.to_owned()),
            journal: Some(journal),
            earlier: Pass::all(records),
            copy_limit: work_dir.copy_limit,
            ..Self::default()
        })
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Why the journal is incomplete, if it is.
    pub fn write_error(&self) -> Option<&str> {
        self.write_error.as_deref()
    }

    /// Starts a pass, and returns the earlier ones whose replays are as good as its own would be.
    pub(crate) fn begin(
        &mut self,
        mut input: Option<Input>,
        input_identity: Option<&String>,
        pipeline: &Identity,
    ) -> Vec<Pass> {
        if let Some(input) = &mut input {
            input.path = OsText::new(files::resolve(&input.path));
        }
        self.append(|| {
            Record::Began(Began {
                time: jiff::Timestamp::now().as_second(),
                release: RELEASE.to_owned(),
                input: input.as_ref().map(Json::of),
                input_identity: input_identity.cloned(),
                replay_identity: pipeline.replay.clone(),
                stages: pipeline.stages.clone(),
            })
        });
        let mut passes = std::mem::take(&mut self.earlier);
        passes.retain(|Pass { began, .. }| {
            input_identity.is_some()
                && began.input_identity.as_ref() == input_identity
                && began.replay_identity == pipeline.replay
        });
        passes
    }

    /// The path for the log of a replay that is about to begin, or why it must not begin.
    pub(crate) fn next_replay_log(
        &mut self,
        case: &Case,
        work_dir: &WorkDir,
    ) -> Result<PathBuf, String> {
        // A run that is not stored gets a folder only now. Its journal tells `clean` it is alive.
        if self.folder.is_none() {
            *self = Self::create(work_dir)?;
        }
        self.sync();
        if self.is_resumable && self.write_error.is_some() {
            return Err("it was not begun, since it could not have been stored".to_owned());
        }
        Ok(self.next_log(&format!("replay-{}", case.name)).unwrap_or_default())
    }

    /// The first free path `<stem>-<number>.log`. An interrupted run may have left some.
    fn next_log(&mut self, stem: &str) -> Option<PathBuf> {
        let (folder, stem) = (self.folder.as_ref()?, files::plain_name(stem));
        let path = |number: u64| folder.join(format!("{stem}-{number}.log"));
        let last = self.numbers.entry(stem.clone()).or_insert(1);
        *last = (*last..).find(|&number| path(number).symlink_metadata().is_err())?;
        Some(path(*last))
    }

    /// The copy of the given log, if it is whole. Any other is removed.
    fn finish_copy(&mut self) -> Option<LogFile> {
        let path = self.copy_path.take()?;
        let Some(whole) = self.copy.finish().and_then(|file| file.metadata().ok()) else {
            let _ = fs::remove_file(path);
            return None;
        };
        Some(log_file(&path, whole.len()))
    }

    /// `record` is made only if it will be written.
    fn append(&mut self, record: impl FnOnce() -> Record) {
        self.write(|journal| journal.append(&record()));
    }

    fn sync(&mut self) {
        self.write(|journal| journal.sync());
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer) -> Result<(), error::Error>) {
        if let (Some(journal), None) = (&mut self.journal, &self.write_error) {
            self.write_error = write(journal).err().map(|error| error.to_string());
        }
    }
}

impl Listener for Recorder {
    fn opened(&mut self, opened: &Opened) {
        self.append(|| Record::Opened(Json::of(opened)));
    }

    fn given_log_began(&mut self, path: &Path, origin: Origin) {
        let target = self.next_log(if origin == Origin::Workload { "workload" } else { "saved" });
        self.copy = LogCopy::begin(path, self.copy_limit, || {
            let file = files::create_private(target.as_ref()?).ok()?;
            self.copy_path = target;
            Some(file)
        });
    }

    fn given_log_text(&mut self, chunk: &[u8]) {
        self.copy.feed(chunk);
    }

    fn given_log_ended(&mut self, path: &Path, origin: Origin, log: &Log) {
        let copy = self.finish_copy();
        self.append(|| {
            let original = copy.is_none().then(|| original(path)).flatten();
            let workload = origin == Origin::Workload;
            Record::Saved(Saved { workload, source: log.source.clone(), copy, original })
        });
        self.parsed(log);
    }

    fn noted(&mut self, notes: &[String]) {
        self.append(|| Record::Noted(notes.to_vec()));
    }

    fn prepared(&mut self, position: u32, case: &Case, halts: &[Halt]) {
        self.append(|| {
            let (state, halts) = (Json::of(case), Json::of(&halts.to_vec()));
            Record::Prepared(Prepared { case: position, state, halts })
        });
    }

    fn replayed(&mut self, position: u32, end: &ReplayEnd) {
        self.append(|| {
            Record::Replayed(Replayed {
                case: position,
                log: log_file(&end.log, end.log_bytes),
                ending: Json::of(&end.ending),
                marker_line: end.marker_line,
                microseconds: end.duration.as_micros() as u64,
                wants_relaunch: end.wants_relaunch,
            })
        });
        self.sync();
    }

    fn parsed(&mut self, log: &Log) {
        self.append(|| Record::Parsed(Json::of(log)));
    }

    fn judged(&mut self, position: u32, verdict: &Verdict) {
        self.append(|| {
            let mut finding = verdict.judged.finding.clone();
            finding.looked_up.clone_from(&verdict.looked_up);
            // The names are stored with the case already, and may be many.
            finding.archive_kernel_names.clear();
            // Whether a replay is given up is decided anew each time that it is judged.
            let origin = match verdict.judged.origin {
                Origin::Relaunched => Origin::Replay,
                origin => origin,
            };
            Record::Judged(Judged {
                case: position,
                origin: Json::of(&origin),
                finding: Json::of(&finding),
                remarks: Json::of(&verdict.remarks),
            })
        });
    }

    fn concluded(&mut self, finding: &Finding) {
        self.append(|| Record::Concluded(Json::of(finding)));
        self.sync();
    }
}

fn log_file(path: &Path, length: u64) -> LogFile {
    LogFile { name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(), length }
}

fn original(path: &Path) -> Option<Original> {
    let path = kept::reopenable(path)?;
    Some(Original { fingerprint: fingerprint(&path).ok()?, path: path.into_os_string().into_vec() })
}
