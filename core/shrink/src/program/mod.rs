//! The standalone program: a cut capture as C++ that needs only HIP.
//!
//! [`calls`] turns each record into a statement, with the [`arguments`] of launches and the
//! [`buffers`] that they point into. [`loops`] folds what repeats. Whatever comes from the archive
//! reaches the source only through [`text`].

mod arguments;
mod buffers;
mod calls;
mod loops;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hrr_pipe_archive::{Error, Numbering, Written};

use self::calls::Translator;
use crate::Failure;

pub(crate) const BUILD: &str = "hipcc -std=c++17 repro.cpp -o repro && ./repro";

const PRELUDE: &str = include_str!("cpp/prelude.cpp");

/// A part of the program that is there only if `main` uses it. One may need those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Helper {
    File,
    Launch,
    Struct,
    Compare,
}

impl Helper {
    fn source(self) -> &'static str {
        match self {
            Self::File => include_str!("cpp/file.cpp"),
            Self::Launch => include_str!("cpp/launch.cpp"),
            Self::Struct => include_str!("cpp/struct.cpp"),
            Self::Compare => include_str!("cpp/compare.cpp"),
        }
    }
}

/// What fails, and the event of its launch if that is known.
#[derive(Clone, Copy)]
pub(crate) struct Blame<'a> {
    pub failure: &'a Failure,
    pub launch: Option<u64>,
}

/// A program.
#[derive(Default)]
pub(crate) struct Source {
    pub text: String,
    /// The files that it reads, by name, each with its place in the capture.
    pub files: BTreeMap<String, PathBuf>,
    pub not_expressed: BTreeSet<String>,
    helpers: BTreeSet<Helper>,
}

pub(crate) fn write(
    capture: &Written,
    numbering: &Numbering,
    blame: Blame<'_>,
    waits_after_launch: bool,
) -> Result<Source, Error> {
    let mut translator = Translator::new(capture, blame, waits_after_launch);
    let mut events = capture.process.events()?;
    while let Some(record) = events.next_record()? {
        translator.take(record, numbering.api(record.id));
    }
    let (mut source, kernels, statements) = translator.finish();

    let mut head = vec![
        format!("Made by hrr-pipe shrink, from a capture that showed {}.", blame.failure),
        format!("In this folder: {BUILD}"),
    ];
    head.extend(source.not_expressed.iter().map(|what| format!("Not expressed: {what}")));
    let head: String = head.iter().map(|line| text::comment(line) + "\n").collect();
    let helpers: String = source.helpers.iter().flat_map(|it| ["\n", it.source()]).collect();
    let end = "CHECK(hipDeviceSynchronize());\nstd::puts(\"Nothing failed.\");".to_owned();
    let body = [kernels, loops::fold(loops::fold(statements)), vec![end]];
    let body = body.iter().filter(|part| !part.is_empty()).map(|part| text::indent(part));
    let body = Vec::from_iter(body).join("\n");
    source.text = format!("{head}\n{PRELUDE}{helpers}\nint main() {{\n{body}}}\n");
    Ok(source)
}
