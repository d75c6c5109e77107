//! The next step that follows from a diagnosis. It goes first, since it is the most specific.

use hrr_pipe_sdk::{
    Capture, Diagnosis, DiagnosisKind, Finding, Hazard, HazardKind, Owner, Suspect,
};

pub const KEEP_A_HANG: &str = "The captured process was killed, which loses its last calls. If it \
    hung, capture it again and end it with one `kill -ABRT PID` or `timeout -s ABRT`: that keeps the \
    hung launch.";

/// `tied` is how many suspects after the first are as likely as it is.
pub fn advise(finding: &mut Finding, tied: usize, capture: &Capture) {
    let diagnosis = finding.diagnosis.as_ref().filter(|_| finding.owner != Owner::Replay);
    if let Some(step) = diagnosis.and_then(|diagnosis| step(diagnosis, finding, tied, capture)) {
        finding.next_steps.insert(0, step);
    }
}

fn step(
    diagnosis: &Diagnosis,
    finding: &Finding,
    tied: usize,
    capture: &Capture,
) -> Option<String> {
    let suspect = finding.suspects.first().filter(|suspect| suspect.argument.is_some());
    let given = suspect.and_then(|suspect| {
        let tie = if tied > 0 { " (or of a launch that is tied with it)" } else { "" };
        Some(format!("argument {} of the launch at event {}{tie}", suspect.argument?, suspect.seq?))
    });
    let in_graph = suspect.is_some_and(|suspect| suspect.captured_seq.is_some());
    let freed = diagnosis.allocation.as_ref().and_then(|allocation| allocation.freed_seq);
    let is = |kind| diagnosis.kind == kind;
    Some(match given {
        Some(_) if is(DiagnosisKind::USE_AFTER_FREE) && in_graph => format!(
            "A graph keeps the pointers that it was captured with. Keep the memory freed at event \
             {} alive as long as the graph, or capture the graph again after replacing it.",
            freed?
        ),
        Some(given) if is(DiagnosisKind::USE_AFTER_FREE) => format!(
            "Find where {given} comes from. Keep that memory alive until the launch has finished, \
             or refresh the pointer after the free at event {}.",
            freed?
        ),
        Some(given) if is(DiagnosisKind::OUT_OF_BOUNDS) => format!(
            "Check the sizes, strides and indices that go with {given} against the size of its \
             allocation."
        ),
        Some(given) if is(DiagnosisKind::NULL_POINTER) => format!(
            "Check whether {given} may be null. A failed allocation is not recorded, so look for \
             an unchecked one."
        ),
        _ if is(DiagnosisKind::LIVE_ALLOCATION) => {
            "The memory was allocated, so check whether this GPU could reach it: peer access, a \
             read-only mapping, or host memory without `HSA_XNACK=1`."
                .to_owned()
        }
        Some(_) => return None,
        None if suspect.is_none() && diagnosis.allocation.is_some() => {
            if let Some(seq) = misuse(diagnosis, finding) {
                return Some(format!(
                    "Check the pointers and sizes of the call at event {seq} against the size and \
                     the lifetime of that allocation."
                ));
            }
            // That cannot be said of arguments that the capture does not hold.
            let is_unrecorded = finding.suspects.first().is_some_and(|it| it.seq.is_none());
            if capture.metadata_only || is_unrecorded {
                return None;
            }
            "No kernel argument leads to the address. Look for a pointer or an index that is \
             stored in device memory, such as a pointer table or a block table."
                .to_owned()
        }
        None => return None,
    })
}

/// A copy that reaches the address, or else an earlier call that misused its memory in that way.
fn misuse(diagnosis: &Diagnosis, finding: &Finding) -> Option<u64> {
    let is_copy = |suspect: &&Suspect| {
        let is_transfer = suspect.api.as_ref().is_some_and(|api| api.starts_with("hipMem"));
        is_transfer && diagnosis.history.iter().any(|step| Some(step.seq) == suspect.seq)
    };
    let is_alike = |hazard: &&Hazard| {
        let [ours, theirs] = [&diagnosis.allocation, &hazard.allocation]
            .map(|it| it.as_ref().map(|it| (it.base, it.allocated_seq)));
        let is_overrun = diagnosis.kind == DiagnosisKind::OUT_OF_BOUNDS;
        ours == theirs && (hazard.kind == HazardKind::OVERRUN) == is_overrun
    };
    let copy = finding.suspects.first().filter(is_copy).and_then(|copy| copy.seq);
    copy.or_else(|| finding.hazards.iter().find(is_alike).map(|hazard| hazard.seq))
}
