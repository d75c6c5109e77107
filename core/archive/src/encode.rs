//! Makes records of calls that were seen elsewhere, as in the runtime's trace, so that whatever
//! reads a capture can read them too. They lack blobs and code, so no playback can.

use std::sync::{Arc, LazyLock};

use crate::api::{Api, Form, Shape};
use crate::{Memory, NEWEST_FORMAT, Numbering};

/// Stands for the call that made a buffer of which only the extent is known.
pub const EARLIER_ALLOCATION: &str = "an earlier call";
/// Stands for a call that made a buffer of which the extent is not known.
pub const UNSEEN_ALLOCATION: &str = "an allocation";

static APIS: LazyLock<Vec<Api>> = LazyLock::new(|| {
    let named = crate::tables::names_of_apis().map(Api::named).filter(Api::is_decoded);
    let with_kernel = named.map(|api| match api.shape {
        Shape::LaunchOrFixed | Shape::FixedLaunch(_) => api.with_shape(Shape::Launch),
        _ => api,
    });
    let stand_ins = [
        Api::named(EARLIER_ALLOCATION).with_shape(Shape::Allocate(Memory::Device, None)),
        Api::named(UNSEEN_ALLOCATION).with_shape(Shape::AllocateUnseen),
    ];
    let mut apis: Vec<_> = with_kernel.chain(stand_ins).collect();
    apis.sort_by_key(Api::name);
    apis
});

static NUMBERING: LazyLock<Numbering> =
    LazyLock::new(|| Numbering::new("encoded", APIS.iter().collect()));

/// What a call does that must be known before it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Runs one kernel.
    Launch,
    /// Runs a graph, a copy or a memset.
    Work,
    /// Makes something, and hands it back through its first parameter.
    Returns(Resource),
    /// Makes something at the address in its first parameter.
    Makes(Resource),
    /// Ends what its first parameter names.
    Ends(Resource),
    /// Chooses the thread's device.
    SetDevice,
    /// Waits, orders work, or anything else.
    Other,
}

/// Something that outlasts the call which made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Resource {
    Memory,
    Mapping,
    /// A second address of some memory, or that of a variable.
    Alias,
    Stream,
    Graph,
}

impl Api {
    /// What its calls do.
    pub fn effect(&self) -> Effect {
        use Shape::*;
        match self.shape {
            Launch | LaunchOrFixed | FixedLaunch(_) => Effect::Launch,
            LaunchGraph | Transfer { .. } => Effect::Work,
            Allocate(Memory::Registered, _) => Effect::Makes(Resource::Memory),
            Allocate(..) | AllocatePitched | ImportIpc => Effect::Returns(Resource::Memory),
            Map => Effect::Makes(Resource::Mapping),
            Alias | LocateVariable => Effect::Returns(Resource::Alias),
            CreateStream { .. } => Effect::Returns(Resource::Stream),
            Instantiate if self.name() == "hipGraphExecUpdate" => Effect::Makes(Resource::Graph),
            Instantiate => Effect::Returns(Resource::Graph),
            Free(_) => Effect::Ends(Resource::Memory),
            Unmap => Effect::Ends(Resource::Mapping),
            DestroyStream => Effect::Ends(Resource::Stream),
            ForgetGraph => Effect::Ends(Resource::Graph),
            SetDevice => Effect::SetDevice,
            _ => Effect::Other,
        }
    }

    /// Whether a parameter takes four bytes of its record and not eight, where that moves a field.
    fn is_narrow(&self, parameter: usize) -> bool {
        let Shape::Transfer { form, .. } = self.shape else { return false };
        matches!(
            (form, parameter),
            (Form::Copy(None), 3)
                | (Form::Copy2d, 6)
                | (Form::CopyPeer, 1 | 3)
                | (Form::Fill { count: 48, .. }, 1)
                | (Form::Fill2d, 2)
                | (Form::Opaque, 4)
        )
    }
}

/// The fields of a record's header.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "as in `Record`")]
pub struct Header {
    pub seq: u64,
    pub time_ns: u64,
    pub thread: u64,
}

/// A launch to be encoded.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "as in `Launch` and `Kernel`")]
pub struct NewLaunch<'a> {
    pub stream: u64,
    pub name: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub arguments: Vec<NewArgument>,
}

/// One of its arguments.
#[derive(Debug)]
pub enum NewArgument {
    /// A declared pointer.
    Pointer(u64),
    /// The bytes of a scalar or a struct, and the offsets of the pointers among them.
    Value(Vec<u8>, Vec<u16>),
}

/// An event file in the making, in the numbering of [`Encoder::numbering`].
pub struct Encoder(Vec<u8>);

impl Default for Encoder {
    fn default() -> Self {
        Self([crate::file::MAGIC, &NEWEST_FORMAT.to_le_bytes(), &[0; 2]].concat())
    }
}

impl Encoder {
    /// Every API that is decoded. All of its launches name their kernel.
    pub fn numbering() -> &'static Numbering {
        &NUMBERING
    }

    /// Adds a call that succeeded, with its parameters in order. An unknown API adds nothing.
    pub fn call(&mut self, header: Header, api: &str, parameters: &[u64]) {
        self.record(header, api, |api, bytes| {
            bytes.extend(0_u32.to_le_bytes());
            for (index, value) in parameters.iter().enumerate() {
                bytes.extend(&value.to_le_bytes()[..if api.is_narrow(index) { 4 } else { 8 }]);
            }
        });
    }

    /// Adds a launch.
    pub fn launch(&mut self, header: Header, api: &str, launch: &NewLaunch<'_>) {
        self.record(header, api, |_, bytes| {
            bytes.extend(launch.stream.to_le_bytes());
            put_counted(bytes, launch.name.as_bytes());
            // No code object, and no shared memory.
            bytes.extend([0; 16]);
            bytes.extend(launch.grid.iter().chain(&launch.block).flat_map(|n| n.to_le_bytes()));
            bytes.extend([0; 4]);
            bytes.extend(count(&launch.arguments).to_le_bytes());
            bytes.extend([0; 2]);
            launch.arguments.iter().take(u16::MAX.into()).for_each(|it| put_argument(bytes, it));
        });
    }

    /// The file, for [`EventFile::in_memory`](crate::EventFile::in_memory).
    pub fn finish(self) -> Arc<[u8]> {
        self.0.into()
    }

    fn record(&mut self, header: Header, api: &str, body: impl FnOnce(&Api, &mut Vec<u8>)) {
        let Ok(id) = APIS.binary_search_by(|known| known.name().cmp(api)) else { return };
        let mut fields = Vec::new();
        body(&APIS[id], &mut fields);
        self.0.extend((id as u16).to_le_bytes());
        self.0.extend([header.seq, header.time_ns, header.thread].map(u64::to_le_bytes).concat());
        self.0.extend(((crate::file::RECORD_HEADER + fields.len()) as u32).to_le_bytes());
        self.0.extend([0; 2]);
        self.0.extend(fields);
    }
}

fn put_argument(bytes: &mut Vec<u8>, argument: &NewArgument) {
    match argument {
        NewArgument::Pointer(address) => {
            bytes.push(1);
            put_counted(bytes, &address.to_le_bytes());
        }
        NewArgument::Value(value, offsets) if offsets.is_empty() => {
            bytes.push(0);
            put_counted(bytes, value);
        }
        NewArgument::Value(value, offsets) => {
            bytes.push(3);
            put_counted(bytes, value);
            bytes.extend(count(offsets).to_le_bytes());
            bytes.extend(offsets.iter().take(u16::MAX.into()).flat_map(|at| at.to_le_bytes()));
        }
    }
}

fn put_counted(bytes: &mut Vec<u8>, value: &[u8]) {
    bytes.extend(count(value).to_le_bytes());
    bytes.extend(value.iter().take(u16::MAX.into()));
}

fn count<T>(items: &[T]) -> u16 {
    items.len().try_into().unwrap_or(u16::MAX)
}
