//! A rule's regular expression, compiled no further than its use repays.
//!
//! Most patterns are never tried, and most of the rest on a line or two. For those, building the
//! fast engines would cost more than all their searches.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use hrr_pipe_sdk::document::Spanned;
use regex_automata::Input;
use regex_automata::meta::{Config, Regex};
use regex_automata::util::syntax;
use serde::{Deserialize, Deserializer};

use crate::plain::with_plain_spaces;

/// A pattern gets the fast engines once it has been asked to search this many bytes.
const BUSY: usize = 8 << 10;

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a text or a list of texts")]
pub(crate) enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Texts {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Pattern {
    pub text: String,
    /// Where it is in a TOML file.
    pub span: Range<usize>,
    searched: Cell<usize>,
    simple: OnceCell<Result<Regex, String>>,
    fast: OnceCell<Option<Regex>>,
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // The built-in grammars come as MessagePack, which has no spans.
        let text = match source.is_human_readable() {
            true => Spanned::deserialize(source)?,
            false => Spanned::new(0..0, String::deserialize(source)?),
        };
        let (searched, simple, fast) = Default::default();
        Ok(Self {
            span: text.span(),
            text: with_plain_spaces(text.get_ref()),
            searched,
            simple,
            fast,
        })
    }
}

impl Pattern {
    /// Why it is no regular expression.
    pub fn flaw(&self) -> Option<&str> {
        self.simple().as_ref().err().map(String::as_str)
    }

    /// The regular expression with which to search this line. Every engine finds the same.
    pub fn regex_for(&self, line: &[u8]) -> Option<&Regex> {
        self.searched.set(self.searched.get().saturating_add(line.len() + 1));
        let fast = || self.fast.get_or_init(|| self.compile(Config::new()).ok()).as_ref();
        (self.searched.get() > BUSY).then(fast).flatten().or_else(|| self.simple().as_ref().ok())
    }

    /// The named groups of the first match from `start` on. `None` if there is no match.
    pub fn groups(&self, line: &[u8], start: usize) -> Option<Vec<(&str, Range<usize>)>> {
        let regex = self.regex_for(line)?;
        let mut found = regex.create_captures();
        regex.captures(Input::new(line).range(start..), &mut found);
        let names = regex.group_info().all_names().filter_map(|(_, _, name)| name);
        let named = names.filter_map(|name| Some((name, found.get_group_by_name(name)?.range())));
        found.is_match().then(|| named.collect())
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        let groups = self.simple().iter().flat_map(|regex| regex.group_info().all_names());
        groups.filter_map(|(_, _, name)| name)
    }

    fn simple(&self) -> &Result<Regex, String> {
        let config = || Config::new().auto_prefilter(false).hybrid(false).dfa(false).onepass(false);
        self.simple.get_or_init(|| self.compile(config()))
    }

    fn compile(&self, config: Config) -> Result<Regex, String> {
        let bytes = syntax::Config::new().unicode(false).utf8(false);
        let built =
            Regex::builder().configure(config.utf8_empty(false)).syntax(bytes).build(&self.text);
        built.map_err(|error| match (error.syntax_error(), error.size_limit()) {
            (Some(error), _) => {
                let drawing = error.to_string();
                drawing.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
            }
            (_, Some(limit)) => format!("it compiles to more than {limit} bytes"),
            _ => error.to_string(),
        })
    }
}
