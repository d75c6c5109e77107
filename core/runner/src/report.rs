//! Has a finding, or a batch, rendered by the report stages.

use std::io::{self, Write};

use hrr_pipe_host::{Pipeline, RunningStage};
use hrr_pipe_sdk::{Problem, Role, Stop, text};

use crate::error::Error;
use crate::run::Completed;
use crate::troubles::Troubles;

/// A report, ready to be written.
pub enum Rendered {
    /// All of it.
    Text(String),
    /// What writes one that is too long to hold in memory.
    Stream(Box<Writer>),
}

type Writer = dyn Fn(&mut dyn Write) -> io::Result<()>;

impl Rendered {
    /// Writes all of it.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Text(text) => out.write_all(text.as_bytes()),
            Self::Stream(write) => write(out),
        }
    }
}

/// A result that report stages render.
pub trait Reportable {
    /// The formats in which `stage` renders results of this kind.
    fn formats(stage: &mut RunningStage) -> Result<Vec<String>, Stop>;

    /// The message for a format that is not among the `known` ones.
    fn unknown_format(format: &str, known: &[String]) -> String;

    /// The report of one stage. None if it has no such method.
    fn render_by(&self, stage: &mut RunningStage, format: &str) -> Result<Option<Rendered>, Stop>;

    /// Takes note of a stage that failed. Unless this is an error, the next stage is tried.
    fn stage_failed(&mut self, stage: &RunningStage, stop: &Stop) -> Result<(), Error>;

    /// The report when no stage has given one.
    fn fallback(&self, format: &str) -> Result<String, Error>;

    /// What makes the command fail once the report is out, a line each.
    fn errors(&self) -> Vec<String>;
}

/// Refuses a format that no report stage has, before any work is done.
pub fn check_format<R: Reportable>(pipeline: &mut Pipeline, format: &str) -> Result<(), Error> {
    let known: Result<Vec<_>, _> = pipeline.of_role(Role::Report).map(R::formats).collect();
    // The format may be that of a stage that fails, and its failure belongs in the result.
    let Ok(known) = known.map(|lists| lists.concat()) else { return Ok(()) };
    if known.iter().any(|name| name == format) {
        return Ok(());
    }
    Err(vec![Problem::at("--format", R::unknown_format(format, &known))].into())
}

/// Whether some report stage has this format.
pub fn has_format<R: Reportable>(pipeline: &mut Pipeline, format: &str) -> bool {
    pipeline.of_role(Role::Report).any(|stage| offers::<R>(stage, format).unwrap_or(false))
}

/// The report, from the last stage that has the format and does not fail.
pub fn render<R: Reportable>(
    pipeline: &mut Pipeline,
    result: &mut R,
    format: &str,
) -> Result<Rendered, Error> {
    for stage in pipeline.of_role(Role::Report).rev() {
        let rendered = offers::<R>(stage, format)
            .and_then(|offered| if offered { result.render_by(stage, format) } else { Ok(None) });
        match rendered {
            Ok(Some(report)) => return Ok(report),
            Ok(None) => {}
            Err(stop) => result.stage_failed(stage, &stop)?,
        }
    }
    result.fallback(format).map(Rendered::Text)
}

fn offers<R: Reportable>(stage: &mut RunningStage, format: &str) -> Result<bool, Stop> {
    Ok(R::formats(stage)?.iter().any(|name| name == format))
}

/// A finding is never lost: a stage's failure is a note, and the last resort is plain JSON.
impl Reportable for Completed {
    fn formats(stage: &mut RunningStage) -> Result<Vec<String>, Stop> {
        stage.formats()
    }

    fn unknown_format(format: &str, known: &[String]) -> String {
        let hint = text::suggest(format, known.iter().map(String::as_str));
        format!("there is no format `{format}`; {hint}")
    }

    fn render_by(&self, stage: &mut RunningStage, format: &str) -> Result<Option<Rendered>, Stop> {
        stage.render(&self.finding, format).map(|text| Some(Rendered::Text(text)))
    }

    fn stage_failed(&mut self, stage: &RunningStage, stop: &Stop) -> Result<(), Error> {
        let mut troubles = Troubles::default();
        troubles.stage_failed(stage, stop);
        troubles.notes.into_iter().for_each(|note| self.finding.note(note));
        self.failures.extend(troubles.failures);
        Ok(())
    }

    fn fallback(&self, _: &str) -> Result<String, Error> {
        Ok(serde_json::to_string_pretty(&self.finding).unwrap_or_default() + "\n")
    }

    fn errors(&self) -> Vec<String> {
        self.failures.clone()
    }
}
