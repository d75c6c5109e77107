//! The GPUs that a replayer holds.

use hrr_pipe_sdk::{Device, Devices, Result};

use super::locks::{self, Locks};
use super::turn::Turn;
use super::wait;
use crate::observer::Observer;

/// The default one holds nothing.
#[derive(Default)]
pub(super) struct Lease {
    devices: Vec<Device>,
    locks: Locks,
    /// Takes the place of the locks where there are none.
    turn: Option<Turn>,
}

impl Lease {
    /// Narrows `devices` to those that are held from now on. False after a wait: free memory has
    /// changed meanwhile, so the caller must select again, and then come back with the same `turn`.
    /// Only the thread whose turn it is polls the locks.
    pub fn acquire(
        &mut self,
        devices: &mut Devices,
        turn: &mut Option<Turn>,
        observer: &dyn Observer,
    ) -> Result<bool> {
        if let Some(held) = self.held_among(devices) {
            devices.candidates = held;
            return Ok(true);
        }
        *self = Self::default();
        if turn.is_none() && turn.insert(Turn::wait(&devices.candidates)).had_to_wait {
            return Ok(false);
        }
        let Some(locks) = locks::take(devices)? else {
            return wait::until_free(devices, observer).map(|()| false);
        };
        self.devices.clone_from(&devices.candidates);
        self.locks = locks;
        Ok(true)
    }

    /// As many held candidates as are wanted, in the order in which they were taken.
    fn held_among(&self, devices: &Devices) -> Option<Vec<Device>> {
        let offered = |held: &Device| {
            let is_same = |it: &&Device| it.name == held.name && it.lock == held.lock;
            devices.candidates.iter().find(is_same).cloned()
        };
        let wanted = devices.wanted.max(1);
        let held: Vec<_> = self.devices.iter().filter_map(offered).take(wanted).collect();
        (held.len() == wanted).then_some(held)
    }

    /// With no selector, or one that names no lock, every replay lands on the same GPU. Those of
    /// this process then run one at a time.
    pub fn wait_if_unlocked(&mut self) {
        if self.locks.is_empty() && self.turn.is_none() {
            self.turn = Some(Turn::wait(&self.devices));
        }
    }
}
