//! The content hash that names a blob or a code object.

use std::fmt;

use crate::fields::Fields;

/// The name of a stored file. It is shown as that name's 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hash(u64, u64);

impl Hash {
    /// Zero means that nothing was stored.
    pub(crate) fn at(bytes: &[u8], at: usize) -> Option<Self> {
        Some(Self(bytes.u64_at(at)?, bytes.u64_at(at + 8)?)).filter(|hash| *hash != Self(0, 0))
    }

    /// Reads it back from a file's name.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let digits = u128::from_str_radix(name, 16).ok().filter(|&digits| digits != 0)?;
        Some(Self((digits >> 64) as u64, digits as u64)).filter(|hash| hash.to_string() == name)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0, self.1)
    }
}
