//! Unaligned little-endian fields, read with bounds checks.

/// Each method gives the field at a byte offset, or `None` if the bytes end before it does.
#[allow(missing_docs, reason = "the names say it")]
pub trait Fields {
    fn array_at<const N: usize>(&self, at: usize) -> Option<[u8; N]>;

    #[inline]
    fn u16_at(&self, at: usize) -> Option<u16> {
        self.array_at(at).map(u16::from_le_bytes)
    }

    #[inline]
    fn u32_at(&self, at: usize) -> Option<u32> {
        self.array_at(at).map(u32::from_le_bytes)
    }

    #[inline]
    fn u64_at(&self, at: usize) -> Option<u64> {
        self.array_at(at).map(u64::from_le_bytes)
    }

    #[inline]
    fn dim3_at(&self, at: usize) -> Option<[u32; 3]> {
        Some([self.u32_at(at)?, self.u32_at(at + 4)?, self.u32_at(at + 8)?])
    }
}

impl Fields for [u8] {
    #[inline]
    fn array_at<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.get(at..)?.first_chunk().copied()
    }
}
