//! Names the kernel, where the evidence allows it.
//!
//! The runtime's own word comes first. Then a launch that the replay waited for and that never
//! finished, unless something else may have been running. Last, the only launch of the archive.

use hrr_pipe_analysis::{kinds, labels};
use hrr_pipe_gpu_code::function_of;
use hrr_pipe_sdk::{Attribution, Fact, Finding, Log, Suspect};

use crate::event::is_name;
use crate::record::{Record, Recorded};
use crate::rules::Blame;
use crate::verdict::Decision;
use crate::wrapped::CUT;

const SYNC_EVERY_EVENT: &str = "Replay again with `--set replay.sync=event`, which runs playback with \
    `--sync-after-event` and pins a fault on the graph launch or copy that caused it.";
const SUSPECT_LIMIT: usize = 8;

/// A launch that the replay was waiting for.
struct Awaited<'a> {
    line: &'a Fact,
    seq: Option<u64>,
    /// As the log spells it, which may be shortened.
    name: Option<&'a str>,
}

impl<'a> Awaited<'a> {
    fn new(line: &'a Fact) -> Self {
        Self { line, seq: line.parse("seq"), name: line.field("name") }
    }
}

/// What the replay's own lines say was running.
enum Running<'a> {
    Unknown,
    One(Awaited<'a>),
    /// Launches of which none can be singled out.
    Several(Vec<Awaited<'a>>),
    /// An event that is no launch.
    NoKernel,
}

pub(crate) fn attribute(
    decision: &Decision<'_>,
    logs: &[Log],
    record: &Record,
    finding: &mut Finding,
) {
    finding.kernel_name = None;
    finding.kernel_attribution = None;
    let named = decision.event.joined.field("kernel").filter(|name| is_name(name));
    if let Some(name) = named.filter(|_| decision.rule.blame != Blame::None) {
        let whole =
            Some(name).filter(|name| name.ends_with(CUT)).and_then(|it| record.complete(it));
        name_kernel(finding, whole.unwrap_or(name.trim()), Attribution::Observed);
    }
    if decision.rule.blame != Blame::Running {
        return;
    }
    match running(decision, record) {
        Running::One(launch) => weigh(&launch, record, finding),
        _ if named.is_some() => {}
        Running::Several(launches) => {
            finding.note(
                "Other work was under way at the same time, so the trace singles out no kernel.",
            );
            for launch in launches {
                suspect(
                    finding,
                    launch.seq,
                    launch.name,
                    "the replay was waiting for it, among others",
                );
            }
        }
        Running::Unknown if record.replayed => infer(decision.log, logs, record, finding),
        Running::Unknown | Running::NoKernel => {}
    }
}

fn name_kernel(finding: &mut Finding, name: &str, attribution: Attribution) {
    finding.kernel_name = Some(name.to_owned());
    finding.kernel_attribution = Some(attribution);
}

fn suspect(finding: &mut Finding, seq: Option<u64>, kernel: Option<&str>, reason: &str) {
    let mut suspect = Suspect::default();
    suspect.seq = seq;
    suspect.kernel = kernel.map(str::to_owned);
    suspect.reason = reason.to_owned();
    finding.suspects.push(suspect);
}

fn facts<'a>(log: &'a Log, kind: &'a str) -> impl DoubleEndedIterator<Item = &'a Fact> {
    log.facts.iter().filter(move |fact| fact.kind == kind)
}

fn running<'a>(decision: &Decision<'a>, record: &Record) -> Running<'a> {
    let (log, at) = (decision.log, decision.event.joined.line);
    // Ranks share sequence ids, so one's `done` may have closed another's sync.
    let finished = |sync: &Fact| {
        labels::OF_A_PROCESS.iter().any(|name| sync.field(name).is_some())
            && facts(log, kinds::SYNC_DONE)
                .any(|done| done.line > sync.line && done.field("seq") == sync.field("seq"))
    };
    let open: Vec<_> = facts(log, kinds::SYNC_BEGIN)
        .filter(|sync| sync.line <= at && sync.field("ended") != Some("true") && !finished(sync))
        .collect();
    let last_launch = facts(log, kinds::LAUNCH).rfind(|launch| launch.line <= at);

    if let Some(line) = first_report(decision) {
        let mut launch = Awaited::new(line);
        // A launch that began after the fault only inherited its error.
        if facts(log, kinds::SYNC_BEGIN).any(|sync| at < sync.line && sync.line < line.line)
            && !open.iter().any(|sync| is_trace_of(sync, line))
        {
            return Running::Several(vec![launch]);
        }
        let traced =
            open.iter().copied().chain(last_launch).rfind(|trace| is_trace_of(trace, line));
        launch.seq = launch.seq.or(traced.and_then(|trace| trace.parse("seq")));
        launch.seq = launch.seq.or_else(|| index_in_archive(&launch, log, record));
        return Running::One(launch);
    }
    if let Some(fatal) =
        facts(log, kinds::FATAL).find(|fatal| fatal.field("cause").is_some() && fatal.line >= at)
    {
        return match last_launch {
            _ if !fatal
                .field("api")
                .is_some_and(|api| api.contains("Launch") && !api.contains("Graph")) =>
            {
                Running::NoKernel
            }
            _ if facts(log, kinds::MULTI_THREADED).next().is_some() => Running::Unknown,
            trace => {
                let trace = trace.filter(|trace| trace.field("seq") == fatal.field("index"));
                let name = trace.and_then(|trace| trace.field("name"));
                Running::One(Awaited { line: fatal, seq: fatal.parse("index"), name })
            }
        };
    }
    let Some(&last) = open.last() else { return Running::Unknown };
    let alike = |fact: &Fact| ["seq", "name"].iter().all(|key| fact.field(key) == last.field(key));
    let went_on = |fact: &Fact| {
        last.line < fact.line && fact.line < at && fact.field("seq") != last.field("seq")
    };
    let overtaken = facts(log, kinds::LAUNCH).chain(facts(log, kinds::SYNC_DONE)).any(went_on);
    if open.iter().all(|sync| alike(sync)) && !overtaken {
        Running::One(Awaited::new(last))
    } else {
        Running::Several(open.into_iter().rev().take(SUSPECT_LIMIT).map(Awaited::new).collect())
    }
}

/// HRR's line that names the kernel, if it is HRR's first sign of the failure. A GPU error is
/// sticky, so after that first sign every launch fails.
fn first_report<'a>(decision: &Decision<'a>) -> Option<&'a Fact> {
    let lines = decision.event.joined.line..decision.event.next_fault;
    let mut later = decision.log.facts.iter().filter(|fact| lines.contains(&fact.line));
    let report = later.find(|fact| match fact.kind.as_str() {
        kinds::ERROR_AFTER_KERNEL
        | kinds::GUARD_FAULT
        | kinds::WATCHDOG
        | kinds::LAUNCH_ERROR
        | kinds::FATAL => true,
        kinds::EVENT_FAILED | kinds::CALL_FAILED => {
            matches!(fact.field("code"), Some("700" | "719"))
        }
        _ => false,
    })?;
    (report.kind != kinds::LAUNCH_ERROR && report.field("name").is_some()).then_some(report)
}

fn is_trace_of(trace: &Fact, report: &Fact) -> bool {
    let whole = report.field("name").unwrap_or_default();
    trace
        .field("name")
        .is_some_and(|name| name == whole || name == hrr_pipe_gpu_code::shortened(whole))
}

/// With no trace, the index in the `Fatal` line that follows is the sequence id, if the archive
/// has that kernel there.
fn index_in_archive(launch: &Awaited<'_>, log: &Log, record: &Record) -> Option<u64> {
    let is_echo = |fact: &&Fact| {
        matches!(&*fact.kind, kinds::FATAL | kinds::EVENT_FAILED) && fact.line > launch.line.line
    };
    let index = log.facts.iter().find(is_echo)?.parse("index")?;
    record.launch(index, launch.name).map(|_| index)
}

/// Blames an awaited launch, unless earlier work may have failed in its place.
fn weigh(launch: &Awaited<'_>, record: &Record, finding: &mut Finding) {
    let recorded = launch.seq.and_then(|seq| record.launch(seq, launch.name));
    let name = recorded.as_ref().and_then(|recorded| recorded.name.as_deref()).or(launch.name);
    let alone = record.syncs_every_event || launch.line.field("cause").is_some();
    let doubt = if alone { None } else { doubt(recorded.as_ref(), record) };
    match (finding.kernel_name.as_deref(), name, doubt) {
        (Some(named), Some(name), None) if function_of(named) == function_of(name) => {
            if named.ends_with(CUT) && recorded.is_some() {
                name_kernel(finding, name, Attribution::Observed);
            }
        }
        (None, Some(name), None) => name_kernel(finding, name, Attribution::Observed),
        (None, None, None) => {}
        (Some(_), ..) => return,
        (None, _, Some(doubt)) => {
            finding.cite(launch.line);
            finding.note(format!("{doubt}. Its failure would surface in the next kernel, which is therefore only a suspect."));
            if record.may_sync_every_event() {
                finding.next_step(SYNC_EVERY_EVENT);
            }
            return suspect(
                finding,
                launch.seq,
                name,
                "the replay was waiting for it, but earlier work may still have been running",
            );
        }
    }
    finding.failing_event_seq = launch.seq;
    finding.cite(launch.line);
}

/// What else may have been running.
fn doubt(recorded: Option<&Recorded>, record: &Record) -> Option<String> {
    match recorded {
        Some(Recorded { pending, .. }) => {
            let work = pending.iter().rfind(|work| work.graph).or(pending.last())?;
            let what = if work.graph { "graph launch" } else { "asynchronous copy" };
            Some(format!("The {what} at event {} ({}) had not been waited for", work.seq, work.api))
        }
        None => record.capture().is_some_and(|capture| capture.graph_launches > 0).then(|| {
            "The archive has graph launches, and could not show that none was still running"
                .to_owned()
        }),
    }
}

/// With exactly one launch, no other kernel can have failed.
fn infer(log: &Log, logs: &[Log], record: &Record, finding: &mut Finding) {
    if facts(log, kinds::SYNC_DONE).next().is_some() {
        return;
    }
    let name = match record.capture() {
        Some(_) => record.only_launch(),
        None => only_listed_launch(logs).map(|row| {
            finding.cite(row);
            row.field("name").unwrap_or_default().to_owned()
        }),
    };
    if let Some(name) = name {
        name_kernel(finding, &name, Attribution::Inferred);
        finding.note("The log names no kernel. This one is inferred from the archive, which holds exactly one launch.");
    }
}

/// The row of `--info` output that shows one launch, if nothing else speaks of more.
fn only_listed_launch(logs: &[Log]) -> Option<&Fact> {
    let all = |kind| logs.iter().flat_map(move |log| facts(log, kind));
    let mut totals = all(kinds::INFO_KERNELS).chain(all(kinds::ARCHIVE_TOTALS)).peekable();
    let one = totals.peek().is_some() && totals.all(|total| total.field("kernels") == Some("1"));
    let row = all(kinds::INFO_LAUNCH).next().filter(|_| one)?;
    let name = row.field("name").filter(|name| !name.ends_with("..."))?;
    all(kinds::INFO_LAUNCH).all(|other| other.field("name") == Some(name)).then_some(row)
}
