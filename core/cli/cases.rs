//! Makes the assistant's cases of logs, archives, stored runs and batches. Nothing is replayed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hrr_pipe_assistant::{Case, Failure, Log, Opener, Unpacker};
use hrr_pipe_batch::Folder;
use hrr_pipe_host::{PipelineName, Protected, resolve};
use hrr_pipe_runner::journal::StoredRun;
use hrr_pipe_runner::unpacked::Unpacked;
use hrr_pipe_runner::{KeptLog, Request};
use hrr_pipe_sdk::{Finding, Input};

use crate::exit::{Error, Status};
use crate::paths::{self, Found};
use crate::setup;

/// The flags that say how an archive is judged.
#[derive(clap::Args)]
pub struct CaseFlags {
    /// A saved log of a replay of the archive. Repeatable
    #[arg(long = "log", value_name = "FILE")]
    logs: Vec<PathBuf>,
    /// What the captured run itself printed. Repeatable
    #[arg(long = "workload-log", value_name = "FILE")]
    workload_logs: Vec<PathBuf>,
    /// The pipeline that judges an archive; it replays nothing [default: default.toml]
    #[arg(long, value_name = "PIPELINE")]
    pipeline: Option<PathBuf>,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::failed(failure.0)
    }
}

impl CaseFlags {
    /// The cases, and the trees of their archives.
    pub fn load(&self, paths: &[PathBuf]) -> Result<(Vec<Case>, Protected), Error> {
        let is_stored = |path: &PathBuf| Folder::is_at(path) || StoredRun::is_at(path);
        let is_log =
            |path: &PathBuf| !is_stored(path) && path.exists() && !paths::holds_a_capture(path);
        let (given, paths): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(is_log);
        let found = Found::at(&given)?;
        let logs = || self.logs.iter().chain(&self.workload_logs).chain(&found.logs);
        let refusal = if logs().any(|log| log == Path::new("-")) {
            Some("this command cannot read a log from stdin; save it to a file")
        } else if logs().next().is_some() && (paths.len() > 1 || paths.iter().any(is_stored)) {
            Some(
                "logs belong to one archive; name it alone, or `run` each and name the stored runs",
            )
        } else if self.pipeline.is_some() && given.is_empty() && paths.iter().all(is_stored) {
            Some("a stored run has its verdict already; leave out --pipeline")
        } else {
            None
        };
        refusal.map_or(Ok(()), |why| Err(Error::new(Status::USAGE, why)))?;

        let mut cases = Vec::new();
        if let Some(name) = given.first().filter(|_| paths.is_empty()) {
            cases.push(self.judge(name, None, &found)?);
        }
        for path in &paths {
            if Folder::is_at(path) {
                cases.extend(of_batch(&Folder::open(path)?));
            } else if StoredRun::is_at(path) {
                cases.push(of_run(path, &StoredRun::open(path)?)?);
            } else {
                cases.push(self.judge(path, Some(path), &found)?);
            }
        }
        let archives = cases.iter().filter_map(|case| case.archive.as_ref());
        let protected = setup::installation().protect(archives)?;
        Ok((cases, protected))
    }

    fn judge(&self, name: &Path, archive: Option<&Path>, found: &Found) -> Result<Case, Error> {
        let pipeline = PipelineName::typed_or(self.pipeline.clone(), "default.toml");
        let mut session = setup::session(pipeline, Vec::new(), archive.map(Input::new).as_ref())?;
        let work_dir = setup::work_dir(session.protected())?;
        // The tools read the archive too, so it stays unpacked after the run.
        let unpacked = match archive {
            Some(path) => Unpacked::by(session.open_stage()?, path, &work_dir)?,
            None => None,
        };
        let readable = unpacked.as_ref().map(Unpacked::path).or(archive.map(Path::to_owned));
        let request = Request {
            input: readable.as_deref().map(Input::new),
            logs: self.logs.clone(),
            workload_logs: [&self.workload_logs[..], &found.logs].concat(),
            notes: found.notes(),
            ..Request::default()
        };
        let (run, kept) = session.run_keeping_logs(&request, &work_dir)?;
        run.failures.iter().for_each(|failure| tracing::warn!("{failure}"));
        hrr_pipe_runner::check_interrupt()?;
        Ok(Case {
            name: name.display().to_string(),
            archive: archive.map(resolve),
            unpacker: unpacked.map(|unpacked| Box::new(move || Ok(unpacked.path())) as Unpacker),
            logs: logs(kept, &run.finding),
            finding: run.finding,
            error: Some(run.failures.join("; ")).filter(|why| !why.is_empty()),
        })
    }
}

fn of_run(name: &Path, run: &StoredRun) -> Result<Case, Error> {
    let name = name.display().to_string();
    let finding = run.finding()?.ok_or_else(|| {
        Error::failed(format!("the run in {name} never reached a finding; run it again"))
    })?;
    let archive = run.input()?.map(|input| input.path.to_path_buf());
    let unpacker = archive.as_deref().and_then(unpacker);
    Ok(Case { name, archive, unpacker, logs: logs(run.logs(), &finding), finding, error: None })
}

/// An entry whose run cannot be read still has its finding, or its error.
fn of_batch(folder: &Folder) -> impl Iterator<Item = Case> {
    folder.jobs().iter().zip(folder.entries()).map(|(job, entry)| {
        let run = StoredRun::open(&folder.run_of(&job.path))
            .ok()
            .filter(|_| entry.finding != Finding::default());
        let logs = run.map(|run| logs(run.logs(), &entry.finding)).unwrap_or_default();
        let (archive, unpacker) =
            (job.input().map(|it| it.to_path_buf()), job.input().and_then(|it| unpacker(it)));
        Case {
            name: entry.archive,
            finding: entry.finding,
            error: entry.error,
            archive,
            unpacker,
            logs,
        }
    })
}

/// A batch may have many packs, of which a question touches few.
fn unpacker(archive: &Path) -> Option<Unpacker> {
    // Unpacking one that cannot be read tells why.
    if setup::is_packed(archive) == Some(false) {
        return None;
    }
    let (archive, kept) = (archive.to_owned(), OnceLock::new());
    Some(Box::new(move || {
        let unpacked = setup::unpack(&archive).map_err(|error| error.lines.join("; "))?;
        Ok(kept.get_or_init(|| unpacked).as_ref().map_or(archive.clone(), Unpacked::path))
    }))
}

/// A log that has gone stays listed, so that a search of it fails instead of finding nothing.
fn logs(kept: Vec<KeptLog>, finding: &Finding) -> Vec<Log> {
    let stored = kept
        .into_iter()
        .map(|KeptLog { source, origin, facts, text }| (source, Some(origin), facts, text));
    let cited = finding.evidence.iter().map(|line| &line.source);
    let named = cited.chain(finding.attempts.iter().map(|attempt| &attempt.log));
    let mut all = Vec::<Log>::new();
    for (source, origin, mut facts, text) in
        stored.chain(named.map(|source| (source.clone(), None, None, None)))
    {
        if all.iter().any(|log| log.source == source) {
            continue;
        }
        let replay = finding.attempts.iter().find(|attempt| attempt.log == source);
        let origin = replay.map(|attempt| attempt.origin).or(origin);
        let gone = format!("the log {source} is no longer kept with this run");
        let open: Opener = Box::new(move || text.as_ref().ok_or_else(|| gone.clone())?.open());
        // No tool shows it, and a batch's facts are all held at once.
        facts.iter_mut().flatten().for_each(|fact| fact.context = Vec::new());
        all.push(Log { source, origin, open, facts });
    }
    all
}
