//! Makes the assistant's cases of archives, stored runs and batches. Nothing is replayed.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hrr_pipe_assistant::{Case, Failure, Log, Opener, Unpacker};
use hrr_pipe_runner::batch::Folder;
use hrr_pipe_runner::files::{Protected, WorkDir};
use hrr_pipe_runner::journal::{LogText, StoredLog, StoredRun};
use hrr_pipe_runner::run::{Request, Silent};
use hrr_pipe_runner::unpacked::Unpacked;
use hrr_pipe_sdk::{Finding, Input, Unpack};
use hrr_pipe_supervise::interrupt;

use crate::exit::{Error, Status};
use crate::setup::{self, Choice};

/// The flags that say how an archive is judged.
#[derive(clap::Args)]
pub struct Judging {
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

impl Judging {
    /// The cases, and the trees of their archives.
    pub fn cases(&self, paths: &[PathBuf]) -> Result<(Vec<Case>, Protected), Error> {
        let is_stored = |path: &PathBuf| Folder::is_at(path) || StoredRun::is_at(path);
        let logs = || self.logs.iter().chain(&self.workload_logs);
        let refusal = if logs().any(|log| log == Path::new("-")) {
            Some("this command cannot read a log from stdin; save it to a file")
        } else if logs().next().is_some() && (paths.len() > 1 || paths.iter().any(is_stored)) {
            Some(
                "logs belong to one archive; name it alone, or `run` each and name the stored runs",
            )
        } else if self.pipeline.is_some() && paths.iter().all(is_stored) {
            Some("a stored run has its verdict already; leave out --pipeline")
        } else {
            None
        };
        refusal.map_or(Ok(()), |why| Err(Error::new(Status::USAGE, why)))?;

        let mut cases = Vec::new();
        for path in paths {
            if Folder::is_at(path) {
                cases.extend(of_batch(&Folder::open(path)?));
            } else if StoredRun::is_at(path) {
                cases.push(of_run(path, &StoredRun::open(path)?, reopen)?);
            } else {
                cases.push(self.of_archive(path)?);
            }
        }
        let mut protected = Protected::default();
        if let Some(mut open) = setup::own_open_stage(&setup::host()?) {
            for archive in cases.iter().filter_map(|case| case.archive.as_ref()) {
                protected.extend(setup::trees(&mut open, &Input::new(archive)));
            }
        }
        Ok((cases, protected))
    }

    /// The run is stored for a moment, which leaves its logs unpacked and safe from later changes.
    fn of_archive(&self, path: &Path) -> Result<Case, Error> {
        let (input, choice) =
            (Input::new(path), Choice::new(self.pipeline.as_deref(), "default.toml"));
        let (mut pipeline, protected) =
            setup::load(choice, &[], Some(&input), &mut setup::host()?)?;
        setup::warn_of_unloaded_plugins(&pipeline);
        let usual = setup::work_dir(&protected)?;
        let unpacked = pipeline.unpack(path, &usual)?;
        let request = Request {
            input: Some(unpacked.as_ref().map_or(input, |it| Input::new(&it.path()))),
            logs: self.logs.clone(),
            workload_logs: self.workload_logs.clone(),
            no_replay: true,
            ..Request::default()
        };
        let no_room = |why: &dyn std::fmt::Display| {
            Error::failed(format!("cannot use the work directory: {why}; check its room"))
        };
        let _nothing_left_behind = interrupt::defer();
        let scratch = tempfile::tempdir_in(usual.path().map_err(Error::failed)?);
        let scratch = scratch.map_err(|error| no_room(&error))?;
        let mut work_dir = WorkDir::given(scratch.path(), "TMPDIR", &protected)?;
        work_dir.copy_limit = usual.copy_limit;
        let run = pipeline.run_and_store(&request, &work_dir, &Silent)?;
        run.failures.iter().for_each(|failure| tracing::warn!("{failure}"));

        let stored = StoredRun::open(&run.stored.ok_or_else(|| no_room(&"no run was stored"))?)?;
        let mut case = of_run(path, &stored, hold)?;
        if let Some(unpacked) = unpacked {
            case.archive = Some(Unpack::original(&unpacked.path()));
            case.unpacker = Some(Box::new(move || Ok(unpacked.path())));
        }
        case.error = Some(run.failures.join("; ")).filter(|why| !why.is_empty());
        hrr_pipe_runner::check_interrupt()?;
        Ok(case)
    }
}

fn of_run(name: &Path, run: &StoredRun, opener: fn(LogText) -> Opener) -> Result<Case, Error> {
    let name = name.display().to_string();
    let finding = run.finding()?.ok_or_else(|| {
        Error::failed(format!("the run in {name} never reached a finding; run it again"))
    })?;
    let archive = run.input()?.map(|input| input.path.to_path_buf());
    let unpacker = archive.as_deref().and_then(unpacker);
    Ok(Case { name, archive, unpacker, logs: logs(run, &finding, opener), finding, error: None })
}

/// An entry whose run cannot be read still has its finding, or its error.
fn of_batch(folder: &Folder) -> impl Iterator<Item = Case> {
    folder.inputs().iter().zip(folder.entries()).map(|(input, entry)| {
        let run = StoredRun::open(&folder.run_of(input))
            .ok()
            .filter(|_| entry.finding != Finding::default());
        let logs = run.map(|run| logs(&run, &entry.finding, reopen)).unwrap_or_default();
        let (archive, unpacker) = (Some(input.to_path_buf()), unpacker(input));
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
    if !setup::may_be_packed(archive) {
        return None;
    }
    let (archive, kept) = (archive.to_owned(), OnceLock::new());
    Some(Box::new(move || {
        let unpacked = setup::unpack(&archive).map_err(|error| error.lines.join("; "))?;
        Ok(kept.get_or_init(|| unpacked).as_ref().map_or(archive.clone(), Unpacked::path))
    }))
}

/// A log that has gone stays listed, so that a search of it fails instead of finding nothing.
fn logs(run: &StoredRun, finding: &Finding, opener: fn(LogText) -> Opener) -> Vec<Log> {
    let stored = run
        .logs()
        .into_iter()
        .map(|StoredLog { source, origin, facts, text }| (source, Some(origin), facts, text));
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
        let open = text.map_or_else(|| Box::new(move || Err(gone.clone())) as Opener, opener);
        // No tool shows it, and a batch's facts are all held at once.
        facts.iter_mut().flatten().for_each(|fact| fact.context = Vec::new());
        all.push(Log { source, origin, open, facts });
    }
    all
}

fn reopen(text: LogText) -> Opener {
    Box::new(move || text.open())
}

/// Keeps a file readable after its folder has been removed.
fn hold(mut text: LogText) -> Opener {
    let Ok(file) = File::open(&text.path) else { return reopen(text) };
    text.path = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
    Box::new(move || {
        let _kept_open = &file;
        text.open()
    })
}
