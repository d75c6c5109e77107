//! Typed calls to a running stage.

use std::path::Path;

use hrr_pipe_sdk::wire::{self, Grouping, Judge, Prepared, Render, RenderBatch, StageInfo};
use hrr_pipe_sdk::{
    Attempt, Batch, BatchEntry, Case, Checkup, Fact, Finding, Group, Input, Listing, LogStart,
    Opened, OsText, Result, Results, Role, Stop, Unpack, Vocabulary, text,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::link::call::Link;
use crate::offer::Offer;

/// A stage of a pipeline, ready for calls.
pub struct RunningStage {
    id: String,
    offer: Offer,
    link: Result<Box<dyn Link>>,
    /// Its failure is a note, and does not make the run fail.
    pub optional: bool,
    /// The role with whose stages it runs: its own, unless it classifies after the diagnosis.
    pub phase: Role,
}

impl RunningStage {
    pub(crate) fn new(id: &str, offer: Offer, link: Result<Box<dyn Link>>) -> Self {
        Self { id: id.to_owned(), phase: offer.info.role, offer, link, optional: false }
    }

    /// A stage that could not start, and says so to every call.
    pub(crate) fn stopped(id: &str, offer: &Offer, stop: Stop) -> Self {
        Self::new(id, offer.clone(), Err(stop))
    }

    /// Its id in the pipeline.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What it says of itself.
    pub fn info(&self) -> &StageInfo {
        &self.offer.info
    }

    /// Its role.
    pub fn role(&self) -> Role {
        self.offer.info.role
    }

    /// Its library. None if it is built in.
    pub fn library(&self) -> Option<&Path> {
        self.offer.library.as_deref()
    }

    /// How a message names it: by its id, and by its plugin too if it is not built in.
    pub fn title(&self) -> String {
        match self.offer.library {
            None => format!("stage `{}`", self.id),
            Some(_) => {
                format!("stage `{}` ({} {})", self.id, self.info().name, self.offer.location())
            }
        }
    }

    /// A note for the finding, if the stage has printed to stdout.
    pub fn stray_output(&self) -> Option<String> {
        let printed = text::clip(self.link.as_ref().ok()?.stray_output()?.trim(), 80);
        Some(format!(
            "The {} printed to stdout, which was kept out of the report: \"{printed}\". \
             A plugin should log with `tracing`.",
            self.title()
        ))
    }

    /// Calls a method that every stage of its role has.
    fn call<R: DeserializeOwned>(&mut self, method: &str, request: &impl Serialize) -> Result<R> {
        self.try_call(method, request)?.ok_or_else(|| unsupported(method))
    }

    /// Calls a method that a plugin of an earlier release may lack.
    fn try_call<R: DeserializeOwned>(
        &mut self,
        method: &str,
        request: &impl Serialize,
    ) -> Result<Option<R>> {
        tracing::debug!(stage = self.id, method, "calling");
        self.send(method, &wire::encode(request)?)?.map(|reply| wire::decode(&reply)).transpose()
    }

    fn send(&mut self, method: &str, data: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.link.as_mut().map_err(|stop| stop.clone())?.call(method, data) {
            Ok(reply) => Ok(Some(reply)),
            Err(error) if error == wire::UNSUPPORTED => Ok(None),
            Err(error) => Err(wire::decode_stop(&error)),
        }
    }
}

/// The calls, in the order of the roles. The SDK's trait for each role says what they mean. Where a
/// plugin of an earlier release may lack a method, the result is what the SDK's default gives, or
/// `None`.
impl RunningStage {
    /// Any role: makes the checks that a run skips for speed.
    pub fn validate(&mut self) -> Result<()> {
        self.try_call(wire::VALIDATE, &()).map(Option::unwrap_or_default)
    }

    /// Any role: what it finds on this machine.
    pub fn doctor(&mut self) -> Result<Vec<Checkup>> {
        self.try_call(wire::DOCTOR, &()).map(Option::unwrap_or_default)
    }

    /// Open: the cases of an input.
    pub fn open(&mut self, input: &Input) -> Result<Opened> {
        self.call(wire::OPEN, input)
    }

    /// Open: the trees that belong to an input.
    pub fn protected(&mut self, input: &Input) -> Result<Vec<OsText>> {
        self.call(wire::PROTECTED, input)
    }

    /// Open: the inputs at or under a path.
    pub fn list(&mut self, path: &Path) -> Result<Listing> {
        self.try_call(wire::LIST, &OsText::new(path))?.map_or_else(|| Listing::only(path), Ok)
    }

    /// Open: text that changes when the input does.
    pub fn identify(&mut self, input: &Input) -> Result<Option<String>> {
        self.try_call(wire::IDENTIFY, input)
    }

    /// Open: whether the input must be unpacked first.
    pub fn is_packed(&mut self, input: &Input) -> Result<bool> {
        self.try_call(wire::IS_PACKED, input).map(Option::unwrap_or_default)
    }

    /// Open: unpacks an input.
    pub fn unpack(&mut self, request: &Unpack) -> Result<()> {
        self.call(wire::UNPACK, request)
    }

    /// Discover, select, preflight and replay: the case with this stage's slot and notes added.
    pub fn prepare(&mut self, case: &Case) -> Result<Prepared> {
        self.call(wire::PREPARE, case)
    }

    /// Parse: a new log begins.
    pub fn begin(&mut self, log: &LogStart) -> Result<()> {
        self.call(wire::BEGIN, log)
    }

    /// Parse: the next bytes of the log.
    pub fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        self.send(wire::FEED, chunk)?.map(drop).ok_or_else(|| unsupported(wire::FEED))
    }

    /// Parse: the facts of the log.
    pub fn finish(&mut self) -> Result<Vec<Fact>> {
        self.call(wire::FINISH, &())
    }

    /// Parse: every fact that it can give, if it says.
    pub fn vocabulary(&mut self) -> Result<Option<Vocabulary>> {
        self.try_call(wire::VOCABULARY, &()).map(Option::flatten)
    }

    /// Classify: checks that it asks only for these facts.
    pub fn validate_facts(&mut self, known: &Vocabulary) -> Result<()> {
        self.try_call(wire::VALIDATE_FACTS, known).map(Option::unwrap_or_default)
    }

    /// Classify and diagnose: the finding, amended.
    pub fn judge(&mut self, attempt: &Attempt, finding: &Finding) -> Result<Finding> {
        self.call(wire::JUDGE, &Judge { attempt, finding })
    }

    /// Merge: one finding for all cases and attempts.
    pub fn merge(&mut self, results: &Results) -> Result<Finding> {
        self.call(wire::MERGE, results)
    }

    /// Merge: the groups of a batch's failures.
    pub fn group(
        &mut self,
        entries: &[BatchEntry],
        baseline: Option<&[BatchEntry]>,
    ) -> Result<Option<Vec<Group>>> {
        self.try_call(wire::GROUP, &Grouping { entries, baseline })
    }

    /// Report: the formats in which it renders a finding.
    pub fn formats(&mut self) -> Result<Vec<String>> {
        self.call(wire::FORMATS, &())
    }

    /// Report: a finding in one of those formats.
    pub fn render(&mut self, finding: &Finding, format: &str) -> Result<String> {
        self.call(wire::RENDER, &Render { finding, format: format.to_owned() })
    }

    /// Report: the formats in which it renders a batch.
    pub fn batch_formats(&mut self) -> Result<Vec<String>> {
        self.try_call(wire::BATCH_FORMATS, &()).map(Option::unwrap_or_default)
    }

    /// Report: a batch in one of those formats.
    pub fn render_batch(&mut self, batch: &Batch, format: &str) -> Result<Option<String>> {
        self.try_call(wire::RENDER_BATCH, &RenderBatch { batch, format: format.to_owned() })
    }
}

fn unsupported(method: &str) -> Stop {
    Stop::fail(format!("it does not answer `{method}`, which its role requires"))
}
