//! The input of a run. If it is packed, stages work on the unpacked files, and the finding names
//! the packed one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hrr_pipe_host::{Pipeline, RunningStage};
use hrr_pipe_sdk::{Capture, Case, Finding, Input, Opened, OsText, Role, Stop, Unpack};
use serde_json::Value;

use crate::error::Error;
use crate::files::WorkDir;
use crate::observer::Observer;
use crate::unpacked::Unpacked;

pub(crate) fn open_stage(pipeline: &mut Pipeline) -> Result<&mut RunningStage, Error> {
    pipeline.of_role(Role::Open).next().ok_or_else(|| {
        Error::Failed("the pipeline has no open stage, so it can read only logs".into())
    })
}

/// What identifies the input now. None if it cannot be read.
pub(crate) fn identify(pipeline: &mut Pipeline, input: &Input) -> Option<String> {
    let identity = open_stage(pipeline).ok()?.identify(input).ok()?;
    identity.or_else(|| hrr_pipe_sdk::fingerprint(&input.path).ok())
}

/// An input that is in use. Dropping it removes whatever was unpacked.
#[derive(Default)]
pub struct OpenInput {
    /// The input, with its identity when it was opened.
    identified: Option<(Input, String)>,
    unpacked: Option<Unpacked>,
    /// The unpacked captures that still lack the files which only a replay needs.
    incomplete: Vec<OsText>,
    /// The folders that the cases were unpacked to, now and in earlier passes.
    folders: BTreeSet<PathBuf>,
}

impl OpenInput {
    /// Unpacks the input if it is packed. With an `identity`, a later change of it is noticed.
    pub(crate) fn unpack(
        pipeline: &mut Pipeline,
        input: &Input,
        identity: Option<String>,
        work_dir: &WorkDir,
    ) -> Result<Self, Error> {
        Ok(Self {
            identified: identity.map(|identity| (input.clone(), identity)),
            unpacked: Unpacked::by(open_stage(pipeline)?, &input.path, work_dir)?,
            ..Self::default()
        })
    }

    /// Unpacks the input likewise, and reads its cases: at least one.
    pub(crate) fn open(
        pipeline: &mut Pipeline,
        input: &Input,
        identity: Option<String>,
        work_dir: &WorkDir,
    ) -> Result<(Self, Opened), Error> {
        let mut open_input = Self::unpack(pipeline, input, identity, work_dir)?;
        let mut readable = input.clone();
        if let Some(unpacked) = &open_input.unpacked {
            readable.path = OsText::new(unpacked.path());
        }
        let stage = open_stage(pipeline)?;
        let opened = stage.open(&readable).and_then(|opened| match opened.cases.is_empty() {
            true => Err(Stop::fail("it found nothing to triage")),
            false => Ok(opened),
        });
        let mut opened = opened.map_err(|stop| Error::cannot_open(stage, &stop))?;
        open_input.adopt(&mut opened.cases);
        Ok((open_input, opened))
    }

    pub(crate) fn identified(&self) -> Option<(Input, String)> {
        self.identified.clone()
    }

    /// Registers the cases that `open` gave, now or in a stored run.
    pub(crate) fn adopt(&mut self, cases: &mut [Case]) {
        self.incomplete = cases.iter_mut().filter_map(|case| self.relocate(case)).collect();
    }

    /// Points a case at where its capture is unpacked now, and returns that place.
    pub(crate) fn relocate(&mut self, case: &mut Case) -> Option<OsText> {
        let mut capture: Capture = case.slots.get().ok()??;
        self.folders.insert(Unpack::folder_of(&capture.path)?.to_owned());
        let place = OsText::new(self.unpacked.as_ref()?.place_of(&capture.path));
        if place != capture.path {
            self.folders.extend(Unpack::folder_of(&place).map(Path::to_owned));
            capture.path = place.clone();
            case.slots.put(&capture).ok()?;
        }
        Some(place)
    }

    /// Unpacks the files that only a replay needs. All cases are completed at once, since a
    /// compressed file can only be read from its start.
    pub fn unpack_for_replay(
        &mut self,
        pipeline: &mut Pipeline,
        observer: &dyn Observer,
    ) -> Result<(), Stop> {
        if let (Some(unpacked), Ok(open)) = (&self.unpacked, open_stage(pipeline))
            && !self.incomplete.is_empty()
        {
            observer.status("unpacking what the replay needs");
            unpacked.complete(open, &self.incomplete)?;
            self.incomplete.clear();
        }
        Ok(())
    }

    /// A replay tool or a plugin may quote an unpacked path, which is the original one behind the
    /// temporary folder. The folder is taken out of the finding's own words. Evidence keeps it,
    /// since that must stay as it was printed.
    pub(crate) fn restore_original_paths(&self, finding: &mut Finding) {
        for folder in self.folders.iter().map(|folder| folder.to_string_lossy()) {
            for text in free_text(finding) {
                *text = text.replace(&*folder, "");
            }
        }
    }
}

/// The fields in which a stage can name a file or repeat a tool's message.
fn free_text(finding: &mut Finding) -> Vec<&mut String> {
    let mut texts = Vec::new();
    texts.extend(&mut finding.summary);
    texts.extend(&mut finding.fault_reason);
    texts.extend(&mut finding.signature);
    texts.extend(&mut finding.sources);
    texts.extend(&mut finding.notes);
    texts.extend(&mut finding.next_steps);
    texts.extend(finding.processes.iter_mut().flat_map(|process| &mut process.error));
    texts.extend(finding.details.values_mut().flat_map(strings));
    if let Some(reproduction) = &mut finding.reproduction {
        texts.extend(reproduction.signatures.iter_mut().map(|failure| &mut failure.signature));
    }
    if let Some(diagnosis) = &mut finding.diagnosis {
        texts.push(&mut diagnosis.summary);
        texts.extend(&mut diagnosis.caveats);
    }
    texts
}

fn strings(detail: &mut Value) -> Vec<&mut String> {
    match detail {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings).collect(),
        Value::Object(entries) => entries.values_mut().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
