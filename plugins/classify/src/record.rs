//! What the archive and the replay's plan can add to a log.
//!
//! Each answer is stored with the run, and stands in for the archive once that is gone. So the
//! questions and the shapes of the answers must stay readable.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hrr_pipe_analysis::playback::{ReplayLog, Ruling, Symptom};
use hrr_pipe_analysis::{Lookup, kinds};
use hrr_pipe_gpu_code::{LoggedName, shortened};
use hrr_pipe_sdk::{Attempt, Capture, Ending, Finding, Log, Origin, Plan, Result, tracing};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) struct Record {
    capture: Option<Capture>,
    /// Whether the logs may be of another process.
    shared: bool,
    archive_gone: bool,
    /// The names of the archive's kernels.
    kernels: Vec<String>,
    answers: RefCell<BTreeMap<String, Value>>,
    /// Whether the logs are of a replay, and not of the captured run.
    pub replayed: bool,
    /// Whether the replay waited for every event, so that nothing was left running.
    pub syncs_every_event: bool,
}

/// A launch as the archive has it.
pub(crate) struct Recorded {
    pub name: Option<String>,
    /// Graph launches and copies that may still have been running.
    pub pending: Vec<Pending>,
}

/// Work that the replay had not waited for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pending {
    pub seq: u64,
    pub api: String,
    /// A graph launch, and not a copy.
    pub graph: bool,
}

impl Record {
    pub fn new(attempt: &Attempt, finding: &Finding) -> Result<Self> {
        // Only the plan tells of a flag that a site's own settings add, or of a run that 0.1.0 stored.
        let plan = attempt.slots.get::<Plan>()?.filter(|_| attempt.origin != Origin::Saved);
        let has_flag =
            |plan: Plan| plan.command.iter().any(|word| word.as_os_str() == "--sync-after-event");
        Ok(Self {
            capture: attempt.slots.get()?,
            shared: attempt.shared,
            archive_gone: attempt.input_gone,
            kernels: finding.archive_kernel_names.clone(),
            answers: finding.looked_up.clone().into(),
            replayed: attempt.origin != Origin::Workload,
            syncs_every_event: plan.is_some_and(has_flag)
                || attempt.facts(kinds::SYNCED_EVERY_EVENT).next().is_some(),
        })
    }

    pub fn capture(&self) -> Option<&Capture> {
        self.capture.as_ref()
    }

    /// Has the answers stored with the run.
    pub fn keep_answers(&self, finding: &mut Finding) {
        finding.looked_up = self.answers.take();
    }

    /// An archive that cannot be read loses only the details that it would have given.
    fn ask<T: Serialize + DeserializeOwned>(
        &self,
        question: &str,
        look_up: impl FnOnce(&Lookup) -> Result<T, hrr_pipe_analysis::Error>,
    ) -> Option<T> {
        let (key, mut answers) = (format!("hrr/{question}"), self.answers.borrow_mut());
        if let Some(known) = answers.get(&key) {
            return T::deserialize(known).ok();
        }
        let capture = self.capture.as_ref().filter(|_| !self.shared && !self.archive_gone)?;
        let answer = Lookup::of(capture)
            .transpose()?
            .and_then(|lookup| look_up(&lookup))
            .inspect_err(|error| tracing::debug!("the archive cannot be consulted: {error}"))
            .ok()?;
        answers.insert(key, serde_json::to_value(&answer).ok()?);
        Some(answer)
    }

    /// The launch at `seq`, provided that it has the name which the log gives it.
    pub fn launch(&self, seq: u64, logged: Option<&str>) -> Option<Recorded> {
        // In a list, since JSON cannot tell no launch from one with no name.
        let [name] = self.ask(&format!("launch/{seq}"), |lookup| {
            Ok(lookup.launch(seq)?.map(|launch| [launch.name]))
        })??;
        if let (Some(logged), Some(name)) = (logged, &name)
            && logged != name
            && logged != shortened(name)
        {
            return None;
        }
        let pending = self.ask(&format!("pending_before/{seq}"), |lookup| {
            let all = lookup.pending_before(seq)?.into_iter();
            Ok(all.map(|w| Pending { seq: w.seq, api: w.api.to_owned(), graph: w.graph }).collect())
        })?;
        Some(Recorded { name, pending })
    }

    /// Whether playback made the failure that `blamed` describes.
    pub fn ruling(
        &self,
        log: &ReplayLog<'_>,
        blamed: &Finding,
        symptom: Symptom,
    ) -> Option<Ruling> {
        let format = self.capture.as_ref()?.format_version;
        // Each attempt has answers of its own, and within one the line tells failures apart.
        self.ask(&format!("ruling/{}", log.line), |lookup| {
            Ruling::new(lookup, format, log, blamed, symptom)
        })
    }

    /// The whole name of a kernel whose name was cut short, if only one of the archive's fits.
    pub fn complete(&self, cut: &str) -> Option<&str> {
        let mut spelling = LoggedName::new(cut);
        let mut fitting = self.kernels.iter().filter(|name| spelling.matches(name.as_bytes()));
        fitting.next().filter(|_| fitting.next().is_none()).map(String::as_str)
    }

    /// Whether playback can sync after every event. Inside a stream capture, HIP refuses.
    pub fn may_sync_every_event(&self) -> bool {
        self.capture.as_ref().is_none_or(|capture| capture.stream_captures == 0)
    }

    /// The name of the archive's launch, if it has exactly one. A graph may hold kernels that were
    /// never launched by themselves.
    pub fn only_launch(&self) -> Option<String> {
        self.capture
            .as_ref()
            .filter(|capture| capture.launches == 1 && capture.graph_launches == 0)?;
        self.ask("only_launch", |lookup| Ok(lookup.only_launch()?.and_then(|launch| launch.name)))?
    }

    /// The log, with what follows a stalled replay's last progress added to its `ending`, as
    /// `silent_graph_launches` and `silent_copies`. Neither prints a line.
    pub fn explain_silence(&self, log: &Log) -> Log {
        let mut log = log.clone();
        if let Some(Ending::Stalled { progress: Some(seq), .. }) = log.ending
            && let Some(ending) = log.facts.iter_mut().rfind(|fact| fact.kind == Ending::FACT)
            && let Some((graph_launches, copies)) = self.ask(&format!("after/{seq}"), |lookup| {
                lookup.after(seq).map(|next| (next.graph_launches, next.copies))
            })
        {
            ending.fields.insert("silent_graph_launches".into(), graph_launches.to_string());
            ending.fields.insert("silent_copies".into(), copies.to_string());
        }
        log
    }
}
