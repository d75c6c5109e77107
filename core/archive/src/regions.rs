//! The records of a region sidecar, in which a framework's allocator reports its tensor blocks.

use crate::{Fields, Record};

const BATCH: u16 = 0xfffd;

/// One report of an allocator. Sorts by time, and then by its place in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    /// On the host's monotonic clock, or 0 if unknown.
    pub time_ns: u64,
    place: u64,
    /// Its first byte.
    pub base: u64,
    /// In bytes.
    pub size: u64,
    /// The device ordinal.
    pub device: u8,
    /// It is a whole allocation of the allocator's, and not a block within one.
    pub segment: bool,
    /// It ends here.
    pub delete: bool,
}

impl Region {
    /// The reports in one record of a sidecar, as far as its count and its length agree.
    pub fn all_in(batch: Record<'_>) -> impl Iterator<Item = Self> {
        let count = batch.bytes.u32_at(32).filter(|_| batch.id == BATCH).unwrap_or(0);
        let rows = batch.bytes.get(40..).unwrap_or_default().as_chunks::<32>().0;
        rows.iter().take(count as usize).zip(batch.offset..).filter_map(|(row, place)| {
            let [operation @ 0..=1, kind @ 0..=1, device, ..] = *row else { return None };
            let (base, size, time_ns) = (row.u64_at(8)?, row.u64_at(16)?, row.u64_at(24)?);
            let (segment, delete) = (kind == 1, operation == 1);
            Some(Self { time_ns, place, base, size, device, segment, delete })
        })
    }

    /// The same record with only the reports that `keep` accepts. `None` if it is no batch.
    pub(crate) fn filter(batch: Record<'_>, keep: impl Fn(&Self) -> bool) -> Option<Vec<u8>> {
        let (head, rows) = batch.bytes.split_at_checked(40).filter(|_| batch.id == BATCH)?;
        let (mut bytes, rows) = (head.to_vec(), rows.as_chunks::<32>().0);
        let kept = Self::all_in(batch).filter(keep);
        bytes.extend(kept.filter_map(|it| rows.get((it.place - batch.offset) as usize)).flatten());
        let length = bytes.len() as u32;
        bytes[26..30].copy_from_slice(&length.to_le_bytes());
        bytes[32..36].copy_from_slice(&((length - 40) / 32).to_le_bytes());
        Some(bytes)
    }
}
