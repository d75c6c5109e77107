//! The spellings of a kernel's name.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// A few hundred bytes of substitutions can spell gigabytes.
const MAX_DEMANGLED: usize = 64 << 10;
const MAX_MANGLED: usize = 16 << 10;
/// Deeper than the library's default, which templated kernels exceed.
const MAX_DEPTH: u32 = 160;

/// The readable form of a C++ symbol. `None` if it is not mangled, or is beyond reason.
pub fn demangle(symbol: &str) -> Option<String> {
    // `.kd` marks a kernel's descriptor, and `.intern.<hash>` a kernel with internal linkage.
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    let symbol = symbol.split_once(".intern.").map_or(symbol, |(name, _)| name);
    // Without the prefix, a kernel named `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") || symbol.len() > MAX_MANGLED {
        return None;
    }
    let parsing = ParseOptions::default().recursion_limit(MAX_DEPTH);
    let parsed = Symbol::new_with_options(symbol, &parsing).ok()?;
    let mut text = Bounded(String::new());
    let printing = DemangleOptions::default().recursion_limit(MAX_DEPTH);
    parsed.structured_demangle(&mut text, &printing).ok()?;
    Some(text.0)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// A name as `hrr-playback` prints it: over 120 bytes, its first 96, `...` and its last 21.
pub fn shortened(name: &str) -> Cow<'_, str> {
    let bytes = name.as_bytes();
    match (bytes.first_chunk::<96>(), bytes.last_chunk::<21>()) {
        (Some(head), Some(tail)) if bytes.len() > 120 => {
            String::from_utf8_lossy(&[head, &b"..."[..], tail].concat()).into_owned().into()
        }
        _ => name.into(),
    }
}
