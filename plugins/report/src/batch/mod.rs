//! The reports of a batch. Those for people all show one [`overview`].

mod html;
mod markdown;
mod names;
mod overview;
mod terminal;
#[cfg(test)]
mod tests;

use hrr_pipe_sdk::Batch;

use crate::format::Format;
use crate::{json, junit};

pub const FORMATS: &[Format<Batch>] = &[
    ("markdown", |batch| Ok(markdown::render(batch))),
    ("json", json::render),
    ("text", |batch| Ok(terminal::render(batch, false))),
    ("ansi", |batch| Ok(terminal::render(batch, true))),
    ("junit", junit::render_batch),
    ("html", |batch| Ok(html::render(batch))),
];
