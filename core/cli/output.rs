//! Delivers a report: to stdout, to a file, and to a person at a terminal.

use std::path::{Path, PathBuf};

use hrr_pipe_batch::Folder;
use hrr_pipe_runner::Session;
use hrr_pipe_runner::files::{Destination, Protected};
use hrr_pipe_runner::report::{self, Reportable};

use crate::console;
use crate::exit::{Error, Status};

/// The flags that say how to deliver the report.
#[derive(clap::Args)]
pub struct OutputFlags {
    /// markdown, json, html, junit, brief, text, or ansi for coloured text [default: markdown, or ansi on a terminal]
    #[arg(long, value_name = "FORMAT")]
    pub format: Option<String>,
    /// Write the report to this file too
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[arg(skip)]
    ignore_ending: bool,
}

impl OutputFlags {
    /// AMD's scripts write Markdown to `finding.json` unless told otherwise, and so must our
    /// replacements for them.
    pub fn ignoring_the_file_ending(self) -> Self {
        Self { ignore_ending: true, ..self }
    }
}

/// Where a report goes, and in which format.
pub struct Output {
    /// What `--format` asked for.
    format: Option<String>,
    /// What the file's name implies.
    file_format: Option<String>,
    file: Option<Destination>,
}

impl Output {
    /// Refuses what could not be delivered, before any work is done.
    pub fn check<R: Reportable>(flags: OutputFlags, session: &mut Session) -> Result<Self, Error> {
        let OutputFlags { format, output, ignore_ending } = flags;
        let mut check_format = |name: &str| report::check_format::<R>(session.pipeline(), name);
        format.as_deref().map(&mut check_format).transpose()?;
        let ending =
            output.as_ref().and_then(|path| Some(path.extension()?.to_str()?.to_lowercase()));
        let file_format = ending.filter(|ending| !ignore_ending && check_format(ending).is_ok());
        let mut checked = Self { format, file_format, file: None };
        output.map(|path| checked.save_to(&path, session.protected())).transpose()?;
        Ok(checked)
    }

    /// Has the report written to `path` as well.
    pub fn save_to(&mut self, path: &Path, protected: &Protected) -> Result<(), Error> {
        if Folder::keeps(path) {
            return Err(would_replace("a batch's own file", path));
        }
        self.file = Some(Destination::check(path, protected)?).filter(|file| !file.is_stdout());
        Ok(())
    }

    /// Refuses to write over a log that is to be read.
    pub fn refuse_to_replace_log(&self, log: &Path) -> Result<(), Error> {
        if self.writes_to(log) { Err(would_replace("the log", log)) } else { Ok(()) }
    }

    /// Refuses to write over a batch's summary, unless it would get the same report.
    pub fn refuse_to_replace_summary(&self, summary: &Path, format: &str) -> Result<(), Error> {
        let differs = self.writes_to(summary) && self.formats().0 != format;
        if differs { Err(would_replace("a batch's own file", summary)) } else { Ok(()) }
    }

    fn writes_to(&self, path: &Path) -> bool {
        self.file.as_ref().is_some_and(|file| file.is(path))
    }

    /// The format of the report, and the one for the terminal if a person would rather see that.
    fn formats(&self) -> (&str, Option<&'static str>) {
        let format = self.format.as_deref().or(self.file_format.as_deref()).unwrap_or("markdown");
        let for_a_person = self.format.is_none() || format == "text" || self.file.is_some();
        let text = if console::wants_colour() { "ansi" } else { "text" };
        (format, (console::is_terminal() && for_a_person).then_some(text))
    }

    /// Renders, saves and prints. The result's own errors fail the command once the report is out.
    pub fn deliver<R: Reportable>(
        &self,
        session: &mut Session,
        result: &mut R,
    ) -> Result<(), Error> {
        let (pipeline, (format, on_screen)) = (session.pipeline(), self.formats());
        let report = report::render(pipeline, result, format)?;
        let on_screen = on_screen.filter(|text| report::has_format::<R>(pipeline, text));
        let shown = on_screen.map(|text| report::render(pipeline, result, text)).transpose()?;

        let mut lines = result.errors();
        let saved = self.file.as_ref().map_or(Ok(()), |file| file.write(report.as_bytes()));
        let printed = console::print(shown.as_deref().unwrap_or(&report));
        lines.extend(saved.err().into_iter().flat_map(|error| Error::from(error).lines));
        lines.extend(printed.err().map(|error| {
            format!(
                "cannot write the report to stdout: {error}; send it elsewhere, or use `-o FILE`"
            )
        }));
        hrr_pipe_runner::check_interrupt()?;
        if lines.is_empty() { Ok(()) } else { Err(Error { status: Status::FAILED, lines }) }
    }
}

fn would_replace(what: &str, path: &Path) -> Error {
    Error::failed(format!("the report would replace {what} {}; name another file", path.display()))
}
