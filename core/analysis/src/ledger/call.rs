//! A call, as the ledger shows it to its visitors.

use hrr_pipe_archive::{Api, Event, Launch, Record};

use crate::Queue;

/// An event that the ledger has just taken in.
pub struct Call<'a> {
    pub record: Record<'a>,
    pub api: &'static Api,
    pub event: Event<'a>,
    /// Where a launch, graph launch, copy or memset was sent.
    pub queue: Option<Queue>,
    /// It went into a graph, and did not run.
    pub captured: bool,
}

impl<'a> Call<'a> {
    /// The kernel's symbol, or else the API.
    pub fn name(&self) -> &'a [u8] {
        match &self.event {
            Event::Launch(Launch { kernel: Some(kernel), .. })
            | Event::AddKernelNode { kernel: Some(kernel), .. } => kernel.symbol(),
            _ => self.api.name().as_bytes(),
        }
    }
}
