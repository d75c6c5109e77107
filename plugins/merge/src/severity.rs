//! Which of two verdicts is the worse.

use hrr_pipe_sdk::{FaultClass, Finding, Outcome};

/// Greater is worse. A GPU fault outranks the hangs of the peers that waited for it, and no verdict
/// outranks a pass, which would otherwise speak for a process that nobody checked.
pub fn severity(finding: &Finding) -> u8 {
    match finding.outcome {
        _ if finding.fault_class == FaultClass::HARDWARE_ERROR => 7,
        Outcome::Maf => 6,
        Outcome::Abort if finding.is_gpu_fault() => 5,
        Outcome::Hang => 4,
        Outcome::Fail => 3,
        Outcome::Abort => 2,
        Outcome::Unknown => 1,
        Outcome::Pass => 0,
    }
}
