//! Questions about an address.

use hrr_pipe_analysis::explain::{NEAR_NULL, PAGE, Question};
use hrr_pipe_sdk::{Address, Allocation, Origin};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::input::{Hex, Id};
use super::output::{Page, merge};
use super::{Needs, Scope, Tool};
use crate::{Case, Result, fail};

/// Says what lay at an address of the archive: live or freed memory, just past an allocation, or
/// nothing known. It lists the work that was given a pointer there. This is no verdict, and no
/// evidence that the address was touched. Sizes and offsets are in bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainAddress {
    /// Hex, with `0x`. One that starts a 4 KiB page stands for the whole page.
    address: Hex,
    /// As memory stood just before this event. Default: the end of the capture.
    at_seq: Option<Id>,
}

impl Tool for ExplainAddress {
    const NAME: &str = "explain_address";
    const NEEDS: Needs = Needs::Archive;
    const PAGED: bool = false;

    fn run(self, scope: &Scope<'_>) -> Result<Value> {
        let address = of_the_archive(self.address, &scope.served.case)?;
        let mut analysis = scope.capture()?.analysis()?;
        let question = Question { at: self.at_seq.map(|id| id.0), ..Question::address(address.0) };
        let answer = analysis.explain(&question)?;
        let notes = [answer.notes, analysis.notes()].concat();
        Ok(json!({ "notes": notes, "diagnosis": answer.diagnosis, "suspects": answer.suspects }))
    }
}

/// Every allocation that ever held an address of the archive, oldest first, with the events that
/// made and freed it. A null `freed_seq` means never freed. A `mapped` row lies inside a
/// `reserved` one, so do not add their sizes, which are in bytes. `latest_calls` has the last uses of that memory.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllocationHistory {
    /// Hex, with `0x`: any byte of the allocation.
    address: Hex,
}

impl Tool for AllocationHistory {
    const NAME: &str = "allocation_history";
    const NEEDS: Needs = Needs::Archive;
    const PAGED: bool = true;

    fn run(self, scope: &Scope<'_>) -> Result<Value> {
        let address = of_the_archive(self.address, &scope.served.case)?;
        let mut analysis = scope.capture()?.analysis()?;
        let (needed, mut total) = (scope.window.offset + scope.window.limit, 0);
        // With no limit of its own, the ledger shows every allocation, so all can be counted.
        let wanted = |it: &Allocation| {
            let holds = address.0.checked_sub(it.base.0).is_some_and(|at| at < it.size.max(1));
            total += usize::from(holds);
            holds && total <= needed
        };
        let held = analysis.allocations(usize::MAX, wanted)?.allocations;
        let mut page = Page::new(scope);
        let _ = held.iter().try_for_each(|allocation| page.push(|| allocation));

        let mut result = json!({ "address": address });
        let none = "No recorded allocation ever held it; `explain_address` shows what lies near.";
        merge(&mut result, page.finish_of(Some(total), "allocations", none));
        if total > 0 {
            let diagnosis = analysis.explain(&Question::address(address.0))?.diagnosis;
            merge(&mut result, json!({ "latest_calls": diagnosis.map(|it| it.history) }));
        }
        merge(&mut result, json!({ "notes": analysis.notes() }));
        Ok(result)
    }
}

/// Refuses the fault address of a replay, where a match in the archive would be chance.
fn of_the_archive(Hex(address): Hex, case: &Case) -> Result<Address> {
    let (finding, on_page) = (&case.finding, |other: Address| other.0 / PAGE == address / PAGE);
    let mapped = finding.diagnosis.as_ref().map(|diagnosis| diagnosis.address);
    let from_workload = finding.evidence.first().is_some_and(|line| {
        case.logs
            .iter()
            .any(|log| log.source == line.source && log.origin == Some(Origin::Workload))
    });
    let is_ours = from_workload || address < NEAR_NULL || mapped.is_some_and(on_page);
    if finding.fault_address.is_some_and(on_page) && !is_ours {
        let fix = mapped.map_or_else(
            || "its log gives no mapping, so what lay there is unknown".to_owned(),
            |mapped| format!("ask about {mapped}, which is the same place in the archive"),
        );
        fail!("{address:#x} is an address of the replay, not of the archive; {fix}");
    }
    Ok(Address(address))
}
