//! Lists calls of any API, each with the parameters that can be decoded.

use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::RangeInclusive;

use hrr_pipe_archive::{Direction, Event, Extent, Hash, Launch};
use hrr_pipe_sdk::Address;
use serde::{Serialize, Serializer};

use super::Lookup;
use crate::Error;
use crate::summary::REORDER_WINDOW;

/// A recorded call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Called {
    /// Its event.
    pub seq: u64,
    /// When it returned, on the host's monotonic clock.
    pub time_ns: u64,
    /// The calling thread.
    pub thread: u64,
    /// Its API's number in the file.
    pub id: u16,
    /// `None` for a number that the table lacks.
    pub api: Option<&'static str>,
    /// What is known of its parameters, by name. Empty for most APIs.
    #[serde(serialize_with = "as_map")]
    pub fields: Vec<(&'static str, Field)>,
}

/// A parameter of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Field {
    /// An address or a handle.
    Hex(Address),
    /// A size, an ordinal or a status.
    Number(u64),
    /// A name.
    Text(String),
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hex(address) => address.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Lookup {
    /// Shows `visit` each call among these events, in the order of the file, until it breaks. If
    /// `apis` are given, the API's name must hold one of them, in any case.
    pub fn events(
        &self,
        events: RangeInclusive<u64>,
        apis: &[String],
        mut visit: impl FnMut(Called) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let parts: Vec<_> = apis.iter().map(|part| part.to_lowercase()).collect();
        let holds = |name: &str| parts.iter().any(|part| name.to_lowercase().contains(part));
        let wanted: Vec<_> = self.numbering.apis().iter().map(|api| holds(api.name())).collect();
        self.scan(*events.start(), |record, _, event| {
            if record.seq > events.end().saturating_add(REORDER_WINDOW) {
                return Break(());
            }
            let (seq, time_ns, thread, id) = (record.seq, record.time_ns, record.thread, record.id);
            if !(events.contains(&seq)
                && (apis.is_empty() || wanted.get(usize::from(id)) == Some(&true)))
            {
                return Continue(());
            }
            let api = self.numbering.api(id).map(|api| api.name());
            let known = fields(&event).into_iter().filter_map(|(name, value)| Some((name, value?)));
            visit(Called { seq, time_ns, thread, id, api, fields: known.collect() })
        })
        .map(drop)
    }
}

fn fields(event: &Event<'_>) -> Vec<(&'static str, Option<Field>)> {
    fn hex(name: &'static str, value: impl Into<Option<u64>>) -> (&'static str, Option<Field>) {
        (name, value.into().map(|value| Field::Hex(Address(value))))
    }
    let number = |name, value: u64| (name, Some(Field::Number(value)));
    let text = |name, value: Option<&str>| (name, value.map(|text| Field::Text(text.to_owned())));
    let hash = |name, value: Option<Hash>| (name, value.map(|hash| Field::Text(hash.to_string())));
    let start = |extent: Option<Extent>| extent.map(|extent| extent.address);
    match *event {
        Event::Launch(Launch { kernel, stream }) => {
            vec![hex("stream", stream), text("kernel", kernel.map(|it| it.name()).as_deref())]
        }
        Event::AddKernelNode { graph, kernel } => {
            vec![hex("graph", graph), text("kernel", kernel.map(|it| it.name()).as_deref())]
        }
        Event::LaunchGraph { executable, stream } => {
            vec![hex("executable", executable), hex("stream", stream)]
        }
        Event::Allocate { address, size, stream, .. } => {
            vec![hex("address", address), number("size", size), hex("stream", stream)]
        }
        Event::ImportIpc { address } | Event::LocateVariable { address } => {
            vec![hex("address", address)]
        }
        Event::Free { address, stream } => vec![hex("address", address), hex("stream", stream)],
        Event::Map { address, size, .. } | Event::Unmap { address, size } => {
            vec![hex("address", address), number("size", size)]
        }
        Event::Alias { device_address, host_address } => {
            vec![hex("device_address", device_address), hex("host_address", host_address)]
        }
        Event::Transfer(copy) => vec![
            hex("destination", start(copy.destination)),
            hex("source", start(copy.source)),
            ("size", copy.destination.map(|extent| Field::Number(extent.size))),
            text("direction", copy.direction.map(direction)),
            hex("stream", copy.stream),
        ],
        Event::SetDevice { device } => vec![number("device", device.into())],
        Event::CreateStream { stream, .. }
        | Event::DestroyStream { stream }
        | Event::SyncStream { stream }
        | Event::QueryStream { stream }
        | Event::BeginCapture { stream } => vec![hex("stream", stream)],
        Event::RecordEvent { event, stream } | Event::WaitEvent { stream, event } => {
            vec![hex("event", event), hex("stream", stream)]
        }
        Event::SyncEvent { event }
        | Event::QueryEvent { event }
        | Event::DestroyEvent { event } => {
            vec![hex("event", event)]
        }
        Event::EndCapture { stream, graph } => vec![hex("stream", stream), hex("graph", graph)],
        Event::Instantiate { executable, graph } => {
            vec![hex("executable", executable), hex("graph", graph)]
        }
        Event::LoadModule { module, code_object } => {
            vec![hex("module", module), hash("code_object", code_object)]
        }
        Event::RegisterFatBinary { blob, size } => vec![hash("blob", blob), number("size", size)],
        Event::Failed { status } => vec![number("status", status.into())],
        Event::Malformed => vec![text("flaw", Some("too_short"))],
        _ => Vec::new(),
    }
}

fn direction(direction: Direction) -> &'static str {
    match direction {
        Direction::HostToHost => "host_to_host",
        Direction::HostToDevice => "host_to_device",
        Direction::DeviceToHost => "device_to_host",
        Direction::DeviceToDevice => "device_to_device",
    }
}

fn as_map<S: Serializer>(fields: &[(&str, Field)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(fields.iter().map(|(name, value)| (name, value)))
}
