//! Chooses GPUs for a replay.
//!
//! [`topology`] reads KFD sysfs as the ROCm runtime would, and [`masks`] applies the inherited
//! visibility masks as it would: what is left is the [`machine`]'s allowed set, which no selector
//! leaves. `amd/most-free` ranks that set by free memory, with figures from [`smi`] where sysfs has
//! none, and `amd/fixed` takes the cards that it is told to. On request, either offers the
//! GPUs of an [`emulator`] instead. The runner does the locking.

mod emulator;
mod fixed;
mod listing;
mod machine;
mod masks;
mod most_free;
mod smi;
mod topology;

pub use listing::{Listing, Row};
