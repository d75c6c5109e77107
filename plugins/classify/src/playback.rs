//! Asks the model of playback about a replay's failure, before anyone is blamed.
//!
//! The answer goes into fields of facts, and `playback.toml` words it.

use hrr_pipe_analysis::explain::NEAR_NULL;
use hrr_pipe_analysis::kinds;
use hrr_pipe_analysis::playback::{Culprit, Handling, Loss, Playback, ReplayLog, Ruling, Symptom};
use hrr_pipe_gpu_code::LoggedName;
use hrr_pipe_sdk::{Address, Fact, FaultClass, Finding, Log, Outcome};

use crate::record::Record;
use crate::verdict::Decision;

/// The field of the deciding fact that says whether playback made the failure.
const FIELD: &str = "playback";

/// Marks each line about a call that playback is known to refuse, or whose skipping matters.
pub(crate) fn mark_calls(mut log: Log) -> Log {
    for fact in &mut log.facts {
        let Some(api) = fact.field("api") else { continue };
        let handling = Playback::default().skipping([api].into_iter()).handling(api);
        let mark = match &*fact.kind {
            kinds::FATAL | kinds::EVENT_FAILED if Playback::may_refuse(api) => "refused",
            kinds::NOT_REPLAYED if handling != Handling::Replayed => "skipped",
            _ => continue,
        };
        fact.fields.insert("handling".to_owned(), mark.to_owned());
    }
    log
}

/// `blamed` is the finding as it would be if the replay were the program. Returns what playback did
/// that bears on the failure.
pub(crate) fn consult(
    decision: &mut Decision<'_>,
    record: &Record,
    blamed: &Finding,
) -> Vec<String> {
    let failure = &mut decision.event.joined;
    let log = ReplayLog { log: decision.log, line: failure.line };
    let is_replay = record.replayed && record.capture().is_some() || ReplayLog::is_replay(log.log);
    let Some(symptom) =
        symptom(failure, blamed).filter(|_| is_replay || log.has(kinds::NULL_PASSED))
    else {
        return Vec::new();
    };
    let ruling = record.ruling(&log, blamed, symptom);
    let Some(ruling) = ruling.or_else(|| from_the_log(&log, blamed, symptom)) else {
        return Vec::new();
    };
    let word = match ruling.culprit {
        Culprit::Workload => "cleared",
        Culprit::Playback => "made",
        Culprit::Either => "possible",
    };
    failure.fields.insert(FIELD.to_owned(), word.to_owned());
    ruling.reasons
}

fn symptom(failure: &Fact, blamed: &Finding) -> Option<Symptom> {
    let class = &blamed.fault_class;
    Some(match failure.parse("address") {
        _ if *class == FaultClass::HARDWARE_ERROR => return None,
        _ if *class == FaultClass::NAN_INF_DIVERGENCE => Symptom::WrongData,
        _ if *class == FaultClass::REPLAY_FATAL_API => Symptom::Error,
        Some(Address(address)) if blamed.outcome == Outcome::Maf => Symptom::Access(address),
        _ if blamed.is_gpu_fault() => Symptom::Fault,
        _ => return None,
    })
}

/// With no archive to ask, the log's own warnings are all there is.
fn from_the_log(log: &ReplayLog<'_>, blamed: &Finding, symptom: Symptom) -> Option<Ruling> {
    let playback = log.playback(None);
    let skipped = |losses: &[Loss]| {
        let mut apis = log.earlier(kinds::NOT_REPLAYED).filter_map(|fact| fact.field("api"));
        apis.find(|api| losses.iter().any(|&it| playback.handling(api) == Handling::Skipped(it)))
    };
    let is_near_null = matches!(symptom, Symptom::Access(address) if address < NEAR_NULL);
    let may_be_null = is_near_null
        || (symptom == Symptom::Fault && blamed.outcome == Outcome::Maf)
        || symptom == Symptom::WrongData;
    let sure = if is_near_null { Culprit::Playback } else { Culprit::Either };
    let shows_nulls = log.has(kinds::POINTER) || log.has(kinds::NULL_PASSED);
    let nulled = nulled_argument(log, blamed).filter(|_| may_be_null);
    let (culprit, reason) = match (nulled, skipped(&[Loss::Pointer])) {
        _ if symptom == Symptom::Error => return None,
        (nulled, Some(api)) if may_be_null && (nulled.is_some() || !shows_nulls) => {
            (sure, format!("Playback skipped `{api}`, and passes null for the pointer it gave."))
        }
        (Some(fact), _) => (
            if fact.kind == kinds::NULL_PASSED { sure } else { Culprit::Either },
            format!(
                "The replay passed null for argument {}, whose recorded pointer {} is in no live \
                 allocation. Only the archive tells whether that was freed or never recorded.",
                fact.field("argument").unwrap_or("?"),
                fact.field("recorded").unwrap_or("?")
            ),
        ),
        _ if is_near_null && !shows_nulls => (
            Culprit::Either,
            "Playback passes null for a pointer that it cannot map, and may not say so. Only the \
             archive tells whether this null was the program's."
                .to_owned(),
        ),
        _ => (
            Culprit::Either,
            format!("Playback skipped `{}`.", skipped(&[Loss::Data, Loss::Work])?),
        ),
    };
    Some(Ruling { culprit, reasons: vec![reason], freed: None })
}

/// The line that shows a null made for the failing kernel. One made for a kernel that finished moves
/// no blame.
fn nulled_argument<'a>(log: &ReplayLog<'a>, blamed: &Finding) -> Option<&'a Fact> {
    let mut kernel = blamed.kernel_name.as_deref().map(LoggedName::new);
    let warned = log.earlier(kinds::NULL_PASSED).rfind(|fact| {
        let name = fact.field("name").unwrap_or_default();
        kernel.as_mut().is_none_or(|kernel| kernel.matches(name.as_bytes()))
    });
    let finished = log.earlier(kinds::SYNC_DONE).next_back().map(|done| done.line);
    let mut lines = log.pointer_lines().filter(|(fact, _)| Some(fact.line) > finished);
    warned.or(lines.rfind(|&(_, (recorded, live))| recorded != 0 && live == 0).map(|(it, _)| it))
}
