//! The cases, and what the pipeline made of each.

use hrr_pipe_sdk::{Finding, Outcome};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::output::Page;
use super::{Needs, Scope, Tool};
use crate::{Case, Result, fail};

/// Lists the cases, each with its verdict in brief. It gives the values of `case`, `pid` and `log`
/// that the other tools take. Cases with one `signature` failed in the same way. The
/// arguments narrow the list to the cases that fit them all.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    /// `PASS`, `MAF`, `ABORT`, `HANG`, `FAIL` or `UNKNOWN`.
    #[schemars(with = "Option<String>")]
    outcome: Option<Outcome>,
    /// Such as `illegal_memory_access`.
    fault_class: Option<String>,
    /// A whole signature.
    signature: Option<String>,
    /// A part of the failing kernel's name.
    kernel: Option<String>,
    /// The host of the failure.
    host: Option<String>,
}

impl Cases {
    fn admits(&self, finding: &Finding) -> bool {
        let is = |wanted: &Option<String>, value: Option<&str>| {
            wanted.as_deref().is_none_or(|wanted| Some(wanted) == value)
        };
        let mut names = finding.kernel_name.iter().chain(&finding.kernel_demangled);
        self.outcome.is_none_or(|outcome| outcome == finding.outcome)
            && is(&self.fault_class, Some(finding.fault_class.as_str()))
            && is(&self.signature, finding.signature.as_deref())
            && is(&self.host, finding.host.as_deref())
            && self.kernel.as_ref().is_none_or(|part| names.any(|name| name.contains(part)))
    }
}

impl Tool for Cases {
    const NAME: &str = "cases";
    const NEEDS: Needs = Needs::Nothing;
    const PAGED: bool = true;

    fn run(self, scope: &Scope<'_>) -> Result<Value> {
        let mut page = Page::new(scope);
        let _ =
            scope.all.iter().filter(|it| self.admits(&it.case.finding)).try_for_each(|served| {
                let Case { name, finding, error, logs, .. } = &served.case;
                let logs =
                    logs.iter().map(|log| json!({ "log": log.source, "origin": log.origin }));
                page.push(|| {
                    json!({
                        "case": name,
                        "outcome": finding.outcome,
                        "fault_class": finding.fault_class,
                        "owner": finding.owner,
                        "summary": finding.summary,
                        "signature": finding.signature,
                        "error": error,
                        "archive": served.archive_error().map_or("readable", |why| &why.0),
                        "pids": served.pids(),
                        "logs": Vec::from_iter(logs),
                    })
                })
            });
        Ok(page.finish("cases", "No case fits."))
    }
}

/// The pipeline's finding: the verdict, its evidence, what weakens it (`notes`), the diagnosis of
/// the fault address, and suspects. Start here. It gives event ids (`seq`), addresses and log lines
/// for the other tools. Sizes are in bytes. Keys under `not_known` were not measured or do not
/// apply: they are not zero.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verdict {
    /// Only this key, such as `suspects`. Use it for a list that was cut.
    key: Option<String>,
}

impl Tool for Verdict {
    const NAME: &str = "finding";
    const NEEDS: Needs = Needs::Case;
    const PAGED: bool = true;

    fn run(self, scope: &Scope<'_>) -> Result<Value> {
        let Case { finding, error, .. } = &scope.served.case;
        let mut keys = if let Value::Object(keys) = json!(finding) { keys } else { Map::new() };
        let Some(key) = self.key else {
            let unknown = keys.iter().filter(|(_, value)| value.is_null());
            let not_known: Vec<_> = unknown.map(|(key, _)| key.clone()).collect();
            keys.retain(|_, value| !value.is_null());
            let notes = error.iter().map(|error| format!("The triage did not finish: {error}"));
            let notes = Vec::from_iter(notes);
            return Ok(json!({ "notes": notes, "finding": keys, "not_known": not_known }));
        };
        match keys.get(&key) {
            Some(Value::Null) => Ok(json!({ "not_known": [key] })),
            Some(Value::Array(items)) => {
                let mut page = Page::new(scope);
                let _ = items.iter().try_for_each(|item| page.push(|| item));
                Ok(page.finish(&key, "The finding lists none."))
            }
            Some(value) => Ok(json!({ key: value })),
            None => {
                let keys: Vec<_> = keys.keys().map(String::as_str).collect();
                fail!("the finding has no key `{key}`; it has {}", keys.join(", "))
            }
        }
    }
}
