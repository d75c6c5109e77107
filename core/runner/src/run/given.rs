//! Parses the logs named on the command line, before any replay starts.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hrr_pipe_sdk::{Case, Log, Origin};

use super::request::Request;
use super::state::{GivenLogs, Run};
use crate::error::Error;
use crate::listener::Listener;
use crate::logs::parsers::Parsers;
use crate::logs::saved::{Extent, SavedLog};

/// The logs of one flag.
#[derive(Default)]
struct Parsed {
    logs: Vec<Log>,
    /// An error for each that could not be opened.
    unopened: Vec<String>,
    /// The names of those that hold only white space.
    blank: Vec<String>,
}

pub(crate) fn read(
    run: &mut Run<impl Listener>,
    request: &Request,
    cases: &[Case],
) -> Result<GivenLogs, Error> {
    let quoted: Vec<_> = cases.iter().flat_map(|case| case.quoted.clone()).collect();
    let saved = parse_all(run, &request.logs, Origin::Saved, &quoted);
    let workload = parse_all(run, &request.workload_logs, Origin::Workload, &quoted);

    let has_other_evidence = request.input.is_some() || !saved.logs.is_empty();
    for message in saved.unopened.into_iter().chain(workload.unopened) {
        if !(request.allow_missing_logs && has_other_evidence) {
            return Err(Error::Failed(message));
        }
        tracing::warn!("{message}");
        run.note(vec![format!("This finding is incomplete: {message}.")]);
    }
    // One empty log among many ranks is ordinary. If all are empty, they were saved wrongly.
    let deciding = if has_other_evidence { &saved.logs } else { &workload.logs };
    let blank = BTreeSet::from_iter([saved.blank, workload.blank].concat());
    if let Some(log) = deciding.first()
        && !request.allow_empty_logs
        && deciding.iter().all(|log| blank.contains(&log.source))
    {
        return Err(Error::Failed(format!(
            "the log {} is empty; faults are printed on stderr, so save both streams with `2>&1`",
            log.source
        )));
    }
    let empty = blank.first().map(|source| match blank.len() {
        1 => format!("The log {source} is empty."),
        count => format!("{count} logs are empty, such as {source}."),
    });
    run.note(request.notes.iter().cloned().chain(empty).collect());
    Ok(GivenLogs { saved: saved.logs, workload: workload.logs })
}

fn parse_all(
    run: &mut Run<impl Listener>,
    paths: &[PathBuf],
    origin: Origin,
    quoted: &[String],
) -> Parsed {
    let mut parsed = Parsed::default();
    for path in paths {
        let Ok(mut saved) = SavedLog::open(path).map_err(|why| parsed.unopened.push(why)) else {
            continue;
        };
        run.listener.given_log_began(path, origin);
        let mut parsers = Parsers::begin(run.pipeline, &saved.source, quoted);
        let extent = saved.read(|chunk| {
            run.listener.given_log_text(chunk);
            parsers.feed(chunk);
        });
        let mut log = parsers.finish(None, &mut run.troubles);
        log.partial = extent.is_cut();
        run.note(Vec::from_iter(extent.caveat(&log.source)));
        parsed.blank.extend(matches!(extent, Extent::Blank).then(|| log.source.clone()));
        run.listener.given_log_ended(path, origin, &log);
        parsed.logs.push(log);
    }
    parsed
}
