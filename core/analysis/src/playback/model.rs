//! The calls that `hrr-playback` does not repeat.
//!
//! The rows for formats 3 and 4 are from its source of July 2026. What a later build skips is
//! known only from the warnings in its log.

use std::ops::RangeInclusive;

use self::Handling::{Refused, Replayed, Skipped};

/// What playback does with a recorded call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    /// It repeats the call, or skips one that changes nothing, such as a query.
    Replayed,
    /// It warns, and goes on without the call.
    Skipped(Loss),
    /// It can fail in the call, which ends the replay.
    Refused,
}

/// What a replay lacks once a call is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The memory that the call gave. Pointers to it become null.
    Pointer,
    /// What the call wrote to the device.
    Data,
    /// A launch, or a change to a graph.
    Work,
    /// The comparison of what the call read back.
    Check,
    /// The thread's choice of a GPU.
    Device,
}

const EARLY: RangeInclusive<u32> = 3..=4;

/// A `*` stands for any text.
const CALLS: &[(RangeInclusive<u32>, Handling, &str)] = &[
    (
        EARLY,
        Skipped(Loss::Pointer),
        "hipHostAlloc hipExtHostAlloc hipMallocHost hipMemAllocHost hipMalloc3D hipMemAllocPitch \
         hipGetSymbolAddress hipModuleGetGlobal hipMemPoolImportPointer \
         hipMemImportFromShareableHandle",
    ),
    (
        EARLY,
        Skipped(Loss::Check),
        "hipMemcpyFromSymbol* hipMemcpyFromArray* hipMemcpy2DFromArray* hipMemcpyAtoH*",
    ),
    (
        EARLY,
        Skipped(Loss::Data),
        "hipMemcpyToSymbol* hipMemcpy_spt hipMemcpyAsync_spt hipMemcpy2D*_spt hipMemset*_spt \
         hipMemset3D* hipMemsetD2D* hipMemcpyParam2D* hipDrvMemcpy* hipMemcpy3DPeer* \
         hipMemcpyToArray hipMemcpy2DToArray* hipMemcpy2DArrayToArray hipMemcpyHtoA* hipMemcpyDtoA \
         hipMemcpyAtoA hipMemcpyAtoD hipMallocArray hipMalloc3DArray hipMallocMipmappedArray \
         hipCreateTextureObject hipTexObjectCreate hipStreamWriteValue* hipStreamWaitValue*",
    ),
    (
        EARLY,
        Skipped(Loss::Work),
        "hipExtLaunchKernel hipLaunchCooperativeKernel hipHccModuleLaunchKernel hipGraphExecUpdate \
         hipGraph*NodeSetParams hipGraph*NodeSetParams1D hipDrvGraph*NodeSetParams \
         hipGraphNodeSetEnabled hipStreamBeginCaptureToGraph",
    ),
    (EARLY, Skipped(Loss::Device), "hipCtxSetCurrent"),
    (
        EARLY,
        Refused,
        "hipLaunchHostFunc* hipStreamAddCallback* hipIpcOpenMemHandle hipIpcOpenEventHandle \
         hipIpcGetMemHandle hipMemPoolTrimTo hipGraphAdd*Node hipLaunchKernelExC \
         hipLaunchKernel_spt hipMemcpyBatchAsync",
    ),
];

/// The playback of one archive format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Playback {
    format: Option<u32>,
    /// The calls that a replay's log says were skipped.
    seen_skipped: Vec<String>,
}

impl Playback {
    /// The playback that reads this format.
    pub fn of(format: Option<u32>) -> Self {
        Self { format, seen_skipped: Vec::new() }
    }

    /// The same, now that it has been seen to skip these calls.
    #[must_use]
    pub fn skipping<'a>(self, apis: impl Iterator<Item = &'a str>) -> Self {
        Self { seen_skipped: apis.map(str::to_owned).collect(), ..self }
    }

    /// What it does with a call of this API.
    pub fn handling(&self, api: &str) -> Handling {
        let was_seen = self.seen_skipped.iter().any(|seen| seen == api);
        match row(api) {
            Some((formats, handling)) if self.reads(formats) => handling,
            Some((_, Refused)) if was_seen => Skipped(Loss::Work),
            Some((_, handling)) if was_seen => handling,
            _ => Replayed,
        }
    }

    /// Whether any known build can fail by itself in a call of this API.
    pub fn may_refuse(api: &str) -> bool {
        row(api).is_some_and(|(_, handling)| handling == Refused)
    }

    /// Whether it maps only the first row of a pitched allocation.
    pub(super) fn maps_one_row(&self) -> bool {
        self.reads(&EARLY)
    }

    /// Whether it skips, in silence, a `hipMemMap` that is not at the start of its reservation.
    pub(super) fn maps_only_at_the_base(&self) -> bool {
        self.reads(&EARLY)
    }

    fn reads(&self, formats: &RangeInclusive<u32>) -> bool {
        self.format.is_some_and(|format| formats.contains(&format))
    }
}

fn row(api: &str) -> Option<(&'static RangeInclusive<u32>, Handling)> {
    let fits = |pattern: &str| match pattern.split_once('*') {
        Some((start, end)) => api.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == api,
    };
    let (formats, handling, _) = CALLS.iter().find(|(.., apis)| apis.split(' ').any(fits))?;
    Some((formats, *handling))
}

#[cfg(test)]
mod tests {
    use super::*;
    use hrr_pipe_archive::Numbering;

    #[test]
    fn every_pattern_names_a_call_of_its_formats() {
        let numberings = Numbering::names().into_iter().filter_map(Numbering::named);
        let apis: Vec<_> = numberings.flat_map(|it| it.apis()).map(|api| api.name()).collect();
        for pattern in CALLS.iter().flat_map(|(.., apis)| apis.split(' ')) {
            let (start, end) = pattern.split_once('*').unwrap_or((pattern, pattern));
            assert!(apis.iter().any(|it| it.starts_with(start) && it.ends_with(end)), "{pattern}");
        }
    }

    #[test]
    fn a_later_format_skips_only_what_its_log_says() {
        let (early, later) = (Playback::of(Some(4)), Playback::of(Some(12)));
        assert_eq!(early.handling("hipHostAlloc"), Skipped(Loss::Pointer));
        assert_eq!(early.handling("hipMemcpyToSymbolAsync_spt"), Skipped(Loss::Data));
        assert_eq!(early.handling("hipHostMalloc"), Replayed);
        assert_eq!(later.handling("hipHostAlloc"), Replayed);
        let warned = later.skipping(["hipHostAlloc", "hipDeviceGetName"].into_iter());
        assert_eq!(warned.handling("hipHostAlloc"), Skipped(Loss::Pointer));
        assert_eq!(warned.handling("hipDeviceGetName"), Replayed);
    }
}
