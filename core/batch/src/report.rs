//! A batch's findings, with their failures in groups.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

use hrr_pipe_host::{Pipeline, RunningStage};
use hrr_pipe_runner::Error;
use hrr_pipe_runner::report::{Rendered, Reportable};
use hrr_pipe_sdk::{Batch, BatchEntry, Finding, Group, GroupStatus, Outcome, Role, Stop, text};

use crate::folder::Folder;
use crate::spool::{Extent, Spool, abridge};

/// What the report stages render of a batch. A plugin gets the whole findings. The built-in stages
/// need less, which lets a batch of any size fit in memory.
#[derive(Debug)]
pub struct BatchReport {
    /// Its entries may be abridged.
    batch: Batch,
    spool: Arc<Spool>,
    extents: Vec<Extent>,
    /// The summaries of the baseline's crashes that were not reproduced.
    unreproduced_before: HashSet<Option<String>>,
}

/// The entries of an earlier batch.
pub struct Baseline(Vec<BatchEntry>);

impl Baseline {
    /// Reads what this pipeline needs of them. It warns if some replays gave no verdict.
    pub fn read(folder: &Folder, pipeline: &mut Pipeline) -> Self {
        let shorten =
            if merge_plugin(pipeline).is_some() { std::convert::identity } else { abridge };
        let entries: Vec<_> = folder.entries().map(shorten).collect();
        // The log of a job that went well has no verdict either.
        let unjudged = folder.jobs().iter().zip(&entries).filter(|(job, entry)| {
            entry.finding.outcome == Outcome::Unknown
                && (job.logs.is_empty() || entry.error.is_some())
        });
        if let count @ 1.. = unjudged.count() {
            tracing::warn!(
                "the baseline has no verdict on {count} of its {} jobs, so a group marked new may be \
                 older",
                entries.len()
            );
        }
        Self(entries)
    }
}

impl BatchReport {
    /// Groups the entries of the folder's jobs, as the spool has kept them.
    pub(crate) fn group(
        pipeline: &mut Pipeline,
        folder: &Folder,
        spool: Spool,
        (entries, extents): (Vec<BatchEntry>, Vec<Extent>),
        baseline: Option<Baseline>,
    ) -> Result<Self, Error> {
        let baseline = baseline.as_ref().map(|Baseline(entries)| &entries[..]);
        let earlier = baseline.into_iter().flatten().map(|entry| &entry.finding);
        let unreproduced = earlier.filter(|it| it.is_not_reproduced()).map(|it| it.summary.clone());
        let mut report = Self {
            batch: Batch::default(),
            spool: Arc::new(spool),
            extents,
            unreproduced_before: unreproduced.collect(),
        };
        let groups = match merge_plugin(pipeline) {
            Some(merge) => (report.whole_entries())
                .and_then(|whole| merge.group(&whole, baseline))
                .or_else(|stop| fail_unless_optional(merge, &stop).map(|()| None))?,
            None => None,
        };
        let batch = &mut report.batch;
        batch.groups = groups.unwrap_or_else(|| Group::by_signature(&entries, baseline));
        Group::annotate(&mut batch.groups, &entries);
        batch.baseline_archives = baseline.map(|baseline| baseline.len() as u64);
        batch.warnings = folder.jobs().iter().filter_map(|job| job.doubt.clone()).collect();
        batch.findings = entries;
        Ok(report)
    }

    /// The verdict on each job, in the order of the jobs.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.batch.findings.iter().map(|entry| &entry.finding)
    }

    /// The failures in new groups, and the new kinds of crash that were not reproduced.
    pub fn new_findings(&self) -> impl Iterator<Item = &Finding> {
        let groups = self.batch.groups.iter().filter(|it| it.status == Some(GroupStatus::New));
        let new: HashSet<_> = groups.flat_map(|group| &group.archives).collect();
        let is_new = move |BatchEntry { archive, finding, .. }: &&BatchEntry| {
            new.contains(archive)
                || (finding.is_not_reproduced()
                    && !self.unreproduced_before.contains(&finding.summary))
        };
        self.batch.findings.iter().filter(is_new).map(|entry| &entry.finding)
    }

    fn whole_entries(&self) -> Result<Vec<BatchEntry>, Stop> {
        self.extents.iter().map(|it| Ok(serde_json::from_str(&self.spool.json(it)?)?)).collect()
    }

    fn with_entries(&self, entries: Vec<BatchEntry>) -> Batch {
        let mut batch = Batch::default();
        batch.baseline_archives = self.batch.baseline_archives;
        batch.groups.clone_from(&self.batch.groups);
        batch.warnings.clone_from(&self.batch.warnings);
        batch.findings = entries;
        batch
    }

    /// Puts the entries, one at a time, into the JSON of a batch whose last key is an empty list.
    fn stream(&self, empty: &str) -> Option<Rendered> {
        let (head, tail) = empty.rsplit_once("[]")?;
        let (head, tail) = (head.to_owned(), tail.to_owned());
        let (spool, extents) = (Arc::clone(&self.spool), self.extents.clone());
        Some(Rendered::Stream(Box::new(move |out: &mut dyn Write| -> io::Result<()> {
            out.write_all(format!("{head}[").as_bytes())?;
            for (position, extent) in extents.iter().enumerate() {
                let entry =
                    format!("{}\n{}", if position == 0 { "" } else { "," }, spool.json(extent)?);
                out.write_all(entry.replace('\n', "\n    ").as_bytes())?;
            }
            out.write_all(format!("\n  ]{tail}").as_bytes())
        })))
    }
}

/// Only a plugin groups in another way than the SDK does.
fn merge_plugin(pipeline: &mut Pipeline) -> Option<&mut RunningStage> {
    pipeline.of_role(Role::Merge).find(|stage| stage.library().is_some())
}

impl Reportable for BatchReport {
    fn formats(stage: &mut RunningStage) -> Result<Vec<String>, Stop> {
        Ok(stage.batch_formats().unwrap_or_default())
    }

    fn unknown_format(format: &str, known: &[String]) -> String {
        let hint = match known.is_empty() {
            true => "no report stage of this pipeline renders a batch, so add one that does".into(),
            false => text::suggest(format, known.iter().map(String::as_str)),
        };
        format!("a batch has no format `{format}`; {hint}")
    }

    fn render_by(&self, stage: &mut RunningStage, format: &str) -> Result<Option<Rendered>, Stop> {
        let text = if stage.library().is_some() {
            stage.render_batch(&self.with_entries(self.whole_entries()?), format)?
        } else if format == "json" {
            let empty = stage.render_batch(&self.with_entries(Vec::new()), format)?;
            return Ok(empty.and_then(|empty| self.stream(&empty)));
        } else {
            stage.render_batch(&self.batch, format)?
        };
        Ok(text.map(Rendered::Text))
    }

    fn stage_failed(&mut self, stage: &RunningStage, stop: &Stop) -> Result<(), Error> {
        fail_unless_optional(stage, stop)
    }

    fn fallback(&self, format: &str) -> Result<String, Error> {
        Err(Error::Failed(format!("no report stage rendered the batch as `{format}`; try another")))
    }

    fn errors(&self) -> Vec<String> {
        let line = |BatchEntry { archive, error, .. }: &BatchEntry| {
            let error = error.as_ref()?;
            Some(if error.contains(archive) {
                error.clone()
            } else {
                format!("{archive}: {error}")
            })
        };
        self.batch.findings.iter().filter_map(line).collect()
    }
}

/// The failure of an optional stage is only a warning.
fn fail_unless_optional(stage: &RunningStage, stop: &Stop) -> Result<(), Error> {
    let message = format!("{} failed: {stop}", stage.title());
    if !stage.optional {
        return Err(Error::Failed(message));
    }
    tracing::warn!("the optional {message}");
    Ok(())
}
