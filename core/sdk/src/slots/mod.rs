//! The named values that stages hand to each other.

mod capture;
mod devices;
mod emulator;
mod plan;
mod playback;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

pub use self::capture::Capture;
pub use self::devices::{Device, Devices};
pub use self::emulator::{Emulator, EmulatorInterface};
pub use self::plan::{CommandLine, Plan};
pub use self::playback::{Container, DeviceGroups, Mount, Playback};
use crate::{Result, Stop};

/// A type that lives in a slot. Implement it to pass your own data between your stages.
pub trait Slot: Serialize + DeserializeOwned {
    /// The slot's name, as stages list it in `NEEDS`, `USES` and `GIVES`.
    const NAME: &'static str;
}

/// The slots of a case. They stay JSON until read, so a stage passes on what it does not know.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Slots(BTreeMap<String, Box<RawValue>>);

impl Slots {
    /// A slot that may be empty.
    pub fn get<T: Slot>(&self) -> Result<Option<T>> {
        let read = self
            .0
            .get(T::NAME)
            .map(|json| serde_json::from_slice(json.get().as_bytes()))
            .transpose();
        read.map_err(|error| Stop::fail(format!("the slot `{}` is malformed: {error}", T::NAME)))
    }

    /// A slot that the stage lists in `NEEDS`.
    pub fn need<T: Slot>(&self) -> Result<T> {
        self.get()?.ok_or_else(|| Stop::fail(format!("no stage gave the slot `{}`", T::NAME)))
    }

    /// Fills or replaces a slot.
    pub fn put<T: Slot>(&mut self, value: &T) -> Result<()> {
        self.0.insert(T::NAME.to_owned(), to_raw_value(value)?);
        Ok(())
    }

    /// Whether the slot of this name is filled.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}
