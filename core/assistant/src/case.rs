//! What the tools look at: a finding, with the archive and the logs that it was made from.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use hrr_pipe_analysis::{CHOSEN_NUMBERING, OpenedArchive, OpenedCapture};
use hrr_pipe_archive::{Numbering, Process};
use hrr_pipe_sdk::{Fact, Finding, Origin};

use crate::{Failure, Result, fail};

/// One triaged input.
#[derive(Default)]
pub struct Case {
    /// What a model calls it.
    pub name: String,
    /// The pipeline's finding.
    pub finding: Finding,
    /// Why the triage did not reach its end, if it did not.
    pub error: Option<String>,
    /// The archive, which may have gone since the finding was made.
    pub archive: Option<PathBuf>,
    /// For an archive that is packed.
    pub unpacker: Option<Unpacker>,
    /// The logs that were judged.
    pub logs: Vec<Log>,
}

/// Gives the folder to read in place of a packed archive, which lasts as long as this does. It is
/// called when a tool first needs the archive.
pub type Unpacker = Box<dyn Fn() -> Result<PathBuf, String> + Send + Sync>;

/// Opens a log's text from its start.
pub type Opener = Box<dyn Fn() -> Result<Box<dyn Read>, String> + Send + Sync>;

/// A log of a case.
pub struct Log {
    /// Its name in the finding's evidence.
    pub source: String,
    /// Which run printed it, if that is known.
    pub origin: Option<Origin>,
    /// Its text.
    pub open: Opener,
    /// What the pipeline's parsers made of it. None if that is not known.
    pub facts: Option<Vec<Fact>>,
}

/// A case, with the processes of its archive.
pub(crate) struct Served {
    pub case: Case,
    processes: OnceLock<Result<Processes>>,
}

struct Processes {
    archive: OpenedArchive,
    /// One for each of its processes.
    captures: Vec<OnceLock<Result<Stamped>>>,
}

impl Served {
    pub fn new(case: Case) -> Self {
        let served = Self { case, processes: OnceLock::new() };
        if served.case.unpacker.is_none() {
            served.processes();
        }
        served
    }

    fn processes(&self) -> &Result<Processes> {
        self.processes.get_or_init(|| {
            let path = match (&self.case.unpacker, &self.case.archive) {
                (Some(unpack), _) => unpack().map_err(Failure)?,
                (None, Some(path)) => path.clone(),
                (None, None) => fail!("this case has no archive; use its finding and its logs"),
            };
            let chosen = self.case.finding.details.get(CHOSEN_NUMBERING).and_then(|it| it.as_str());
            let archive = OpenedArchive::new(&path, chosen.and_then(Numbering::named))?;
            let captures = archive.processes().iter().map(|_| OnceLock::new()).collect();
            Ok(Processes { archive, captures })
        })
    }

    /// Why the archive cannot be read, if that is known.
    pub fn archive_error(&self) -> Option<&Failure> {
        self.processes.get()?.as_ref().err()
    }

    pub fn pids(&self) -> Vec<u32> {
        match self.processes.get() {
            Some(listed) => listed
                .iter()
                .flat_map(|it| it.archive.processes())
                .filter_map(Process::pid)
                .collect(),
            None => self.case.finding.processes.iter().filter_map(|row| row.pid).collect(),
        }
    }

    /// The process with this pid, or else the one that the finding describes. It is read on first
    /// use, for which later callers wait.
    pub fn capture(&self, pid: Option<u64>) -> Result<&OpenedCapture> {
        let Processes { archive, captures } = self.processes().as_ref().map_err(Failure::clone)?;
        let all = || archive.processes().iter().zip(captures);
        let wanted = pid.or(self.case.finding.pid.map(u64::from));
        let only = all().next().filter(|_| wanted.is_none() && captures.len() == 1);
        let found = all().find(|(it, _)| it.pid().map(u64::from) == wanted).or(only);
        let Some((process, capture)) = found else {
            fail!("name a `pid` of this archive, which has {:?}", self.pids())
        };
        let capture = capture.get_or_init(|| read(archive, process, &self.case.finding));
        let (capture, first_stamp) = capture.as_ref().map_err(Failure::clone)?;
        if stamp(&process.events_path()) == *first_stamp { Ok(capture) } else { Err(changed()) }
    }
}

/// A process, with the state of its events when they were first read.
type Stamped = (OpenedCapture, Option<(u64, SystemTime)>);

fn read(archive: &OpenedArchive, process: &Process, finding: &Finding) -> Result<Stamped> {
    let stamp = stamp(&process.events_path());
    let capture = archive.read(process)?;
    let row = finding.processes.iter().find(|row| row.pid == process.pid());
    if row.and_then(|row| row.events).is_some_and(|events| events != capture.summary.events) {
        return Err(changed());
    }
    if !capture.summary.is_decoded() {
        fail!("no known table of API ids fits this capture, so its calls cannot be read");
    }
    Ok((capture, stamp))
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

fn changed() -> Failure {
    Failure::new("the archive has changed since its finding was made; triage it again")
}
