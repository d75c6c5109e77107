//! Makes a stream plain: every line ends in LF, and there are no colour or cursor codes.
//!
//! NUL is dropped too, which makes ASCII text in UTF-16 readable without knowing its encoding.

use memchr::{memchr, memchr3};

const ESCAPE: u8 = 0x1b;
/// The two bytes of a no-break space, which a log copied from a web page has for its spaces.
const NO_BREAK_LEAD: u8 = 0xc2;
const NO_BREAK_TAIL: u8 = 0xa0;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    AfterReturn,
    AfterLead,
    AfterEscape,
    InCode,
}

#[derive(Default)]
pub(crate) struct Plain {
    state: State,
    text: Vec<u8>,
}

impl Plain {
    /// The plain form of the next bytes. Most chunks are plain already, and are not copied.
    pub fn pass<'a>(&'a mut self, chunk: &'a [u8]) -> &'a [u8] {
        if memchr(0, chunk).is_none() {
            return self.pass_without_nul(chunk);
        }
        // NUL goes first, since in UTF-16 it stands inside each CRLF and each colour code.
        let narrow: Vec<u8> = chunk.iter().copied().filter(|&byte| byte != 0).collect();
        self.rewrite(&narrow)
    }

    fn pass_without_nul<'a>(&'a mut self, chunk: &'a [u8]) -> &'a [u8] {
        if self.state == State::Text && memchr3(b'\r', ESCAPE, NO_BREAK_LEAD, chunk).is_none() {
            return chunk;
        }
        self.rewrite(chunk)
    }

    fn rewrite(&mut self, chunk: &[u8]) -> &[u8] {
        self.text.clear();
        let mut rest = chunk;
        while let [byte, after @ ..] = rest {
            (self.state, rest) = match (self.state, *byte) {
                (State::Text, b'\r') => {
                    self.text.push(b'\n');
                    (State::AfterReturn, after)
                }
                (State::Text, ESCAPE) => {
                    after.strip_prefix(b"[").map_or((State::AfterEscape, after), past_code)
                }
                (State::Text, NO_BREAK_LEAD) => (State::AfterLead, after),
                (State::AfterLead, NO_BREAK_TAIL) => {
                    self.text.push(b' ');
                    (State::Text, after)
                }
                (State::AfterLead, _) => {
                    self.text.push(NO_BREAK_LEAD);
                    (State::Text, rest)
                }
                (State::Text, _) => {
                    let length = memchr3(b'\r', ESCAPE, NO_BREAK_LEAD, rest).unwrap_or(rest.len());
                    let (text, after) = rest.split_at(length);
                    self.text.extend_from_slice(text);
                    (State::Text, after)
                }
                (State::AfterReturn, b'\n') => (State::Text, after),
                (State::AfterEscape, b'[') => (State::InCode, after),
                (State::InCode, _) => past_code(rest),
                _ => (State::Text, rest),
            };
        }
        &self.text
    }
}

/// Skips what is left of a code.
#[inline]
fn past_code(mut rest: &[u8]) -> (State, &[u8]) {
    while let [b'0'..=b';' | b'?', after @ ..] = rest {
        rest = after;
    }
    match rest {
        [] => (State::InCode, rest),
        // Only a letter ends a code, so a name cannot make one eat its closing quote.
        [b'A'..=b'Z' | b'a'..=b'z', after @ ..] => (State::Text, after),
        _ => (State::Text, rest),
    }
}

/// For a pattern or a literal that was pasted from a web page, as a log may be.
pub(crate) fn with_plain_spaces(text: &str) -> String {
    text.replace('\u{a0}', " ")
}

/// The plain form of a whole text.
pub(crate) fn plain(text: &[u8]) -> Vec<u8> {
    Plain::default().pass(text).to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unmarked_utf16_is_plain_text_wherever_it_is_cut() {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            let wide = "a\r\n\x1b[31mb\r\n".encode_utf16().flat_map(unit);
            let log: Vec<u8> = b"narrow\n".iter().copied().chain(wide).collect();
            for size in 1..=log.len() {
                let mut plain = Plain::default();
                let text: Vec<_> =
                    log.chunks(size).flat_map(|it| plain.pass(it).to_vec()).collect();
                assert_eq!(text, b"narrow\na\nb\n", "chunks of {size}");
            }
        }
    }
}
