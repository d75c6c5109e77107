//! The `devices` slot.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{OsText, Slot, text};

/// The GPUs for a replay.
///
/// A selector ranks candidates. The runner locks the best free ones, or waits for them, and from
/// then on the slot holds only those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Devices {
    /// Best first.
    pub candidates: Vec<Device>,
    /// How many the replay needs. 0 counts as 1.
    pub wanted: usize,
    /// The user chose these, so another architecture than the capture's does not block.
    pub named: bool,
    /// Seconds to wait while other processes hold them. None waits for ever.
    pub wait: Option<u64>,
}

impl Slot for Devices {
    const NAME: &str = "devices";
}

/// A GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Device {
    /// Its PCI address, or another name that is the same for every user of the host.
    pub name: String,
    /// Its architecture, such as `gfx942`.
    pub architecture: Option<String>,
    /// Its free memory when it was chosen. Unknown is never 0.
    pub free_bytes: Option<u64>,
    /// `free_bytes` is a guess, as for a partition of a card, and must not block a replay.
    pub free_is_estimate: bool,
    /// The number that the runtime prints for it in `GPU node-N`.
    pub node: Option<u32>,
    /// What selects it in `ROCR_VISIBLE_DEVICES`. None where only `hip_ordinal` is known.
    pub mask: Option<String>,
    /// Its ordinal within the inherited masks.
    pub hip_ordinal: Option<u32>,
    /// Its render node, for a container.
    #[schemars(with = "Option<String>")]
    pub render_node: Option<OsText>,
    /// The file to lock while it is in use.
    #[schemars(with = "Option<String>")]
    pub lock: Option<OsText>,
    /// It looks too full. It is taken only if waiting for a lock cannot yield a better one.
    pub last_resort: bool,
}

/// Such as `0000:63:00.0 (gfx942, 190 GiB free, node-2)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about = if self.free_is_estimate { "about " } else { "" };
        let free = self.free_bytes.map(|free| format!("{about}{} free", text::bytes(free)));
        let free = free.unwrap_or("free memory unknown".to_owned());
        let node = self.node.map(|node| format!("node-{node}"));
        let facts: Vec<_> =
            [self.architecture.clone(), Some(free), node].into_iter().flatten().collect();
        write!(f, "{} ({})", self.name, facts.join(", "))
    }
}
