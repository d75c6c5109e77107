//! The JSON codecs of what stages are sent and send back.
//!
//! They are not generic, so each is compiled once, here. As generic code they would be compiled
//! again in every plugin, and be most of its build time and its size.

use crate::wire::{self, Grouping, Judge, Prepared, Render, RenderBatch};
use crate::{
    Capture, Case, Checkup, Devices, Emulator, Fact, Finding, Group, Input, Listing, LogStart,
    Opened, OsText, Plan, Playback, Result, Results, Unpack, Vocabulary,
};

pub trait Received: Sized {
    fn decode(bytes: &[u8]) -> Result<Self>;
}

pub trait Sent {
    fn encode(&self) -> Result<Vec<u8>>;
}

macro_rules! codecs {
    (received: $($received:ty),+; sent: $($sent:ty),+;) => {
        $(impl Received for $received {
            #[inline(never)]
            fn decode(bytes: &[u8]) -> Result<Self> {
                wire::decode(bytes)
            }
        })+
        $(impl Sent for $sent {
            #[inline(never)]
            fn encode(&self) -> Result<Vec<u8>> {
                wire::encode(self)
            }
        })+
    };
}

// The slots are here because crates that are built for size reuse whatever this one has compiled.
codecs! {
    received: (), Input, OsText, Unpack, Case, LogStart, Judge, Results, Grouping, Render, RenderBatch,
        Vocabulary, Capture, Devices, Emulator, Plan, Playback;
    sent: (), bool, String, Vec<String>, Vec<OsText>, Vec<Checkup>, Opened, Listing,
        Prepared, Option<Vocabulary>, Vec<Fact>, Finding, Vec<Group>;
}
