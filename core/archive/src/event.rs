//! What a recorded call did.

use crate::{Hash, Kernel, Launch};

/// The handle of the default stream.
pub const NULL_STREAM: u64 = 0;
/// `hipStreamLegacy`, another name for it.
pub const LEGACY_STREAM: u64 = 1;
/// `hipStreamPerThread`.
pub const PER_THREAD_STREAM: u64 = 2;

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
