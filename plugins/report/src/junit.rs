//! JUnit XML, with a test case for each job.
//!
//! A `failure` says that the workload failed. Whatever kept us from finding that out is an `error`,
//! and a finding with no verdict is `skipped`, so that neither looks like a pass.

use hrr_pipe_sdk::{Batch, Finding, Outcome, Owner, Result, text};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::{terminal, wording};

const SUITE: &str = "hrr-pipe";

pub fn render(finding: &Finding) -> Result<String> {
    let name = finding.sources.first().map_or("finding", String::as_str);
    document([judged(name, finding, finding.matches_workload == Some(false))])
}

pub fn render_batch(batch: &Batch) -> Result<String> {
    document(batch.findings.iter().map(|entry| match &entry.error {
        Some(error) => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_type("not_triaged").set_message(text::escape(error));
            case(&entry.archive, status)
        }
        None => judged(&entry.archive, &entry.finding, entry.finding.is_not_reproduced()),
    }))
}

fn document(cases: impl IntoIterator<Item = TestCase>) -> Result<String> {
    let (mut report, mut suite) = (Report::new(SUITE), TestSuite::new(SUITE));
    suite.add_test_cases(cases);
    report.add_test_suite(suite);
    Ok(report.to_string()?)
}

/// What [`text::escape`] spells out includes every character that XML forbids.
fn case(name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(text::escape(name), status);
    case.set_classname(SUITE);
    case
}

/// A passing case has no message, so its output says that it was emulated.
fn judged(name: &str, finding: &Finding, is_not_reproduced: bool) -> TestCase {
    let mut case = case(name, status(finding, is_not_reproduced));
    if let Some(emulation) = wording::emulation(finding) {
        case.set_system_out(text::escape(&format!("The replay was {emulation}.")));
    }
    case
}

fn status(finding: &Finding, is_not_reproduced: bool) -> TestCaseStatus {
    let (mut kind, mut message) = (finding.fault_class.as_str(), finding.summary.as_deref());
    let mut status = match (finding.outcome, finding.owner) {
        (Outcome::Pass, _) if !is_not_reproduced => {
            return TestCaseStatus::success();
        }
        (Outcome::Pass, _) => {
            kind = "not_reproduced";
            message = Some(wording::not_reproduced(finding));
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        (Outcome::Unknown, _) => TestCaseStatus::skipped(),
        (_, Owner::Workload | Owner::Unknown) => {
            TestCaseStatus::non_success(NonSuccessKind::Failure)
        }
        (_, Owner::Replay | Owner::Environment | Owner::Hardware) => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
    };
    status.set_message(text::escape(message.unwrap_or(kind)));
    if finding.outcome != Outcome::Unknown {
        status.set_type(text::escape(kind)).set_description(terminal::render(finding, false));
    } else if let Some(hazard) = finding.hazards.first() {
        status.set_description(text::escape(&format!("Hazard: {}", wording::hazard(hazard))));
    }
    status
}
