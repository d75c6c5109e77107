//! Makes a capture of some calls of an outline.

use std::collections::BTreeSet;
use std::hash::Hasher;

use hrr_pipe_archive::{Event, Region, Writer, Written};
use rangemap::RangeSet;

use super::{CallId, Outline};
use crate::Error;

/// The calls of a shorter capture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    /// What [`Outline::complete`] gave. A call's place here is its new sequence id.
    pub calls: Vec<CallId>,
    /// Uploads that send zeros in place of their data.
    pub zeroed: BTreeSet<CallId>,
}

impl Outline {
    /// Copies a cut's records, and the regions of the memory that it has.
    pub fn write(&self, cut: &Cut, mut writer: Writer<'_>) -> Result<Written, Error> {
        let (mut file, mut memory) = (self.process.events()?, RangeSet::new());
        // Only a sidecar may know of the memory behind a pointer that no call allocated.
        let mut has_unrecorded_memory = false;
        for &call in &cut.calls {
            let record = file.record_at(self.calls[call.index()].offset)?;
            has_unrecorded_memory |= self.shape(call).needs.iter().any(|it| it.0 == CallId::NONE);
            let event = self.numbering.api(record.id).map(|api| api.decode(record.bytes));
            if let Some(Event::Allocate { address, size, .. }) = event
                && address < address.saturating_add(size)
            {
                memory.insert(address..address.saturating_add(size));
            }
            match event {
                Some(Event::Transfer(transfer))
                    if cut.zeroed.contains(&call)
                        && let Some(blob) = transfer.blob =>
                {
                    writer.copy_zeroed(record, blob)?;
                }
                _ => writer.copy(record)?,
            }
        }
        let keep = |region: &Region| has_unrecorded_memory || memory.contains(&region.base);
        Ok(writer.finish(keep)?)
    }

    /// Feeds a hasher all of a cut that a replay acts on. Times and sequence ids are left out, so
    /// it does not matter which of a loop's equal launches are kept.
    pub fn hash(&self, cut: &Cut, hasher: &mut impl Hasher) -> Result<(), Error> {
        let mut file = self.process.events()?;
        for call in &cut.calls {
            let record = file.record_at(self.calls[call.index()].offset)?;
            hasher.write(&record.id.to_le_bytes());
            hasher.write_u8(cut.zeroed.contains(call).into());
            // From the thread's id on.
            hasher.write(&record.bytes[18..]);
        }
        Ok(())
    }
}
