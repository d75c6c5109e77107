//! What is known of each HIP API: the size of its record, and which fields it holds.

use crate::fields::Fields;
use crate::{Direction, Kernel, Memory};

/// A larger number is no GPU: -1 stands for the CPU, and some calls ignore the field.
const MAX_DEVICES: u32 = 256;

/// A HIP function.
#[derive(Debug)]
pub struct Api {
    name: &'static str,
    pub(crate) shape: Shape,
    /// The record's size in each build that is known. Empty if it is unknown or varies.
    pub(crate) sizes: &'static [usize],
    /// The `_spt` form, whose null stream is the calling thread's own.
    pub(crate) per_thread: bool,
    /// The offsets of the device ordinals that it names, other than in `hipSetDevice`.
    ordinals: &'static [u8],
}

/// The offset of a call's stream, if it has one.
pub(crate) type StreamAt = Option<u8>;

/// The fields of a record. APIs that differ only in name share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Other,
    SetDevice,
    /// Gives a context's handle, and perhaps at this offset its device.
    NameContext(Option<u8>),
    SetContext,
    /// The layout with a name and arguments.
    Launch,
    /// That layout in some builds, and a fixed one without them in others.
    LaunchOrFixed,
    FixedLaunch(StreamAt),
    LaunchGraph,
    Allocate(Memory, StreamAt),
    AllocatePitched,
    AllocateUnseen,
    RegisterVariable,
    LocateVariable,
    ImportIpc,
    Free(StreamAt),
    Map,
    Unmap,
    Alias,
    Transfer {
        form: Form,
        stream: StreamAt,
        asynchronous: bool,
    },
    SyncDevice,
    ResetDevice,
    CreateStream {
        has_flags: bool,
    },
    DestroyStream,
    SyncStream,
    QueryStream,
    RecordEvent,
    WaitEvent,
    SyncEvent,
    QueryEvent,
    DestroyEvent,
    BeginCapture,
    EndCapture,
    Instantiate,
    AddKernelNode,
    /// Ends a graph or an executable, or changes it in a way that is not decoded.
    ForgetGraph,
    EditNode,
    LoadModule {
        hash: u8,
    },
    RegisterFatBinary,
}

/// The parameters of a copy or memset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Destination, source and size; the direction is a field unless the name gives it.
    Copy(Option<Direction>),
    Copy2d,
    CopyPeer,
    Fill {
        count: u8,
        element: u8,
    },
    Fill2d,
    /// Arrays, symbols, batches and 3D copies.
    Opaque,
}

impl Api {
    pub(crate) fn named(name: &'static str) -> Self {
        let base = name.strip_suffix("_spt");
        let plain = base.unwrap_or(name);
        let (shape, sizes) = transfer(plain).unwrap_or_else(|| layout(plain));
        let ordinals = ordinals(plain);
        Self { name, shape, sizes, per_thread: base.is_some(), ordinals }
    }

    pub(crate) fn with_shape(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    /// The highest device that one of its records names. `hipSetDevice` is an event of its own.
    #[inline]
    pub fn highest_ordinal(&self, record: &[u8]) -> Option<u32> {
        let named = self.ordinals.iter().filter_map(|&at| record.u32_at(at.into()));
        named.filter(|&ordinal| ordinal < MAX_DEVICES && record.u32_at(32) == Some(0)).max()
    }

    /// Whether its records decode to more than [`Event::Other`](crate::Event::Other).
    pub fn is_decoded(&self) -> bool {
        self.shape != Shape::Other
    }

    /// Whether its records name a device, other than by `hipSetDevice`.
    pub fn names_a_device(&self) -> bool {
        !self.ordinals.is_empty()
    }

    /// Whether it allocates or maps memory at an address that its record holds.
    pub fn allocates(&self) -> bool {
        matches!(self.shape, Shape::Allocate(..) | Shape::Map)
    }

    /// Whether every build records its launches with the kernel's name and arguments.
    pub fn always_names_kernel(&self) -> bool {
        self.shape == Shape::Launch
    }

    /// Such as `hipMalloc`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The grid of one of its launches in blocks, whichever unit the record uses.
    pub fn blocks(&self, kernel: &Kernel<'_>) -> [u32; 3] {
        let mut grid = kernel.grid();
        if self.name == "hipExtModuleLaunchKernel" {
            grid.iter_mut().zip(kernel.block()).for_each(|(n, each)| *n = n.div_ceil(each.max(1)));
        }
        grid
    }
}

type Layout = (Shape, &'static [usize]);

fn layout(name: &str) -> Layout {
    use Memory::*;
    use Shape::*;
    match name {
        "hipModuleLaunchKernel" => (Launch, &[]),
        "hipExtModuleLaunchKernel"
        | "hipLaunchKernel"
        | "hipLaunchByPtr"
        | "hipLaunchCooperativeKernel"
        | "hipModuleLaunchCooperativeKernel"
        | "hipLaunchKernelExC"
        | "hipDrvLaunchKernelEx" => (LaunchOrFixed, &[]),
        "hipExtLaunchKernel" => (FixedLaunch(Some(84)), &[112]),
        "hipHccModuleLaunchKernel"
        | "hipExtLaunchMultiKernelMultiDevice"
        | "hipLaunchCooperativeKernelMultiDevice"
        | "hipModuleLaunchCooperativeKernelMultiDevice" => (FixedLaunch(None), &[]),

        "hipMalloc" => (Allocate(Device, None), &[52]),
        "hipExtMallocWithFlags" => (Allocate(Device, None), &[56]),
        "hipMallocAsync" => (Allocate(Pool, Some(52)), &[60]),
        "hipMallocFromPoolAsync" => (Allocate(Pool, Some(60)), &[68]),
        "hipMallocManaged" => (Allocate(Managed, None), &[56]),
        "hipMallocHost" | "hipMemAllocHost" => (Allocate(Pinned, None), &[52]),
        "hipHostMalloc" | "hipHostAlloc" => (Allocate(Pinned, None), &[56]),
        "hipHostRegister" => (Allocate(Registered, None), &[72]),
        "hipMemAddressReserve" => (Allocate(Reserved, None), &[76]),
        "hipMallocPitch" => (AllocatePitched, &[68]),
        "hipExtHostAlloc" => (Allocate(Pinned, None), &[]),
        "hipMemAllocPitch"
        | "hipMalloc3D"
        | "hipExternalMemoryGetMappedBuffer"
        | "hipMemPoolImportPointer"
        | "hipGraphAddMemAllocNode" => (AllocateUnseen, &[]),
        "__hipRegisterVar" => (RegisterVariable, &[349, 84]),
        "hipGetSymbolAddress" | "hipModuleGetGlobal" => (LocateVariable, &[]),
        "hipIpcOpenMemHandle" => (ImportIpc, &[112, 56]),
        "hipFree" | "hipHostFree" | "hipFreeHost" | "hipHostUnregister" => (Free(None), &[44]),
        "hipIpcCloseMemHandle" => (Free(None), &[44]),
        "hipMemAddressFree" => (Free(None), &[52]),
        "hipFreeAsync" => (Free(Some(44)), &[52]),
        "hipMemMap" => (Map, &[76]),
        "hipMemUnmap" => (Unmap, &[52]),
        "hipHostGetDevicePointer" => (Alias, &[56]),

        "hipSetDevice" => (SetDevice, &[40]),
        "hipCtxCreate" => (NameContext(Some(48)), &[]),
        "hipDevicePrimaryCtxRetain" => (NameContext(Some(44)), &[]),
        "hipCtxGetCurrent" => (NameContext(None), &[]),
        "hipCtxSetCurrent" | "hipCtxPushCurrent" => (SetContext, &[]),
        "hipDeviceSynchronize" => (SyncDevice, &[36]),
        "hipDeviceReset" => (ResetDevice, &[]),
        "hipStreamCreate" => (CreateStream { has_flags: false }, &[44]),
        "hipExtStreamCreateWithCUMask" => (CreateStream { has_flags: false }, &[]),
        "hipStreamCreateWithFlags" => (CreateStream { has_flags: true }, &[48]),
        "hipStreamCreateWithPriority" => (CreateStream { has_flags: true }, &[52]),
        "hipStreamDestroy" => (DestroyStream, &[44]),
        "hipStreamSynchronize" => (SyncStream, &[44]),
        "hipStreamQuery" => (QueryStream, &[44]),
        "hipEventRecord" => (RecordEvent, &[52]),
        "hipEventRecordWithFlags" => (RecordEvent, &[56]),
        "hipStreamWaitEvent" => (WaitEvent, &[56]),
        "hipEventSynchronize" => (SyncEvent, &[44]),
        "hipEventQuery" => (QueryEvent, &[44]),
        "hipEventDestroy" => (DestroyEvent, &[44]),

        "hipStreamBeginCapture" => (BeginCapture, &[48]),
        "hipStreamBeginCaptureToGraph" => (BeginCapture, &[]),
        "hipStreamEndCapture" => (EndCapture, &[52]),
        "hipGraphInstantiate" => (Instantiate, &[76]),
        "hipGraphInstantiateWithFlags" => (Instantiate, &[60]),
        "hipGraphInstantiateWithParams" | "hipGraphExecUpdate" => (Instantiate, &[]),
        "hipGraphAddKernelNode" => (AddKernelNode, &[]),
        "hipGraphDestroy" | "hipGraphExecDestroy" => (ForgetGraph, &[44]),
        "hipGraphNodeSetEnabled" => (ForgetGraph, &[]),
        "hipGraphDestroyNode" => (EditNode, &[]),
        _ if name.contains("NodeSetParams") && name.contains("GraphExec") => (ForgetGraph, &[]),
        _ if name.contains("NodeSetParams") => (EditNode, &[]),
        "hipGraphLaunch" => (LaunchGraph, &[52]),

        "hipModuleLoad" | "hipModuleLoadData" => (LoadModule { hash: 52 }, &[72]),
        "hipModuleLoadDataEx" => (LoadModule { hash: 72 }, &[92]),
        "__hipRegisterFatBinary" => (RegisterFatBinary, &[64]),

        // Not decoded, but their sizes help to tell the numberings apart.
        "hipGetLastError" => (Other, &[36]),
        "hipGetDevice" | "hipGetDeviceCount" | "hipEventCreate" | "hipMemRelease"
        | "hipMemPoolDestroy" | "hipModuleUnload" => (Other, &[44]),
        "hipEventCreateWithFlags" => (Other, &[48]),
        "hipModuleGetFunction" => (Other, &[60]),
        "hipMemCreate" => (Other, &[101, 68]),
        "hipMemPoolCreate" => (Other, &[140]),
        "__hipPushCallConfiguration" => (Other, &[76]),
        "__hipPopCallConfiguration" => (Other, &[68]),
        _ => (Other, &[]),
    }
}

fn ordinals(name: &str) -> &'static [u8] {
    match name {
        "hipDeviceEnablePeerAccess"
        | "hipDeviceDisablePeerAccess"
        | "hipDeviceGetDevResource"
        | "hipDeviceGraphMemTrim"
        | "hipDeviceSetMemPool" => &[36],
        "hipDeviceGetDefaultMemPool"
        | "hipDeviceGetExecutionCtx"
        | "hipDeviceGetMemPool"
        | "hipDeviceTotalMem"
        | "hipGetDevicePropertiesR0600" => &[44],
        "hipDeviceGetAttribute" => &[48],
        "hipDeviceComputeCapability" | "hipGreenCtxCreate" | "hipMemPrefetchAsync" => &[52],
        "hipMemAdvise" => &[56],
        "hipDeviceCanAccessPeer" => &[44, 48],
        "hipDeviceGetP2PAttribute" => &[48, 52],
        "hipMemcpyPeer" | "hipMemcpyPeerAsync" => &[44, 56],
        _ => &[],
    }
}

/// Where two sizes are given, the second lacks the hashes: an early build, or the `_spt` form.
fn transfer(name: &str) -> Option<Layout> {
    use Direction::*;
    use Form::*;
    let families = ["hipMemcpy", "hipMemset", "hipDrvMemcpy", "hipExtMemcpy"];
    if !families.iter().any(|family| name.starts_with(family)) {
        return None;
    }
    let fill = |count, element| Fill { count, element };
    let (form, stream, sizes): (_, _, &[usize]) = match name {
        "hipMemcpy" => (Copy(None), None, &[80, 64]),
        "hipMemcpyAsync" | "hipMemcpyWithStream" => (Copy(None), Some(64), &[88, 72]),
        "hipMemcpyHtoD" => (Copy(Some(HostToDevice)), None, &[76]),
        "hipMemcpyDtoH" => (Copy(Some(DeviceToHost)), None, &[76]),
        "hipMemcpyDtoD" => (Copy(Some(DeviceToDevice)), None, &[76]),
        "hipMemcpyHtoDAsync" => (Copy(Some(HostToDevice)), Some(60), &[84]),
        "hipMemcpyDtoHAsync" => (Copy(Some(DeviceToHost)), Some(60), &[84]),
        "hipMemcpyDtoDAsync" => (Copy(Some(DeviceToDevice)), Some(60), &[84]),
        "hipMemcpy2D" => (Copy2d, None, &[120, 88]),
        "hipMemcpy2DAsync" => (Copy2d, Some(88), &[128, 96]),
        "hipMemcpyPeer" => (CopyPeer, None, &[68]),
        "hipMemcpyPeerAsync" => (CopyPeer, Some(68), &[76]),
        "hipMemcpy3DAsync" => (Opaque, Some(44), &[]),
        "hipMemcpyToSymbolAsync" | "hipMemcpyFromSymbolAsync" => (Opaque, Some(72), &[80]),
        "hipMemset" => (fill(48, 1), None, &[56]),
        "hipMemsetAsync" => (fill(48, 1), Some(56), &[64]),
        "hipMemsetD8" => (fill(52, 1), None, &[60]),
        "hipMemsetD8Async" => (fill(52, 1), Some(60), &[68]),
        "hipMemsetD16" => (fill(52, 2), None, &[60]),
        "hipMemsetD16Async" => (fill(52, 2), Some(60), &[68]),
        "hipMemsetD32" => (fill(48, 4), None, &[56]),
        "hipMemsetD32Async" => (fill(48, 4), Some(56), &[64]),
        "hipMemset2D" => (Fill2d, None, &[72]),
        "hipMemset2DAsync" => (Fill2d, Some(72), &[80]),
        _ => (Opaque, None, &[]),
    };
    Some((Shape::Transfer { form, stream, asynchronous: name.ends_with("Async") }, sizes))
}
