//! A table of formats, each with its renderer.

use hrr_pipe_sdk::{Finding, Result, Stop};

/// A format's name, and how to render it.
pub type Format<T = Finding> = (&'static str, fn(&T) -> Result<String>);

pub fn names<T>(formats: &[Format<T>]) -> Vec<String> {
    formats.iter().map(|(name, _)| (*name).to_owned()).collect()
}

pub fn render<T>(formats: &[Format<T>], subject: &T, format: &str) -> Result<String> {
    let known = formats.iter().find(|(name, _)| *name == format);
    let (_, render) = known.ok_or_else(|| Stop::fail(format!("there is no format `{format}`")))?;
    render(subject)
}
