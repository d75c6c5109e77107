//! `hrr/parse`: turns the bytes of a log into facts, as TOML grammars say.
//!
//! ```text
//! chunks -> plain -> blank -> blocks -> scan -> facts
//! ```
//!
//! `plain` removes colour and unifies line ends, `blank` hides quoted text that spans lines, and
//! `blocks` regroups the stream into whole lines. `scan` finds the rules' literals with the `sieve`
//! and hands only the lines that hold one to `line`, where each `pattern` runs. Lines that come by the
//! million, such as traces, are set aside unread by `deferred`, and only the last few are ever
//! matched, or the latest of each `distinct` one.
//! `fitting` adapts the search to a long log, and `neighbours` keeps the lines around each
//! fact. `labels` says whose each line is, `census` finds the processes that print nothing of
//! interest, `turns` lets each be heard, and `traces` follows the runtime's own trace. No fact depends on where a chunk ends.

mod blank;
mod blocks;
mod census;
mod deferred;
mod distinct;
mod fitting;
mod grammar;
mod json;
mod labels;
mod line;
mod literals;
mod neighbours;
mod pattern;
mod plain;
mod scan;
mod sieve;
mod traces;
mod turns;
mod vocabulary;

use hrr_pipe_sdk::document::Document;
use hrr_pipe_sdk::{Fact, LogStart, Parse, Result, SettingPath, Stage, Vocabulary, register};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blank::Blanker;
use crate::blocks::Blocks;
use crate::grammar::Grammar;
use crate::plain::Plain;
use crate::scan::Scan;

/// The most that is worked on at once, whatever the size of a chunk.
const BITE: usize = 256 << 10;

/// The settings of `hrr/parse`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Grammar files of your own. Their rules are tried before the built-in ones.
    pub grammars: Vec<SettingPath>,
    /// The text of one more grammar file, for a pipeline that must be a single file.
    pub inline: Option<String>,
    /// Whether to use the built-in grammars for HRR, ROCm and the amdgpu driver.
    pub built_in: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { grammars: Vec::new(), inline: None, built_in: true }
    }
}

/// The stage `hrr/parse`.
pub struct Parser {
    grammar: Grammar,
    /// The name of the log in hand.
    source: String,
    plain: Plain,
    blanker: Blanker,
    blocks: Blocks,
    scan: Scan,
}

impl Stage for Parser {
    const NAME: &str = "hrr/parse";
    const ABOUT: &str = "Reads facts from logs, as TOML grammars say";
    type Settings = Settings;

    fn new(settings: Settings) -> Result<Self> {
        let grammar = Grammar::load(
            Document::all(&settings.grammars, settings.inline.as_deref()),
            settings.built_in,
        )?;
        Ok(Self {
            source: String::new(),
            plain: Plain::default(),
            blanker: Blanker::default(),
            blocks: Blocks::default(),
            scan: Scan::new(&grammar),
            grammar,
        })
    }

    fn validate(&self) -> Result<()> {
        self.grammar.compile_all()
    }
}

impl Parse for Parser {
    fn begin(&mut self, log: &LogStart) -> Result<()> {
        self.source.clone_from(&log.source);
        self.plain = Plain::default();
        self.blanker = Blanker::new(&log.quoted)?;
        self.blocks = Blocks::default();
        self.scan = Scan::new(&self.grammar);
        Ok(())
    }

    fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        let Self { grammar, plain, blanker, blocks, scan, .. } = self;
        for bite in chunk.chunks(BITE) {
            let text = blanker.pass(plain.pass(bite));
            blocks.push(text, grammar.triggers(), |block| scan.block(grammar, block));
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<Fact>> {
        let Self { grammar, source, blanker, blocks, scan, .. } = self;
        for text in [blanker.flush(), b"\n"] {
            blocks.push(text, grammar.triggers(), |block| scan.block(grammar, block));
        }
        Ok(std::mem::replace(scan, Scan::new(grammar)).facts(grammar, source))
    }

    fn vocabulary(&self) -> Option<Vocabulary> {
        Some(vocabulary::of(&self.grammar))
    }
}

register!(Parser as parse);
