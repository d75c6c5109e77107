//! The failures of many cases, in groups.

use hrr_pipe_sdk::{BatchEntry, Group};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::output::Page;
use super::{Needs, Scope, Tool};
use crate::Result;

/// How many hosts and GPUs a group lists.
const LOCATIONS: usize = 10;

/// Groups the failures of all cases by `signature`, most frequent first, with the hosts and GPUs that
/// they hit most. `example` is the case to look at first, and `cases` with that `signature` lists
/// the others. A failure with no kernel is a group of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Groups {}

impl Tool for Groups {
    const NAME: &str = "groups";
    const NEEDS: Needs = Needs::SeveralCases;
    const PAGED: bool = true;

    fn run(self, scope: &Scope<'_>) -> Result<Value> {
        let failed =
            scope.all.iter().map(|it| &it.case).filter(|it| it.finding.outcome.is_failure());
        let entries =
            Vec::from_iter(failed.map(|it| BatchEntry::new(&it.name, it.finding.clone())));
        let mut groups = Group::by_signature(&entries, None);
        Group::annotate(&mut groups, &entries);
        let mut page = Page::new(scope);
        let _ = groups.iter().try_for_each(|group| {
            page.push(|| {
                json!({
                    "signature": group.signature,
                    "count": group.count,
                    "fault_class": group.fault_class,
                    "kernel": group.kernel_demangled.as_ref().or(group.kernel_name.as_ref()),
                    "owner": group.owner,
                    "diagnoses": group.diagnoses,
                    "locations": Vec::from_iter(group.locations.iter().take(LOCATIONS)),
                    "example": group.example,
                })
            })
        });
        Ok(page.finish("groups", "No case shows a failure."))
    }
}
