//! The `emulator` slot.

use serde::{Deserialize, Serialize};

use crate::{OsText, Slot};

/// The emulator that provides the [`Devices`](crate::Devices). A selector fills this slot only when
/// it was asked to emulate, and the replay must then run under this program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Emulator {
    /// The launcher: an absolute path.
    pub program: OsText,
    /// Which command line it takes. Its name does not tell.
    pub interface: EmulatorInterface,
    /// The file that describes the emulated GPUs: an absolute path.
    pub config: OsText,
}

impl Slot for Emulator {
    const NAME: &str = "emulator";
}

/// The command line of an emulator's launcher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EmulatorInterface {
    /// `--config FILE -- COMMAND`. The launcher becomes the command.
    #[default]
    Rocjitsu,
    /// `run --config FILE -- COMMAND`. A detached session runs the command.
    Mirage,
}
