//! Judges the logs of a stored run again, with no replay and perhaps no input.

use std::path::Path;

use hrr_pipe_host::Pipeline;
use hrr_pipe_sdk::{Ending, Log};

use super::request::Completed;
use super::state::{EarlierVerdicts, GivenLogs, Replays, Run};
use crate::error::Error;
use crate::files::WorkDir;
use crate::input::{self, OpenInput};
use crate::installation::Installation;
use crate::journal::json::Json;
use crate::journal::stored::{Pass, StoredReplay, StoredRun};
use crate::judge::EarlierVerdict;
use crate::listener::{Listener, NoRecord};
use crate::logs::kept::LogText;
use crate::logs::parsers::Parsers;

pub(crate) fn reclassify(
    pipeline: &mut Pipeline,
    installation: &Installation,
    stored: &StoredRun,
    work_dir: &WorkDir,
) -> Result<Completed, Error> {
    let StoredRun { folder, pass } = stored;
    let mut opened = pass.opened.as_ref().map(Json::read).transpose()?.unwrap_or_default();
    let mut listener = NoRecord;
    let mut run = Run::new(pipeline, installation, &mut listener, OpenInput::default());
    run.troubles.notes.clone_from(&pass.notes);
    if let Some(input) = stored.input()? {
        let identity = input::identify(run.pipeline, &input);
        if identity.is_some() && identity == pass.began.input_identity {
            run.input = OpenInput::unpack(run.pipeline, &input, None, work_dir)?;
        } else {
            run.earlier = Some(earlier_verdicts(pass)?);
            run.troubles.notes.push(format!(
                "The archive {} is gone or has changed. What this finding says of it is what the \
                 run had stored.",
                input.path
            ));
        }
    }
    if pass.finding.is_none() {
        let note = "The stored run did not finish, so some of its replays may be missing.";
        run.troubles.notes.push(note.to_owned());
    }
    run.input.adopt(&mut opened.cases);

    let quoted: Vec<_> = opened.cases.iter().flat_map(|case| case.quoted.clone()).collect();
    let mut given = GivenLogs::default();
    for (saved, parsed) in &pass.saved {
        let text = saved.find(folder);
        let log = parse_again(&mut run, text, &saved.source, &quoted, None, parsed.as_ref())?;
        if saved.workload { &mut given.workload } else { &mut given.saved }.extend(log);
    }
    run.conclude(opened, &given, |run, case| {
        let Some(stored) = pass.cases.get(&run.position) else { return Ok(Replays::default()) };
        let mut replays = judge_replays(run, folder, &stored.replays)?;
        if let Some(prepared) = &stored.prepared {
            *case = prepared.state.read()?;
            run.input.relocate(case);
            replays.halts = prepared.halts.read()?;
        }
        Ok(replays)
    })
}

fn earlier_verdicts(pass: &Pass) -> Result<EarlierVerdicts, Error> {
    let mut cases = EarlierVerdicts::new();
    for judged in pass.cases.values().flat_map(|case| &case.judged) {
        let (finding, remarks) = (judged.finding.read()?, judged.remarks.read()?);
        let verdict = (judged.origin.read()?, EarlierVerdict { finding, remarks });
        cases.entry(judged.case).or_default().push(verdict);
    }
    Ok(cases)
}

/// The listener hears of each replay as of a new one, so that every pass stands alone.
pub(super) fn judge_replays<'a>(
    run: &mut Run<impl Listener>,
    folder: &Path,
    stored: impl IntoIterator<Item = &'a StoredReplay>,
) -> Result<Replays, Error> {
    let mut replays = Replays::default();
    for StoredReplay { prepared, replayed, parsed } in stored {
        let (mut case, end) = (prepared.state.read()?, replayed.end(folder)?);
        run.input.relocate(&mut case);
        let text = replayed.log.find(folder);
        let source = match &text {
            Some(LogText::Stored(path)) => path.display().to_string(),
            _ => replayed.log.name.clone(),
        };
        let marker = Some((end.ending, end.marker_line));
        if let Some(log) = parse_again(run, text, &source, &case.quoted, marker, parsed.as_ref())? {
            run.listener.prepared(run.position, &case, &[]);
            run.listener.replayed(run.position, &end);
            replays.attempts.push(run.judge_replay(&case, log, &end));
        }
    }
    Ok(replays)
}

/// Without its text, a log is as the parsers of the stored run read it.
fn parse_again(
    run: &mut Run<impl Listener>,
    text: Option<LogText>,
    source: &str,
    quoted: &[String],
    marker: Option<(Ending, u64)>,
    parsed: Option<&Json<Log>>,
) -> Result<Option<Log>, Error> {
    let Some(mut text) = text.and_then(|text| text.reader().ok()) else {
        let what = match parsed {
            Some(_) => "its stored facts were judged, and no new grammar saw it",
            None => "it was left out",
        };
        run.troubles.notes.push(format!("The log {source} is gone or has changed: {what}."));
        return parsed.map(Json::read).transpose();
    };
    let mut parsers = Parsers::begin(run.pipeline, source, quoted);
    let extent = text.read(|chunk| parsers.feed(chunk));
    if let Some(note) = extent.caveat(source).filter(|note| !run.troubles.notes.contains(note)) {
        run.troubles.notes.push(note);
    }
    let mut log = parsers.finish(marker, &mut run.troubles);
    // Our copy holds only what could be read, and so looks whole.
    let was_partial = |parsed: &Json<Log>| parsed.read().is_ok_and(|log| log.partial);
    log.partial = extent.is_cut() || parsed.is_some_and(was_partial);
    Ok(Some(log))
}
