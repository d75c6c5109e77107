//! The case of one process: its `capture` slot, and the finding that every attempt starts from.

use hrr_pipe_analysis::{Arguments, CHOSEN_NUMBERING, OpenedCapture};
use hrr_pipe_archive::{Basis, Ending};
use hrr_pipe_gpu_code::shortened;
use hrr_pipe_sdk::{Capture, Case, Finding, OsText, Result};

// A case travels in one plugin message, so what it takes from the archive is bounded.
const MAX_NAME_BYTES: usize = 8 << 20;
const MAX_QUOTED_BYTES: usize = 1 << 20;

pub fn make(opened: &OpenedCapture) -> Result<Case> {
    let mut case = Case::default();
    case.name = opened.process.name();
    case.finding = finding(opened);
    list_kernels(opened, &mut case);
    if let Some(sibling) = &opened.sibling {
        case.finding.source(sibling.manifest_path().display().to_string());
        case.finding.note(format!(
            "This process left no metadata. The GPU and the HIP version are those of its sibling {}.",
            sibling.name()
        ));
    }
    let (machine, capture) = (opened.machine.clone(), capture(opened));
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

fn finding(opened: &OpenedCapture) -> Finding {
    let OpenedCapture { process, summary, manifest, .. } = opened;
    let mut finding = Finding::default();
    finding.pid = process.pid();
    finding.archive_events = Some(summary.events);
    finding.archive_kernels = opened.launches();
    finding.archive_complete = Some(opened.is_complete());
    finding.archive_format_version = summary.version.map(u32::from);
    finding.notes = opened.caveats();
    if let Some((numbering, Basis::Forced)) = summary.numbering {
        finding.details.insert(CHOSEN_NUMBERING.to_owned(), numbering.name().into());
    }
    finding.source(process.events_path().display().to_string());
    if manifest.is_some() {
        finding.source(process.manifest_path().display().to_string());
    }
    finding
}

fn list_kernels(opened: &OpenedCapture, case: &mut Case) {
    let kernels = &opened.summary.kernels;
    let names = || kernels.iter().map(|(name, _)| name.as_str());
    case.finding.archive_kernel_names = within(MAX_NAME_BYTES, names());
    let listed = case.finding.archive_kernel_names.len();
    if listed < kernels.len() || opened.summary.unlisted_launches > 0 {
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

fn capture(opened: &OpenedCapture) -> Capture {
    let OpenedCapture { process, summary, manifest, machine, .. } = opened;
    let mut capture = Capture::default();
    let path = process.path();
    capture.path = OsText::new(path.canonicalize().as_deref().unwrap_or(path));
    capture.format_version = summary.version.map(u32::from);
    capture.numbering = summary.numbering.map(|(numbering, _)| numbering.name().to_owned());
    capture.launches = summary.launches;
    capture.graph_launches = summary.graph_launches;
    capture.devices_used = summary.devices.keys().copied().collect();
    capture.peak_bytes = summary.peak_bytes();
    capture.architecture = opened.architecture().map(str::to_owned);
    capture.highest_ordinal = summary.highest_ordinal;
    capture.stream_captures = summary.calls_of("hipStreamBeginCapture");
    capture.tail_lost = summary.lost_its_tail(manifest.as_ref());
    capture.metadata_only = summary.arguments == Arguments::Empty;
    capture.replay_caveats = summary.replay_caveats(manifest.as_ref());
    capture.hip_version = machine.hip_version.clone();
    capture.comgr_version = machine.comgr_version.clone();
    capture.sequence_gap = summary.gap.map(|gap| gap.seq());
    capture.exited_cleanly = summary.exited_cleanly(manifest.as_ref());
    if let Ending::Damaged { offset, .. } = summary.ending {
        capture.damaged_at = Some(offset);
    }
    capture.ipc_imports = summary.ipc_imports;
    capture.stopped_ns = summary.last_ns;
    capture.index = summary.index.clone();
    capture
}
