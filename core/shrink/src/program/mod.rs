//! The standalone program: a cut capture as C++ that needs only HIP.
//!
//! [`calls`] turns each record into a statement, with the [`arguments`] of launches and the
//! [`buffers`] that they point into. [`loops`] folds what repeats. Whatever comes from the archive
//! reaches the source only through [`text`].

mod arguments;
mod buffers;
mod calls;
mod loops;
mod source;
mod text;

use hrr_pipe_archive::{Error, Numbering, Written};

use self::calls::Translator;
pub(crate) use self::source::{Blame, FILES, Source};

pub(crate) const BUILD: &str = "hipcc -std=c++17 repro.cpp -o repro && ./repro";

const PRELUDE: &str = include_str!("cpp/prelude.cpp");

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
