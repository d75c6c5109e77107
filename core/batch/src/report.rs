//! A batch's findings, with their failures in groups.

use hrr_pipe_host::{Pipeline, RunningStage};
use hrr_pipe_runner::Error;
use hrr_pipe_runner::report::Reportable;
use hrr_pipe_sdk::{Batch, BatchEntry, Group, Role, Stop, text};

/// What the report stages render of a batch.
#[derive(Debug)]
pub struct BatchReport(Batch);

impl BatchReport {
    /// Has the merge stage group the entries. One that cannot group leaves that to the SDK.
    pub(crate) fn group(
        pipeline: &mut Pipeline,
        entries: Vec<BatchEntry>,
        baseline: Option<Vec<BatchEntry>>,
    ) -> Result<Self, Error> {
        let baseline = baseline.as_deref();
        let groups = match pipeline.of_role(Role::Merge).next() {
            Some(merge) => merge
                .group(&entries, baseline)
                .or_else(|stop| fail_unless_optional(merge, &stop).map(|()| None))?,
            None => None,
        };
        let mut batch = Batch::default();
        batch.groups = groups.unwrap_or_else(|| Group::by_signature(&entries, baseline));
        batch.baseline_archives = baseline.map(|baseline| baseline.len() as u64);
        batch.findings = entries;
        Ok(Self(batch))
    }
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

    fn render_by(&self, stage: &mut RunningStage, format: &str) -> Result<Option<String>, Stop> {
        stage.render_batch(&self.0, format)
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
        self.0.findings.iter().filter_map(line).collect()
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
