//! The process that is being shrunk, and the captures that are cut from it.

use std::hash::Hasher;
use std::path::Path;

use hrr_pipe_analysis::slice::{CallId, Cut, Kind, Outline};
use hrr_pipe_archive::{Hash, Numbering, Original, Process, Writer, Written, layout};
use hrr_pipe_runner::Error;
use hrr_pipe_sdk::{Capture, Case};
use twox_hash::XxHash64;

use crate::folder::{self, Draft, Folder};
use crate::program::{self, Blame, Source};
use crate::state::{Choice, State};
use crate::{Data, Program, Rate, Report, Size, Status, failed};

/// A program of more calls could be neither read nor compiled.
const MOST_PROGRAM_CALLS: usize = 50_000;

pub(crate) struct Subject<'a> {
    pub outline: Outline,
    /// The calls that the failure was blamed on, in order.
    pub blamed: Vec<CallId>,
    pub folder: &'a Folder,
    pub architecture: Option<String>,
    original: Original,
    pid: Option<u32>,
    size: Size,
    waits_after_launch: bool,
}

impl<'a> Subject<'a> {
    pub fn open(
        cases: &[Case],
        state: &State,
        folder: &'a Folder,
        waits_after_launch: bool,
    ) -> Result<Self, Error> {
        let case = cases.iter().find(|case| case.name == state.case);
        let case = case.ok_or_else(|| folder.is_taken("the result for another process"))?;
        let capture: Capture = case.slots.need().map_err(failed)?;
        let numbering = capture.numbering.as_deref().and_then(Numbering::named);
        let numbering = numbering.ok_or_else(|| {
            let path = &capture.path;
            failed(format!("{path} is no HRR capture whose calls are known, so it cannot be cut"))
        })?;
        let process = Process::open(&capture.path).map_err(failed)?;
        let outline = Outline::read(&process, numbering).map_err(failed)?;
        if !state.best.iter().flat_map(|best| &best.calls).all(|&call| outline.has(call)) {
            return Err(folder.is_taken("the result for another capture"));
        }
        let found = state.blamed.iter().filter_map(|&seq| outline.find(seq).transpose());
        let mut blamed = found.collect::<Result<Vec<_>, _>>().map_err(failed)?;
        blamed.sort();
        blamed.dedup();
        let original = Original::open(&process).map_err(failed)?;
        let events = case.finding.archive_events.unwrap_or_default();
        let size = Size { events, launches: capture.launches, bytes: original.bytes() };
        let (architecture, pid) = (capture.architecture, process.pid());
        Ok(Self { outline, blamed, folder, architecture, original, pid, size, waits_after_launch })
    }

    pub fn cut(&self, choice: &Choice) -> Cut {
        let calls = self.outline.complete(choice.calls.iter().copied());
        Cut { calls, zeroed: choice.zeroed.clone() }
    }

    pub fn hash(&self, cut: &Cut) -> Result<u64, Error> {
        let mut hasher = XxHash64::default();
        self.outline.hash(cut, &mut hasher).map_err(failed)?;
        Ok(hasher.finish())
    }

    pub fn launches(&self, cut: &Cut) -> u64 {
        cut.calls.iter().filter(|&&call| self.outline.kind(call) == Kind::Launch).count() as u64
    }

    /// Writes a cut for a replay.
    pub fn draft(&self, cut: &Cut) -> Result<Draft, Error> {
        let draft = self.folder.draft();
        self.write(cut, &draft)?;
        Ok(draft)
    }

    /// Makes a cut the result in the output folder.
    pub fn publish(
        &self,
        cut: &Cut,
        state: &State,
        status: Status,
        reproduction: Rate,
    ) -> Result<Report, Error> {
        let draft = self.folder.draft();
        let written = self.write(cut, &draft)?;
        let blame = Blame { failure: &state.failure, launch: self.guilty_launch(cut) };
        let numbering = self.outline.numbering();
        let source = (cut.calls.len() <= MOST_PROGRAM_CALLS)
            .then(|| program::write(&written, numbering, blame, self.waits_after_launch));
        let source = source.transpose().map_err(failed)?;
        let report = Report {
            status,
            verified: status != Status::Unverified,
            failure: state.failure.clone(),
            pid: self.pid,
            before: self.size,
            after: Size {
                events: cut.calls.len() as u64,
                launches: self.launches(cut),
                bytes: written.bytes,
            },
            replays: state.history.replays,
            inconclusive_replays: state.history.inconclusive,
            reproduction,
            emulated: state.emulated,
            other_failures: state.history.other_failures.clone(),
            data: self.data(cut, &written, &draft),
            capture: folder::CAPTURE.into(),
            program: source.as_ref().map(|source| Program {
                source: folder::SOURCE.into(),
                build: program::BUILD,
                not_expressed: source.not_expressed.iter().cloned().collect(),
            }),
            notes: notes(state, source.as_ref()),
        };
        self.folder.publish(&draft, source.as_ref(), &report)?;
        Ok(report)
    }

    fn write(&self, cut: &Cut, draft: &Draft) -> Result<Written, Error> {
        let cache = self.folder.cache();
        let writer = Writer::create(&self.original, draft.path(), &cache).map_err(failed)?;
        self.outline.write(cut, writer).map_err(failed)
    }

    /// The event in the cut of the one launch that was blamed, or else of its kernel's last.
    fn guilty_launch(&self, cut: &Cut) -> Option<u64> {
        let mut launches = self.blamed.iter().filter(|&&call| self.outline.kernel(call).is_some());
        let (Some(blamed), None) = (launches.next(), launches.next()) else { return None };
        let is_alike = |&call: &CallId| self.outline.kernel(call) == self.outline.kernel(*blamed);
        let at = cut.calls.binary_search(blamed).ok().or(cut.calls.iter().rposition(is_alike))?;
        Some(at as u64)
    }

    /// The stored files that are not code.
    fn data(&self, cut: &Cut, written: &Written, draft: &Draft) -> Vec<Data> {
        let inside = written.process.path().strip_prefix(draft.path()).unwrap_or(Path::new(""));
        let data = written.files.iter().filter(|file| {
            let user = cut.calls.get(file.seq as usize).map(|&call| self.outline.kind(call));
            user != Some(Kind::Module) && layout::Part::of(&file.path) != Some(layout::Part::Code)
        });
        data.map(|file| Data {
            event: file.seq,
            bytes: file.bytes,
            zeros: file.hash == Hash::of_zeros(file.bytes),
            file: Path::new(folder::CAPTURE).join(inside).join(&file.path),
        })
        .collect()
    }
}

fn notes(state: &State, source: Option<&Source>) -> Vec<String> {
    let mut notes = state.notes.clone();
    if state.failure.kernel.is_none() && state.origin.settings.is_some() {
        notes.push("The failure names no kernel, so cuts were told apart without one.".to_owned());
    }
    if source.is_none() {
        notes.push(format!("No program is written for more than {MOST_PROGRAM_CALLS} calls."));
    }
    notes
}
