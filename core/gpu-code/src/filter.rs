//! Chooses kernels by a part of their name.

use foldhash::HashMap;

use crate::demangle;

/// Demangling is slow and names repeat, so answers are kept until they take this many bytes.
const MAX_KNOWN_BYTES: usize = 8 << 20;

/// Accepts the kernels whose mangled or readable name holds some text.
#[derive(Debug, Default)]
pub struct KernelFilter {
    text: String,
    known: HashMap<Box<str>, bool>,
    known_bytes: usize,
}

impl KernelFilter {
    /// With no text, it accepts all.
    pub fn holding(text: Option<&str>) -> Self {
        Self { text: text.unwrap_or_default().to_owned(), ..Self::default() }
    }

    /// Whether this mangled name is accepted.
    pub fn accepts(&mut self, symbol: &str) -> bool {
        if symbol.contains(&self.text) {
            return true;
        }
        if let Some(&answer) = self.known.get(symbol) {
            return answer;
        }
        if self.known_bytes > MAX_KNOWN_BYTES {
            (self.known, self.known_bytes) = Default::default();
        }
        let answer = demangle(symbol).is_some_and(|name| name.contains(&self.text));
        self.known_bytes += symbol.len() + size_of::<(Box<str>, bool)>();
        self.known.insert(symbol.into(), answer);
        answer
    }
}
