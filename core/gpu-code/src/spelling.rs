//! Tells whether two spellings are of one kernel.
//!
//! HRR prints mangled names, and the runtime prints them demangled by LLVM or by GNU. The spellings
//! differ in literals, lambdas and spacing, so a kernel is reduced to its function's name and a
//! digest of the words and numbers among its template arguments.

use std::collections::BTreeSet;

use foldhash::HashMap;
use memchr::memmem;

use crate::{demangle, shortened};

const READABLE_LIMIT: usize = 80;
/// Words that one demangler prints where another prints something else or nothing.
const DIALECT: &str = "anonymous namespace lambda unnamed type operator const void std auto \
    decltype nullptr nullptr_t half _Float16 __bf16 bfloat16_t vector __vector abi cxx11 parm fp";

/// How many answers a [`LoggedName`] keeps.
const KNOWN: usize = 4096;

/// A kernel's name as a log spells it, to be found among recorded symbols.
#[derive(Debug)]
pub struct LoggedName {
    logged: String,
    function: String,
    /// `None` if the name was cut short, so that only its function is known.
    instance: Option<String>,
    /// Demangling is slow, and symbols repeat.
    known: HashMap<Box<[u8]>, bool>,
}

impl LoggedName {
    /// A name that was cut short ends in `...`.
    pub fn new(logged: &str) -> Self {
        let instance = (!logged.ends_with("...")).then(|| instance_of(logged));
        let (logged, function) = (logged.to_owned(), function_of(logged));
        Self { logged, function, instance, known: HashMap::default() }
    }

    /// Whether it can be a spelling of this symbol.
    pub fn matches(&mut self, symbol: &[u8]) -> bool {
        let unqualified = self.function.rsplit("::").next().unwrap_or_default();
        if symbol == self.logged.as_bytes() {
            return true;
        } else if let Some(&known) = self.known.get(symbol) {
            return known;
        } else if self.known.len() == KNOWN {
            self.known.clear();
        }
        let name = String::from_utf8_lossy(symbol);
        let is_alike = || match &self.instance {
            Some(instance) => *instance == instance_of(&name),
            None => self.function == function_of(&name),
        };
        let fits = shortened(&name) == self.logged
            || (memmem::find(symbol, unqualified.as_bytes()).is_some() && is_alike());
        self.known.insert(symbol.into(), fits);
        fits
    }
}

/// The kernel's qualified name, without template arguments and parameters.
pub fn function_of(kernel: &str) -> String {
    split(kernel).0
}

/// A name for a kernel that is the same in each spelling: its function, and for a template
/// instance a digest of the arguments. Signatures are made of it, so it must never change.
pub fn instance_of(kernel: &str) -> String {
    let (function, arguments) = split(kernel);
    let readable: String = function.chars().take(READABLE_LIMIT).collect();
    if arguments.is_empty() && readable == function {
        return function;
    }
    // FNV-1a, since the standard hasher may change between releases.
    let bytes = function.bytes().chain(canonical_arguments(&arguments).into_bytes());
    let digest = bytes
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{readable}#{digest:08x}")
}

/// The function's name, and the text of its template arguments.
fn split(kernel: &str) -> (String, String) {
    let kernel =
        kernel.trim_end_matches(" [clone .kd]").trim_end_matches(" (.kd)").trim_end_matches(".kd");
    let readable = match demangle(kernel) {
        Some(readable) => readable,
        None if kernel.starts_with("_Z") => return (leading_names(kernel), kernel.to_owned()),
        None => kernel.to_owned(),
    };
    let (mut function, mut arguments, mut depth) = (String::new(), String::new(), 0_u32);
    for character in readable.replace("(anonymous namespace)::", "").chars() {
        match (character, depth) {
            ('(', 0) => break,
            // What came before is the return type.
            (' ', 0) => (function, arguments) = Default::default(),
            ('<', _) => depth += 1,
            ('>', _) => depth = depth.saturating_sub(1),
            (_, 0) => function.push(character),
            _ => {}
        }
        if depth > 0 {
            arguments.push(character);
        }
    }
    (function, arguments)
}

/// The qualified name with which a mangled name starts, for one that is cut short or malformed.
fn leading_names(mangled: &str) -> String {
    let mut names = Vec::new();
    let mut rest = mangled.trim_start_matches(['_', 'Z', 'N', 'L']);
    while let Some(digits) = rest.find(|c: char| !c.is_ascii_digit())
        && let Some((length, after)) = rest.split_at_checked(digits)
        && let Some((name, after)) = length.parse().ok().and_then(|n| after.split_at_checked(n))
    {
        names.extend((!name.starts_with("_GLOBAL__N")).then_some(name));
        rest = after;
    }
    if names.is_empty() { mangled.to_owned() } else { names.join("::") }
}

/// The distinct words, sorted, and the distinct numbers in their order. Repeats are left out
/// because demanglers disagree on what some back-references stand for.
fn canonical_arguments(arguments: &str) -> String {
    let (mut words, mut numbers) = (BTreeSet::new(), Vec::new());
    let text = without_casts(arguments).replace("auto:", "#");
    for token in text.split(|c: char| !c.is_alphanumeric() && !"_#$-".contains(c)) {
        let token = token.split(['#', '$']).next().unwrap_or_default();
        let number = match token {
            "true" => Some(1),
            "false" => Some(0),
            _ => token.trim_end_matches(['u', 'l']).parse::<i128>().ok(),
        };
        let stem = token.trim_end_matches(|c: char| c.is_ascii_digit());
        match number {
            Some(number) if !numbers.contains(&number) => numbers.push(number),
            None if !DIALECT.split(' ').any(|word| word == token || word == stem) => {
                _ = words.insert(token)
            }
            _ => {}
        }
    }
    words.remove("");
    let words: Vec<_> = words.iter().map(|word| format!("\"{word}\"")).collect();
    let numbers: Vec<_> = numbers.iter().map(i128::to_string).collect();
    format!("{{{}}}[{}]", words.join(", "), numbers.join(", "))
}

/// `(unsigned int)512` becomes `512`.
fn without_casts(text: &str) -> String {
    let mut kept = String::new();
    let mut opened = Vec::new();
    let mut rest = text.chars();
    while let Some(character) = rest.next() {
        if character == '(' {
            opened.push(kept.len());
        }
        kept.push(character);
        if character == ')'
            && let Some(start) = opened.pop()
            && rest.as_str().starts_with(|next: char| next.is_ascii_digit() || next == '-')
        {
            kept.truncate(start);
        }
    }
    kept
}
