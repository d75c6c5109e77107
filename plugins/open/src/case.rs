//! The case of one process: its `capture` slot, and the finding that every attempt starts from.

use hrr_pipe_archive::{Arguments, Ending, Metadata, shortened};
use hrr_pipe_sdk::{Capture, Case, Finding, OsText, Result};

use crate::reading::{Machine, Reading};

// A case travels in one plugin message, so what it takes from the archive is bounded.
const MAX_NAME_BYTES: usize = 8 << 20;
const MAX_QUOTED_BYTES: usize = 1 << 20;

pub fn make(reading: &Reading<'_>, sibling: Option<&Machine>) -> Result<Case> {
    let mut case = Case::default();
    case.name = reading.process.name();
    case.finding = finding(reading);
    list_kernels(reading, &mut case);
    let machine = machine(reading, sibling, &mut case.finding).cloned().unwrap_or_default();
    let capture = capture(reading, &machine);
    case.slots.put(&capture)?;
    if machine.architectures.is_empty() {
        case.finding.note(match capture.architecture {
            Some(_) => {
                "The capture does not name its GPU, so the architecture is that of its code."
            }
            None => "The capture has no metadata, so its GPU and its HIP version are unknown.",
        });
    }
    case.finding.capture_gcn_arch =
        machine.architectures.into_values().next().or(capture.architecture);
    case.finding.capture_device_count = machine.device_count;
    case.finding.capture_hip_runtime_version = machine.hip_version;
    case.finding.capture_comgr_version = machine.comgr_version;
    Ok(case)
}

fn finding(reading: &Reading<'_>) -> Finding {
    let Reading { process, summary, manifest } = reading;
    let mut finding = Finding::default();
    finding.pid = process.pid();
    finding.archive_events = Some(summary.events);
    finding.archive_kernels = reading.launches();
    finding.archive_complete = Some(reading.is_complete());
    finding.archive_format_version = summary.version.map(u32::from);
    finding.notes = summary.caveats(reading.manifest());
    finding.source(process.events_path().display().to_string());
    match manifest {
        Ok(Some(_)) => finding.source(process.manifest_path().display().to_string()),
        Ok(None) => {}
        Err(error) => finding.note(format!("The manifest was ignored: {error}.")),
    }
    finding
}

fn list_kernels(reading: &Reading<'_>, case: &mut Case) {
    let kernels = &reading.summary.kernels;
    let names = || kernels.iter().map(|(name, _)| name.as_str());
    case.finding.archive_kernel_names = within(MAX_NAME_BYTES, names());
    let listed = case.finding.archive_kernel_names.len();
    if listed < kernels.len() || reading.summary.unlisted_launches > 0 {
        let note =
            format!("The capture has too many kernels to list; only the first {listed} are.");
        case.finding.note(note);
    }

    let spans_lines = |name: &str| name.contains(['\r', '\n']);
    let spellings = names().filter(|name| spans_lines(name)).flat_map(|name| {
        let short = Some(shortened(name)).filter(|short| short != name && spans_lines(short));
        short.into_iter().chain([name.into()])
    });
    case.quoted = within(MAX_QUOTED_BYTES, spellings);
}

/// As many of the first texts as fit in `limit` bytes.
fn within<T: AsRef<str>>(mut limit: usize, texts: impl Iterator<Item = T>) -> Vec<String> {
    let fitting = texts.map_while(|text| {
        limit = limit.checked_sub(text.as_ref().len())?;
        Some(text.as_ref().to_owned())
    });
    fitting.collect()
}

fn machine<'a>(
    reading: &'a Reading<'_>,
    sibling: Option<&'a Machine>,
    finding: &mut Finding,
) -> Option<&'a Metadata> {
    if let own @ Some(_) = reading.machine() {
        return own;
    }
    let Machine { described_by, metadata } = sibling?;
    finding.source(described_by.manifest_path().display().to_string());
    finding.note(format!(
        "This process left no metadata. The GPU and the HIP version are those of its sibling {}.",
        described_by.name()
    ));
    Some(metadata)
}

fn capture(reading: &Reading<'_>, machine: &Metadata) -> Capture {
    let Reading { process, summary, .. } = reading;
    let mut capture = Capture::default();
    let path = process.path();
    capture.path = OsText::new(path.canonicalize().as_deref().unwrap_or(path));
    capture.format_version = summary.version.map(u32::from);
    capture.numbering = summary.numbering.map(|(numbering, _)| numbering.name().to_owned());
    capture.launches = summary.launches;
    capture.graph_launches = summary.graph_launches;
    capture.devices_used = summary.devices.keys().copied().collect();
    capture.peak_bytes = summary.peak_bytes();
    capture.architecture = architecture(machine, capture.devices_used.first())
        .cloned()
        .or_else(|| reading.code_architecture());
    capture.highest_ordinal = summary.highest_ordinal;
    capture.stream_captures = summary.calls_of("hipStreamBeginCapture");
    capture.tail_lost = summary.lost_its_tail(reading.manifest());
    capture.metadata_only = summary.arguments == Arguments::Empty;
    capture.replay_caveats = summary.replay_caveats(reading.manifest());
    capture.hip_version = machine.hip_version.clone();
    capture.comgr_version = machine.comgr_version.clone();
    capture.sequence_gap = summary.gap.map(|gap| gap.seq());
    capture.exited_cleanly = summary.exited_cleanly(reading.manifest());
    if let Ending::Damaged { offset, .. } = summary.ending {
        capture.damaged_at = Some(offset);
    }
    capture.ipc_imports = summary.ipc_imports;
    capture.stopped_ns = summary.last_ns;
    capture.index = summary.index.clone();
    capture
}

/// For an ordinal that is not described, the architecture is known only if all GPUs share it.
fn architecture<'a>(machine: &'a Metadata, ordinal: Option<&u32>) -> Option<&'a String> {
    let all = &machine.architectures;
    let shared = || all.values().next().filter(|first| all.values().all(|other| other == *first));
    ordinal.and_then(|ordinal| all.get(ordinal)).or_else(shared)
}
