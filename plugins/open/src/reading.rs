//! One process, read.

use hrr_pipe_archive::{Error, Hash, Manifest, Metadata, Numbering, Process, Summary, code};

pub struct Reading<'a> {
    pub process: &'a Process,
    pub summary: Summary,
    /// A manifest that cannot be read costs only what it would have told.
    pub manifest: Result<Option<Manifest>, Error>,
}

impl<'a> Reading<'a> {
    pub fn of(process: &'a Process, numbering: Option<&'static Numbering>) -> Result<Self, Error> {
        Ok(Self { process, summary: process.summary(numbering)?, manifest: process.manifest() })
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref().ok()?.as_ref()
    }

    pub fn machine(&self) -> Option<&Metadata> {
        self.manifest()?.metadata.as_ref()
    }

    pub fn is_complete(&self) -> bool {
        self.summary.is_complete(self.manifest())
    }

    pub fn died(&self) -> bool {
        !self.summary.exited_cleanly(self.manifest()) || matches!(self.manifest, Ok(None))
    }

    /// `None` if the records could not be told apart.
    pub fn launches(&self) -> Option<u64> {
        self.summary.is_decoded().then_some(self.summary.launches)
    }

    /// Whether it was killed before it wrote out any of its calls.
    pub fn is_empty(&self) -> bool {
        self.summary.events == 0 && self.summary.lost_its_tail(self.manifest())
    }

    /// The processor that its code was built for, if that is only one.
    pub fn code_architecture(&self) -> Option<String> {
        let read = |hash: &Hash| code::read(self.process.path(), *hash).ok();
        let objects: Vec<_> = self.summary.code.iter().filter_map(read).collect();
        let targets = objects.iter().flat_map(|object| object.targets());
        let mut processors = targets.filter_map(|target| target.split(':').next());
        let first = processors.next().filter(|first| !first.ends_with("generic"))?;
        (first.starts_with("gfx") && processors.all(|other| other == first))
            .then(|| first.to_owned())
    }

    pub fn may_have_worked(&self) -> bool {
        self.launches() != Some(0) || self.summary.graph_launches > 0
    }
}

/// The machine as another process of the capture described it. A killed process describes none.
pub struct Machine {
    pub described_by: Process,
    pub metadata: Metadata,
}

impl Machine {
    pub fn of_any(processes: &[Process]) -> Option<Self> {
        processes.iter().find_map(|process| {
            let metadata = process.manifest().ok()??.metadata?;
            Some(Self { described_by: process.clone(), metadata })
        })
    }
}
