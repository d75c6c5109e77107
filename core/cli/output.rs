//! Delivers a report: to stdout, to files, and to a person at a terminal.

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
    /// Write the report to this file too, in the format of its ending (.xml is JUnit). Repeatable
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,
    #[arg(skip)]
    ignore_ending: bool,
}

impl OutputFlags {
    /// AMD's scripts write Markdown to `finding.json` unless told otherwise, and take only the last
    /// `-o`. So must our replacements for them.
    pub fn like_the_scripts(mut self) -> Self {
        Self { ignore_ending: true, output: Vec::from_iter(self.output.pop()), ..self }
    }
}

const DEFAULT_FORMAT: &str = "markdown";
/// The endings that are not the name of their format.
const ENDINGS: [(&str, &str); 3] = [("md", "markdown"), ("xml", "junit"), ("htm", "html")];

/// Where a report goes, and in which formats.
pub struct Output {
    /// What `--format` asked for.
    asked: Option<String>,
    /// That of stdout.
    format: String,
    files: Vec<(Destination, String)>,
}

impl Output {
    /// Refuses what could not be delivered, before any work is done.
    pub fn check<R: Reportable>(flags: OutputFlags, session: &mut Session) -> Result<Self, Error> {
        let OutputFlags { format: asked, output, ignore_ending } = flags;
        let mut check_format = |name: &str| report::check_format::<R>(session.pipeline(), name);
        asked.as_deref().map(&mut check_format).transpose()?;
        let of_ending = |path: &PathBuf| {
            let ending = path.extension().filter(|_| !ignore_ending)?.to_str()?.to_lowercase();
            let meant =
                ENDINGS.iter().find(|(known, _)| *known == ending).map(|it| it.1.to_owned());
            [ending].into_iter().chain(meant).find(|name| check_format(name).is_ok())
        };
        let mut implied: Vec<_> = output.iter().map(of_ending).collect();
        // A single file gets the very report that stdout does.
        let of_the_only_file = if let [only] = &mut implied[..] { only.take() } else { None };
        let format = asked.clone().or(of_the_only_file).unwrap_or(DEFAULT_FORMAT.to_owned());

        let mut checked = Self { asked, format, files: Vec::new() };
        for (path, format) in output.iter().zip(implied) {
            checked.add_file(path, format, session.protected())?;
        }
        checked.refuse_to_replace("the pipeline's file", session.pipeline().source_files())?;
        Ok(checked)
    }

    /// Has the report written to `path` as well, by default as it is to stdout.
    pub fn add_file(
        &mut self,
        path: &Path,
        format: Option<String>,
        protected: &Protected,
    ) -> Result<(), Error> {
        if Folder::keeps(path) {
            return Err(would_replace("a batch's own file", path));
        }
        let file = Some(Destination::check(path, protected)?).filter(|file| !file.is_stdout());
        self.files.extend(file.map(|file| (file, format.unwrap_or(self.format.clone()))));
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(file, _)| file.path())
    }

    /// Refuses to write over a file that is to be read.
    pub fn refuse_to_replace<'a>(
        &self,
        what: &str,
        inputs: impl Iterator<Item = &'a Path>,
    ) -> Result<(), Error> {
        let existing: Vec<_> =
            self.files.iter().filter(|(file, _)| file.path().is_file()).collect();
        let mut replaced = inputs.filter(|input| existing.iter().any(|(file, _)| file.is(input)));
        replaced.next().map_or(Ok(()), |input| Err(would_replace(what, input)))
    }

    /// Refuses to write over a batch's summary, unless it would get the same report.
    pub fn refuse_to_replace_summary(&self, summary: &Path, format: &str) -> Result<(), Error> {
        let differs = self.files.iter().any(|(file, its)| file.is(summary) && its != format);
        if differs { Err(would_replace("a batch's own file", summary)) } else { Ok(()) }
    }

    /// The format for the terminal, if a person would rather see that.
    fn on_screen(&self) -> Option<&'static str> {
        let for_a_person =
            self.asked.as_ref().is_none_or(|it| it == "text") || !self.files.is_empty();
        let text = if console::wants_colour() { "ansi" } else { "text" };
        (console::is_terminal() && for_a_person).then_some(text)
    }

    /// Renders, saves and prints. The result's own errors fail the command once the report is out.
    pub fn deliver<R: Reportable>(
        &self,
        session: &mut Session,
        result: &mut R,
    ) -> Result<(), Error> {
        let (pipeline, mut unwritten) = (session.pipeline(), Vec::new());
        let report = report::render(pipeline, result, &self.format)?;
        for (file, format) in &self.files {
            let other = (*format != self.format).then(|| report::render(pipeline, result, format));
            let other = other.transpose()?;
            let saved = file.write(|out| other.as_ref().unwrap_or(&report).write_to(out));
            unwritten.extend(saved.err().into_iter().flat_map(|error| Error::from(error).lines));
        }
        let on_screen = self.on_screen().filter(|text| report::has_format::<R>(pipeline, text));
        let shown = on_screen.map(|text| report::render(pipeline, result, text)).transpose()?;
        let printed = console::print_with(|out| shown.unwrap_or(report).write_to(out));
        unwritten.extend(printed.err().map(|error| {
            format!(
                "cannot write the report to stdout: {error}; send it elsewhere, or use `-o FILE`"
            )
        }));
        hrr_pipe_runner::check_interrupt()?;
        let lines = [result.errors(), unwritten].concat();
        if lines.is_empty() { Ok(()) } else { Err(Error { status: Status::FAILED, lines }) }
    }
}

pub fn would_replace(what: &str, path: &Path) -> Error {
    Error::failed(format!("the report would replace {what} {}; name another file", path.display()))
}
