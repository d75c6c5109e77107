//! Questions about single events, which a verdict asks once a log has named one.

mod events;
mod pending;

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use hrr_pipe_archive::{Api, Event, EventFile, Launch, Numbering, Process, Record};
use hrr_pipe_sdk::Capture;

pub use self::events::{Called, Field};
pub use self::pending::Pending;
use self::pending::Unwaited;
use crate::error::Cause;
use crate::summary::REORDER_WINDOW;
use crate::{Error, Source};

/// Reads parts of a process again, starting from the index of its [`Summary`](crate::Summary).
#[derive(Clone, Debug)]
pub struct Lookup {
    pub(crate) source: Arc<dyn Source>,
    pub(crate) numbering: &'static Numbering,
    pub(crate) index: Vec<(u64, u64)>,
}

/// A launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchAt {
    /// Its sequence id.
    pub seq: u64,
    /// The kernel's whole name, if it was recorded.
    pub name: Option<String>,
}

/// What lies between an event and the next launch, or the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Between {
    /// Graph launches.
    pub graph_launches: u64,
    /// Copies and memsets.
    pub copies: u64,
    /// Events of any kind.
    pub events: u64,
    /// The sequence id of the next launch.
    pub next_launch: Option<u64>,
}

impl Lookup {
    /// An empty index is only slower.
    pub fn new(
        source: impl Source + 'static,
        numbering: &'static Numbering,
        index: &[(u64, u64)],
    ) -> Self {
        Self { source: Arc::new(source), numbering, index: index.to_vec() }
    }

    /// For the process that an `open` stage has described. `None` if its records are not decoded.
    pub fn of(capture: &Capture) -> Result<Option<Self>, Error> {
        let Some(name) = &capture.numbering else { return Ok(None) };
        let unknown = || Error::at(&capture.path, Cause::UnknownNumbering(name.clone()));
        let numbering = Numbering::named(name).ok_or_else(unknown)?;
        Ok(Some(Self::new(Process::open(&capture.path)?, numbering, &capture.index)))
    }

    /// The launch with this sequence id. `None` if there is no such event, or it is no launch.
    pub fn launch(&self, seq: u64) -> Result<Option<LaunchAt>, Error> {
        let found = self.scan(seq, |record, _, event| match event {
            Event::Launch(launch) if record.seq == seq => Break(Some(LaunchAt::new(seq, launch))),
            _ if record.seq == seq || record.seq > seq.saturating_add(REORDER_WINDOW) => {
                Break(None)
            }
            _ => Continue(()),
        })?;
        Ok(found.flatten())
    }

    /// The work before `seq` that a replay with `--sync-after-launch` has not yet waited for, and
    /// whose fault would therefore surface later. Oldest first; of a long run, only the latest.
    pub fn pending_before(&self, seq: u64) -> Result<Vec<Pending>, Error> {
        let mut unwaited = Unwaited::default();
        // Streams and open captures are known only to one who has read from the start.
        self.scan(0, |record, api, event| {
            if record.seq >= seq {
                return Break(());
            }
            unwaited.follow(record, api.map_or("", Api::name), &event);
            Continue(())
        })?;
        Ok(unwaited.into_list())
    }

    /// What follows event `seq` up to the next launch. A replay prints nothing meanwhile.
    pub fn after(&self, seq: u64) -> Result<Between, Error> {
        let mut between = Between::default();
        between.next_launch = self.scan(seq, |record, _, event| {
            match event {
                _ if record.seq <= seq => return Continue(()),
                Event::Launch(_) => return Break(record.seq),
                Event::LaunchGraph { .. } => between.graph_launches += 1,
                Event::Transfer(_) => between.copies += 1,
                _ => {}
            }
            between.events += 1;
            Continue(())
        })?;
        Ok(between)
    }

    /// The launch, if the archive holds exactly one. Graph launches are not counted.
    pub fn only_launch(&self) -> Result<Option<LaunchAt>, Error> {
        let mut first = None;
        let second = self.scan(0, |record, _, event| match event {
            Event::Launch(launch) if first.replace(LaunchAt::new(record.seq, launch)).is_some() => {
                Break(())
            }
            _ => Continue(()),
        })?;
        Ok(first.filter(|_| second.is_none()))
    }

    /// Visits events from the last index entry that is not past `seq`.
    fn scan<B>(
        &self,
        seq: u64,
        mut visit: impl FnMut(Record<'_>, Option<&Api>, Event<'_>) -> ControlFlow<B>,
    ) -> Result<Option<B>, Error> {
        let entry = self.index.iter().take_while(|entry| entry.0 <= seq).last();
        let mut file = self.source.events()?;
        file.seek(entry.map_or(EventFile::START, |entry| entry.1));
        while let Some(record) = file.next_record()? {
            let api = self.numbering.api(record.id);
            let event = api.map_or(Event::Other, |api| api.decode(record.bytes));
            if let Break(answer) = visit(record, api, event) {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }
}

impl LaunchAt {
    fn new(seq: u64, launch: Launch<'_>) -> Self {
        let name = launch.kernel.map(|kernel| kernel.name().into_owned());
        Self { seq, name: name.filter(|name| !name.is_empty()) }
    }
}
