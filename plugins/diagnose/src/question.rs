//! What the workload's own log allows one to ask: its addresses are the recorded ones.

use hrr_pipe_analysis::explain::{Question, Subject, page_or_byte};
use hrr_pipe_sdk::{AddressSource, Finding};

pub fn of_workload(finding: &Finding) -> Question {
    let access = |address| Subject::Access(page_or_byte(address), AddressSource::WORKLOAD_LOG);
    Question {
        subject: finding.fault_address.map(|address| access(address.0)).unwrap_or_default(),
        kernel: finding.kernel_name.clone(),
        ..Question::default()
    }
}
