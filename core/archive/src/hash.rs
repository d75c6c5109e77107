//! The content hash that names a blob or a code object.

use std::fmt;

use crate::fields::Fields;

/// The name of a stored file. It is shown as that name's 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hash(u64, u64);

impl Hash {
    /// Zero means that nothing was stored.
    #[inline]
    pub(crate) fn at(bytes: &[u8], at: usize) -> Option<Self> {
        Some(Self(bytes.u64_at(at)?, bytes.u64_at(at + 8)?)).filter(|hash| *hash != Self(0, 0))
    }

    /// Of so many zero bytes, for which each lane of the hash is a plain power.
    pub fn of_zeros(count: u64) -> Self {
        const BASIS: u64 = 0xcbf2_9ce4_8422_2325;
        const PRIME: u64 = 0x100_0000_01b3;
        let lane = |start: u64, factor: u64| {
            let high = factor.wrapping_pow(1 << 16).wrapping_pow(1 << 16);
            let power = high.wrapping_pow((count >> 32) as u32);
            start.wrapping_mul(power).wrapping_mul(factor.wrapping_pow(count as u32))
        };
        Self(lane(BASIS, PRIME), lane(PRIME, BASIS))
    }

    /// As a record holds it.
    pub(crate) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.1) << 64 | u128::from(self.0)).to_le_bytes()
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
