//! The `capture` slot.

use serde::{Deserialize, Serialize};

use crate::{OsText, Slot};

/// One process's capture, as `open` found it. An input that is no HRR archive has only a path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Capture {
    /// What the replay tool is given: an absolute path.
    pub path: OsText,
    /// The archive's format.
    pub format_version: Option<u32>,
    /// The table of API ids that fits the records. None if none does.
    pub numbering: Option<String>,
    /// Launches of every kind, those captured into graphs included.
    pub launches: u64,
    /// Graph launches.
    pub graph_launches: u64,
    /// Stream captures that it began. A sync after every event would break them.
    pub stream_captures: u64,
    /// The device ordinals on which it allocated, copied or launched, ascending.
    pub devices_used: Vec<u32>,
    /// The highest device that a call names, other than `hipSetDevice`.
    pub highest_ordinal: Option<u32>,
    /// The most device memory that it held at once on any one device, in bytes.
    pub peak_bytes: Option<u64>,
    /// The architecture of the GPU that it worked on, with features. Where the process left no
    /// manifest, it comes from a sibling's, as the versions do, or else from its code.
    pub architecture: Option<String>,
    /// The HIP version at capture.
    pub hip_version: Option<String>,
    /// The comgr version at capture.
    pub comgr_version: Option<String>,
    /// The first sequence id that is missing or repeated. Playback would wait for it for ever.
    pub sequence_gap: Option<u64>,
    /// Whether the process is known to have exited normally. A damaged file makes a capture
    /// incomplete without making this false.
    pub exited_cleanly: bool,
    /// Whether it was killed with no chance to write out its last events.
    pub tail_lost: bool,
    /// Whether its launches list their arguments with no bytes, so that none can be replayed.
    pub metadata_only: bool,
    /// What a replay cannot repeat, a sentence each.
    pub replay_caveats: Vec<String>,
    /// The byte offset at which the event file is damaged. The totals stop there.
    pub damaged_at: Option<u64>,
    /// Memory handles that it imported from other processes.
    pub ipc_imports: u64,
    /// The time of its last event, on the host's monotonic clock.
    pub stopped_ns: Option<u64>,
    /// A sparse index of the event file: `(sequence id, byte offset)`, ascending.
    pub index: Vec<(u64, u64)>,
}

impl Capture {
    /// The fewest GPUs that it can be replayed on. In `hipSetDevice`, playback maps an ordinal that
    /// it lacks to 0, which is harmless for one ordinal at most, and only if 0 is not in use. In any
    /// other call, such an ordinal is fatal.
    pub fn gpus_needed(&self) -> usize {
        let to_keep_apart = match self.devices_used[..] {
            [] | [_] => 1,
            [0, .., last] => last as usize + 1,
            [.., second_last, _] => second_last as usize + 1,
        };
        to_keep_apart.max(self.highest_ordinal.map_or(0, |ordinal| ordinal as usize + 1))
    }

    /// The architecture without its features, such as `gfx942`.
    pub fn target(&self) -> Option<String> {
        let target = self.architecture.as_ref()?.split(':').next()?.trim().to_lowercase();
        Some(target).filter(|target| !target.is_empty())
    }
}

impl Slot for Capture {
    const NAME: &str = "capture";
}
