//! Records, decoded.

use std::fmt;

use crate::api::{Api, Form, Shape, StreamAt};
use crate::context::{NULL_STREAM, PER_THREAD_STREAM};
use crate::fields::Fields;
use crate::{Kernel, Launch};

/// HIP pads the rows of a pitched allocation to a multiple of this.
const PITCH_ALIGNMENT: u64 = 256;

/// What a call did. Addresses and handles are the captured process's own, and are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the parameters of the HIP call")]
pub enum Event<'a> {
    /// A kernel launch of any kind.
    Launch(Launch<'a>),
    /// Runs what was captured into a graph.
    LaunchGraph { executable: u64, stream: u64 },
    /// With a stream, it takes effect in that stream's order.
    Allocate { address: u64, size: u64, memory: Memory, stream: Option<u64> },
    /// Allocates memory whose address the record does not hold.
    AllocateUnseen,
    /// The address of a `__device__` variable, of unknown size.
    LocateVariable { address: u64 },
    /// Another process's memory, of unknown size.
    ImportIpc { address: u64 },
    /// Ends an allocation or import of any kind. A null address is legal.
    Free { address: u64, stream: Option<u64> },
    /// Backs reserved addresses with memory.
    Map { address: u64, size: u64, handle: u64 },
    /// May cover several mappings.
    Unmap { address: u64, size: u64 },
    /// The device's address for pinned host memory.
    Alias { device_address: u64, host_address: u64 },
    /// A copy or a memset.
    Transfer(Transfer),
    /// Chooses the calling thread's device.
    SetDevice { device: u32 },
    /// Gives the handle of a device's context. With no device, that is the calling thread's.
    NameContext { context: u64, device: Option<u32> },
    /// Chooses the calling thread's device by that handle.
    SetContext { context: u64 },
    /// Waits for all work on the calling thread's device.
    SyncDevice,
    /// Ends all work and frees all memory on the calling thread's device.
    ResetDevice,
    /// A non-blocking stream does not wait for the null stream.
    CreateStream { stream: u64, non_blocking: bool },
    /// Its work still finishes.
    DestroyStream { stream: u64 },
    /// Waits for a stream's work.
    SyncStream { stream: u64 },
    /// Found a stream's work finished.
    QueryStream { stream: u64 },
    /// Marks a point in a stream.
    RecordEvent { event: u64, stream: u64 },
    /// Makes a stream wait for such a point.
    WaitEvent { stream: u64, event: u64 },
    /// Waits for such a point.
    SyncEvent { event: u64 },
    /// Found such a point passed.
    QueryEvent { event: u64 },
    /// Frees the handle for reuse.
    DestroyEvent { event: u64 },
    /// From here, the stream's work goes into a graph and does not run.
    BeginCapture { stream: u64 },
    /// The graph is `None` if the capture failed.
    EndCapture { stream: u64, graph: Option<u64> },
    /// Makes a graph launchable, or updates an executable to match it.
    Instantiate { executable: u64, graph: u64 },
    /// Adds a launch to a graph that is built by hand.
    AddKernelNode { graph: u64, kernel: Option<Kernel<'a>> },
    /// Destroys a graph or an executable, or changes it in a way that is not decoded. `None` stands
    /// for any graph: a node was changed, and nodes do not say whose they are.
    ForgetGraph { handle: Option<u64> },
    /// The hash names a file in `code_objects`.
    LoadModule { module: u64, code_object: Option<Hash> },
    /// The hash names a file in `blobs`.
    RegisterFatBinary { blob: Option<Hash>, size: u64 },
    /// The call returned this error, and did nothing.
    Failed { status: u32 },
    /// The record is too short for its API.
    Malformed,
    /// A call that is not decoded.
    Other,
}

/// The kind of an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Plain device memory.
    Device,
    /// Device memory whose rows are padded. The record lacks the pitch, so its size is an estimate.
    Pitched,
    /// Device memory from a stream-ordered pool.
    Pool,
    /// Memory that moves between host and device.
    Managed,
    /// Host memory that a device can reach.
    Pinned,
    /// The program's own host memory, pinned after the fact.
    Registered,
    /// Addresses with no memory until they are mapped.
    Reserved,
    /// Memory mapped into such addresses.
    Mapped,
    /// A `__device__` variable.
    Global,
    /// Another process's memory, of unknown size.
    Imported,
    /// An allocation that only a region sidecar knows of.
    Segment,
    /// A tensor's part of an allocation, from a region sidecar.
    Block,
}

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in `hipMemcpyKind`")]
pub enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
}

/// A copy or a memset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    /// What it writes. `None` for arrays, symbols, batches and 3D copies.
    pub destination: Option<Extent>,
    /// What it reads. `None` for those too, and for a memset.
    pub source: Option<Extent>,
    /// `None` for a memset, and where the runtime was left to tell from the addresses.
    pub direction: Option<Direction>,
    /// `None` if the record's layout is unknown.
    pub stream: Option<u64>,
    /// Whether it is one of the `Async` calls.
    pub asynchronous: bool,
    /// The bytes that a one-dimensional copy sent to the device or received from it.
    pub blob: Option<Hash>,
}

impl Transfer {
    /// Whether it is a `hipMemcpyDefault` copy, of which capture stores no data.
    pub fn is_default_copy(&self) -> bool {
        self.source.is_some() && self.direction.is_none() && self.blob.is_none()
    }
}

/// From the first byte touched to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The first byte.
    pub address: u64,
    /// In bytes, the gaps between rows included.
    pub size: u64,
}

/// The name of a stored file. It is shown as that name's 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hash(u64, u64);

impl Hash {
    /// Zero means that nothing was stored.
    pub(crate) fn at(bytes: &[u8], at: usize) -> Option<Self> {
        Some(Self(bytes.u64_at(at)?, bytes.u64_at(at + 8)?)).filter(|hash| *hash != Self(0, 0))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0, self.1)
    }
}

impl Api {
    /// Decodes the [bytes](crate::Record::bytes) of one of this API's records. Any beyond the known
    /// fields are ignored.
    #[inline(always)]
    pub fn decode<'a>(&self, record: &'a [u8]) -> Event<'a> {
        match self.shape {
            Shape::Other | Shape::NameDevice => Event::Other,
            Shape::Launch | Shape::LaunchOrFixed | Shape::FixedLaunch(_) => {
                Event::Launch(self.launch(record))
            }
            _ => self.call(record).unwrap_or(Event::Malformed),
        }
    }

    /// A launch counts even if nothing else can be told of it.
    #[inline]
    pub(crate) fn launch<'a>(&self, record: &'a [u8]) -> Launch<'a> {
        let (kernel, stream_at) = match self.shape {
            Shape::FixedLaunch(stream_at) => (None, stream_at),
            Shape::Launch => (Kernel::parse(record), None),
            _ => (Kernel::parse(record).filter(Kernel::is_whole), None),
        };
        let stream_at = if kernel.is_some() { Some(32) } else { stream_at };
        Launch { kernel, stream: stream_at.and_then(|at| self.stream(record, at.into())) }
    }

    #[inline]
    fn stream(&self, record: &[u8], at: usize) -> Option<u64> {
        let stream = record.u64_at(at)?;
        Some(if self.per_thread && stream == NULL_STREAM { PER_THREAD_STREAM } else { stream })
    }

    /// Nearly every record is a status at 32, then the parameters in order.
    fn call<'a>(&self, record: &'a [u8]) -> Option<Event<'a>> {
        let word = |at| record.u64_at(at);
        let stream = |at| self.stream(record, at);
        let ordered = |at: StreamAt| at.map_or(Some(None), |at| stream(at.into()).map(Some));
        let status = record.u32_at(32)?;
        Some(match self.shape {
            Shape::RegisterFatBinary => {
                Event::RegisterFatBinary { blob: Hash::at(record, 40), size: word(56)? }
            }
            // Before format 6 the address is missing, and it is 0 where it was not resolved.
            Shape::RegisterVariable => match (word(68)?, word(341)) {
                (size, Some(address @ 1..)) => {
                    Event::Allocate { address, size, memory: Memory::Global, stream: None }
                }
                _ => Event::Other,
            },
            // A capture ends even if it fails.
            Shape::EndCapture => {
                Event::EndCapture { stream: stream(36)?, graph: (status == 0).then_some(word(44)?) }
            }
            _ if status != 0 => Event::Failed { status },
            Shape::LaunchGraph => Event::LaunchGraph { executable: word(36)?, stream: stream(44)? },
            Shape::Allocate(memory, at) => Event::Allocate {
                address: word(36)?,
                size: word(44)?,
                memory,
                stream: ordered(at)?,
            },
            Shape::AllocatePitched => {
                let pitch = word(52)?.checked_next_multiple_of(PITCH_ALIGNMENT)?;
                let size = pitch.saturating_mul(word(60)?);
                Event::Allocate { address: word(36)?, size, memory: Memory::Pitched, stream: None }
            }
            Shape::AllocateUnseen => Event::AllocateUnseen,
            Shape::LocateVariable => Event::LocateVariable { address: word(36)? },
            Shape::ImportIpc => Event::ImportIpc { address: word(36)? },
            Shape::Free(at) => Event::Free { address: word(36)?, stream: ordered(at)? },
            Shape::Map => Event::Map { address: word(36)?, size: word(44)?, handle: word(60)? },
            Shape::Unmap => Event::Unmap { address: word(36)?, size: word(44)? },
            Shape::Alias => Event::Alias { device_address: word(36)?, host_address: word(44)? },
            Shape::Transfer { form, stream: at, asynchronous } => {
                let default = if self.per_thread { PER_THREAD_STREAM } else { NULL_STREAM };
                let stream = ordered(at)?.or((!asynchronous).then_some(default));
                Event::Transfer(Transfer { stream, asynchronous, ..transfer(record, form, at)? })
            }
            Shape::SetDevice => Event::SetDevice { device: record.u32_at(36)? },
            Shape::NameContext(at) => {
                let device = at.map_or(Some(None), |at| record.u32_at(at.into()).map(Some))?;
                Event::NameContext { context: word(36)?, device }
            }
            Shape::SetContext => Event::SetContext { context: word(36)? },
            Shape::ResetDevice => Event::ResetDevice,
            Shape::SyncDevice => Event::SyncDevice,
            Shape::CreateStream { has_flags } => {
                let non_blocking = has_flags && record.u32_at(44)? & 1 == 1;
                Event::CreateStream { stream: word(36)?, non_blocking }
            }
            Shape::DestroyStream => Event::DestroyStream { stream: word(36)? },
            Shape::SyncStream => Event::SyncStream { stream: stream(36)? },
            Shape::QueryStream => Event::QueryStream { stream: stream(36)? },
            Shape::RecordEvent => Event::RecordEvent { event: word(36)?, stream: stream(44)? },
            Shape::WaitEvent => Event::WaitEvent { stream: stream(36)?, event: word(44)? },
            Shape::SyncEvent => Event::SyncEvent { event: word(36)? },
            Shape::QueryEvent => Event::QueryEvent { event: word(36)? },
            Shape::DestroyEvent => Event::DestroyEvent { event: word(36)? },
            Shape::BeginCapture => Event::BeginCapture { stream: stream(36)? },
            Shape::Instantiate => Event::Instantiate { executable: word(36)?, graph: word(44)? },
            Shape::AddKernelNode => {
                Event::AddKernelNode { graph: word(44)?, kernel: Kernel::parse_node(record) }
            }
            Shape::ForgetGraph => Event::ForgetGraph { handle: Some(word(36)?) },
            Shape::EditNode => Event::ForgetGraph { handle: None },
            Shape::LoadModule { hash } => {
                Event::LoadModule { module: word(36)?, code_object: Hash::at(record, hash.into()) }
            }
            Shape::Other
            | Shape::NameDevice
            | Shape::Launch
            | Shape::LaunchOrFixed
            | Shape::FixedLaunch(_) => Event::Other,
        })
    }
}

fn transfer(record: &[u8], form: Form, stream_at: StreamAt) -> Option<Transfer> {
    use Direction::*;
    let word = |at| record.u64_at(at);
    let extent = |at, size| Some(Extent { address: word(at)?, size });
    // The pitch follows its pointer, and the height follows the width.
    let rows = |at: usize, width_at: usize| {
        let (pitch, width, height) = (word(at + 8)?, word(width_at)?, word(width_at + 8)?);
        let span = pitch.saturating_mul(height.saturating_sub(1)).saturating_add(width);
        extent(at, if width == 0 || height == 0 { 0 } else { span })
    };
    let kind = |at| {
        let known = [HostToHost, HostToDevice, DeviceToHost, DeviceToDevice];
        record.u32_at(at).map(|kind| known.get(kind as usize).copied())
    };
    let mut blob = None;
    let (destination, source, direction) = match form {
        Form::Copy(named) => {
            let (direction, end) = if named.is_some() { (named, 60) } else { (kind(60)?, 64) };
            blob = Hash::at(record, stream_at.map_or(end, |_| end + 8));
            (extent(36, word(52)?)?, extent(44, word(52)?), direction)
        }
        Form::Copy2d => (rows(36, 68)?, rows(52, 68), kind(84)?),
        Form::CopyPeer => (extent(36, word(60)?)?, extent(48, word(60)?), Some(DeviceToDevice)),
        Form::Fill { count, element } => {
            (extent(36, word(count.into())?.saturating_mul(element.into()))?, None, None)
        }
        Form::Fill2d => (rows(36, 56)?, None, None),
        Form::Opaque => return Some(Transfer::default()),
    };
    Some(Transfer {
        destination: Some(destination),
        source,
        direction,
        blob,
        ..Transfer::default()
    })
}
