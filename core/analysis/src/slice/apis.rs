//! What is known, by their names alone, of calls that the archive does not decode.

/// What such a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Nothing that a later call could notice.
    None,
    /// It makes the handle at this offset.
    Makes(usize),
    /// It ends the handle that is its first parameter.
    Ends,
    /// It changes the memory that its first parameter points to, but not the bytes there.
    Configures,
    Unknown,
}

const QUERIES: &str = "hipGetDevice* hipGetLastError hipExtGetLastError hipPeekAtLastError \
    hipGetError* hipDrvGetError* hipDeviceGet* hipDeviceCanAccessPeer hipDeviceComputeCapability \
    hipDeviceTotalMem hipDevicePrimaryCtxGetState hipDriverGetVersion hipRuntimeGetVersion hipInit \
    hipApiName hipKernelNameRef* hipChooseDevice* hipExtGetLinkTypeAndHopCount hipGetProcAddress* \
    hipGetDriverEntryPoint* hipGetStreamDeviceId hipGetSymbolSize hipMemGetInfo \
    hipMemGetAddressRange hipMemGetAllocationGranularity hipMemPtrGetInfo hipMemPoolGet* \
    hipMemRangeGet* hipPointerGetAttribute* hipDrvPointerGetAttributes hipHostGetFlags hipFuncGet* \
    hipOccupancy* hipModuleOccupancy* hipCtxGet* hipStreamIsCapturing* hipStreamGetCaptureInfo* \
    hipStreamGetDevice hipStreamGetFlags* hipStreamGetPriority* hipStreamGetId hipEventElapsedTime \
    hipGraphDebugDotPrint hipProfiler* __hipPushCallConfiguration __hipPopCallConfiguration \
    __hipRegisterFunction __hipUnregisterFatBinary";

/// A `*` stands for any ending. The first row that fits counts.
const EFFECTS: [(Effect, &str); 5] = [
    (
        Effect::Makes(36),
        "hipEventCreate* hipModuleGetFunction hipMemCreate hipMemPoolCreate hipGraphCreate \
         hipDeviceGetDefaultMemPool hipDeviceGetMemPool hipDeviceGetExecutionCtx",
    ),
    (Effect::Makes(40), "__hipRegisterVar"),
    (Effect::Ends, "hipModuleUnload hipMemRelease hipMemPoolDestroy"),
    (Effect::Configures, "hipMemSetAccess hipMemAdvise* hipMemPrefetchAsync*"),
    (Effect::None, QUERIES),
];

pub(super) fn effect(api: &str) -> Effect {
    let fits = |word: &str| word.strip_suffix('*').map_or(word == api, |it| api.starts_with(it));
    let row = EFFECTS.iter().find(|(_, apis)| apis.split(' ').any(fits));
    row.map_or(Effect::Unknown, |&(effect, _)| effect)
}
