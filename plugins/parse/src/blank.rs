//! Hides quoted text that spans lines. A pattern can swallow a name on its own line, but the later
//! lines of a name would pass for lines of the log.

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError, MatchKind};

use crate::plain::plain;

/// What comes before a name that a tool echoes. Without it, a name that merely equals some real
/// lines would hide them.
const OPENERS: [u8; 3] = *b"\"' ";

#[derive(Default)]
pub(crate) struct Blanker {
    quoted: Option<AhoCorasick>,
    held: Vec<u8>,
    passed: Vec<u8>,
}

impl Blanker {
    pub fn new(quoted: &[String]) -> Result<Self, BuildError> {
        let texts: Vec<_> =
            quoted.iter().map(|text| plain(text.as_bytes())).filter(|t| !t.is_empty()).collect();
        if texts.is_empty() {
            return Ok(Self::default());
        }
        let echoes =
            texts.iter().flat_map(|text| OPENERS.map(|first| [&[first], &text[..]].concat()));
        let quoted = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(echoes)?;
        Ok(Self { quoted: Some(quoted), ..Self::default() })
    }

    /// The next bytes, less those that may yet turn out to begin a quoted text.
    pub fn pass<'a>(&'a mut self, chunk: &'a [u8]) -> &'a [u8] {
        let Some(quoted) = &self.quoted else { return chunk };
        self.held.extend_from_slice(chunk);
        self.release(self.held.len().saturating_sub(quoted.max_pattern_len()))
    }

    /// What was held back, at the end of the log.
    pub fn flush(&mut self) -> &[u8] {
        self.release(self.held.len())
    }

    fn release(&mut self, settled: usize) -> &[u8] {
        let found = self.quoted.iter().flat_map(|quoted| quoted.find_iter(&self.held));
        let echoes: Vec<_> = found.take_while(|echo| echo.start() < settled).collect();
        for echo in &echoes {
            let text = self.held.get_mut(echo.range()).unwrap_or_default();
            text.iter_mut().skip(1).filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'?');
        }
        let end = echoes.last().map_or(settled, |echo| echo.end().max(settled));
        self.passed.clear();
        self.passed.extend(self.held.drain(..end));
        &self.passed
    }
}
