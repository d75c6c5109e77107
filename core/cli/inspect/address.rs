//! What lay at an address, and which work was given it.

use hrr_pipe_analysis::explain::Question;
use hrr_pipe_sdk::{Address, Allocation, Diagnosis, Step, Suspect};
use serde_json::json;

use super::calls::arguments;
use super::printer::{Printer, Row, or_dash, readable};
use crate::exit::{Error, Status};

pub fn explain(printer: &Printer<'_>, address: Address, at: Option<u64>) -> Result<Status, Error> {
    printer.print(|capture, rows| {
        let mut analysis = capture.analysis()?;
        let answer = analysis.explain(&Question { at, ..Question::address(address.0) })?;
        let lines = answer.diagnosis.iter().flat_map(describe).collect();
        rows.add("diagnosis", json!(answer.diagnosis), lines);
        let _ = answer.suspects.iter().try_for_each(|suspect| rows.push(suspect));
        rows.notes.extend(answer.notes.into_iter().chain(analysis.notes()));
        Ok(())
    })
}

fn describe(diagnosis: &Diagnosis) -> Vec<String> {
    let mut lines = vec![format!("  {}: {}", diagnosis.kind, diagnosis.summary)];
    lines.extend(
        diagnosis.alternatives.iter().map(|it| format!("  or {}: {}", it.kind, it.summary)),
    );
    let concerned = diagnosis.allocation.iter().chain(&diagnosis.block);
    let mut nearby: Vec<_> = concerned.chain(&diagnosis.neighbours).collect();
    nearby.sort_by_key(|allocation| allocation.base);
    if !nearby.is_empty() {
        lines.extend([String::new()].into_iter().chain(Allocation::heading()));
        lines.extend(nearby.into_iter().flat_map(Row::lines));
    }
    if !diagnosis.history.is_empty() {
        lines.extend([String::new(), format!("{:>10}  History", "Event")]);
        lines.extend(diagnosis.history.iter().map(step));
    }
    lines.push(String::new());
    lines
}

fn step(step: &Step) -> String {
    let state = if step.in_flight { " (in flight)" } else { "" };
    format!("{:>10}  {:<12}  {}{state}", step.seq, step.action, readable(&step.name, None))
}

impl Row for Suspect {
    const KEY: &str = "suspects";

    fn heading() -> Option<String> {
        Some(format!("{:>10}  Suspects, likeliest first", "Event"))
    }

    fn lines(&self) -> Vec<String> {
        let name = or_dash(self.kernel.as_ref().or(self.api.as_ref()));
        let name = readable(&name, self.kernel_demangled.as_deref());
        let head =
            [format!("{:>10}  {name}", or_dash(self.seq)), format!("{:12}{}", "", self.reason)];
        head.into_iter().chain(arguments(&self.arguments)).collect()
    }
}
