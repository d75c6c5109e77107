//! Renders a finding. A report only shows it, and decides nothing.
//!
//! [`markdown`] and [`json`] keep the layout of AMD's analyser, and add to it. [`terminal`] leads
//! with the verdict, and so does [`html`], which adds pictures, and [`brief`]. Any text in a finding may come from
//! an archive or a log, so each format escapes all of it.

mod batch;
mod brief;
mod format;
mod html;
mod json;
mod junit;
mod markdown;
mod ranks;
mod terminal;
mod wording;

use hrr_pipe_sdk::{Batch, Finding, NoSettings, Report, Result, Stage, register};

use crate::format::{Format, names, render};

const FORMATS: &[Format] = &[
    ("markdown", |finding| Ok(markdown::render(finding))),
    ("json", json::render),
    ("html", |finding| Ok(html::render(finding))),
    ("junit", junit::render),
    ("text", |finding| Ok(terminal::render(finding, false))),
    ("ansi", |finding| Ok(terminal::render(finding, true))),
    ("brief", |finding| Ok(brief::render(finding))),
];

struct Reports;

impl Stage for Reports {
    const NAME: &str = "hrr/report";
    const ABOUT: &str = "Renders the finding for people and for programs";
    type Settings = NoSettings;

    fn new(_: NoSettings) -> Result<Self> {
        Ok(Self)
    }
}

impl Report for Reports {
    fn formats(&self) -> Vec<String> {
        names(FORMATS)
    }

    fn render(&mut self, finding: &Finding, format: &str) -> Result<String> {
        render(FORMATS, finding, format)
    }

    fn batch_formats(&self) -> Vec<String> {
        names(batch::FORMATS)
    }

    fn render_batch(&mut self, batch: &Batch, format: &str) -> Result<String> {
        render(batch::FORMATS, batch, format)
    }
}

register!(Reports as report);
