//! The host's end of a worker: calls with a deadline, and an explanation when one dies.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hrr_pipe_sdk::wire::{self, StageInfo};
use hrr_pipe_sdk::{Result, Stop};
use hrr_pipe_supervise::{Group, Options, interrupt, readable};
use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::call::{DEFAULT_DEADLINE, Link};
use super::channel::{self, LEVEL_VARIABLE};

/// How often a wait looks for an interrupt, or for a worker that died and left its socket open.
const TICK: Duration = Duration::from_millis(100);

/// All that it takes to start a stage in a worker.
pub(crate) struct StageSpec {
    pub command: Vec<OsString>,
    pub library: PathBuf,
    pub create: channel::Create,
    pub deadline: Duration,
}

/// A stage in a worker. After a crash, the next call gets a fresh worker.
pub(crate) struct Remote {
    spec: StageSpec,
    worker: Option<Worker>,
    printed: Option<String>,
}

impl Remote {
    pub fn create(spec: StageSpec, idle: Option<Worker>) -> Result<Self> {
        let worker = Some(spec.prepare(idle)?);
        Ok(Self { spec, worker, printed: None })
    }
}

impl StageSpec {
    fn prepare(&self, idle: Option<Worker>) -> Result<Worker> {
        let mut worker = match idle {
            Some(worker) => worker,
            None => Worker::start(&self.command, &self.library)?.0,
        };
        let created = worker.ask(channel::CREATE, &wire::encode(&self.create)?, self.deadline)?;
        created.map_err(|error| wire::decode_stop(&error))?;
        Ok(worker)
    }
}

impl Link for Remote {
    fn call(&mut self, method: &str, data: &[u8]) -> Result<Vec<u8>, String> {
        let worker = self.worker.take().map_or_else(|| self.spec.prepare(None), Ok);
        let answer = worker.and_then(|mut worker| {
            let answer = worker.ask(method, data, self.spec.deadline);
            self.printed = self.printed.take().or(worker.printed.take());
            // A stage that failed may have panicked, and then refuses every call.
            let is_reusable = match &answer {
                Ok(Err(error)) => error == wire::UNSUPPORTED,
                other => other.is_ok(),
            };
            self.worker = is_reusable.then_some(worker);
            answer
        });
        answer.map_err(|stop| wire::encode_stop(&stop))?
    }

    fn stray_output(&self) -> Option<&str> {
        self.printed.as_deref()
    }
}

/// A worker process with one library loaded.
#[derive(Debug)]
pub(crate) struct Worker {
    library: PathBuf,
    group: Group,
    socket: UnixStream,
    /// Its stdout and stderr, until they close.
    pipes: [Option<PipeReader>; 2],
    printed: Option<String>,
    /// When the call under way began, and how long it may take.
    call: (Instant, Duration),
}

impl Worker {
    /// Starts a worker, and returns the stages of its library.
    pub fn start(command: &[OsString], library: &Path) -> Result<(Self, Vec<StageInfo>)> {
        let (socket, theirs) = UnixStream::pair()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let mut command = hrr_pipe_supervise::command(command);
        command.arg(library).env(LEVEL_VARIABLE, LevelFilter::current().to_string());
        command.stdin(OwnedFd::from(theirs)).stdout(their_stdout).stderr(their_stderr);
        let options = Options { core_limit: Some(0), ..Options::default() };
        let mut worker = Self {
            library: library.to_owned(),
            group: Group::spawn(command, &options)?,
            socket,
            pipes: [Some(stdout), Some(stderr)],
            printed: None,
            call: (Instant::now(), DEFAULT_DEADLINE),
        };
        let stages = worker.reply().map_err(|error| worker.explain(&error))?;
        let stages: Vec<serde_json::Value> =
            wire::decode(&stages.map_err(|error| wire::decode_stop(&error))?)?;
        // A stage of a role that this release lacks must not hide the others.
        let known = stages.into_iter().filter_map(|stage| serde_json::from_value(stage).ok());
        Ok((worker, known.collect()))
    }

    pub fn library(&self) -> &Path {
        &self.library
    }

    /// The stage's answer, or why the worker gave none.
    fn ask(&mut self, tag: &str, body: &[u8], limit: Duration) -> Result<Result<Vec<u8>, String>> {
        self.call = (Instant::now(), limit);
        self.socket.set_write_timeout(Some(limit))?;
        let answer = channel::write(&self.socket, tag, body).and_then(|()| self.reply());
        answer.map_err(|error| self.explain(&error))
    }

    fn reply(&mut self) -> io::Result<Result<Vec<u8>, String>> {
        let mut body = Vec::new();
        loop {
            match channel::read(&mut *self, &mut body)?.as_str() {
                channel::OK => return Ok(Ok(body)),
                channel::ERROR => return Ok(Err(String::from_utf8_lossy(&body).into_owned())),
                wire::LOG => self.log(&wire::decode(&body).unwrap_or_default()),
                _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "it sent nonsense")),
            }
        }
    }

    fn log(&self, wire::Event { level, target, message }: &wire::Event) {
        macro_rules! emit {
            ($($level:ident)+) => {
                match level.parse().unwrap_or(Level::DEBUG) {
                    $(Level::$level => tracing::event!(target: "plugin", Level::$level, "{target}: {message}"),)+
                }
            };
        }
        emit!(ERROR WARN INFO DEBUG TRACE);
    }

    fn explain(&mut self, error: &io::Error) -> Stop {
        use io::ErrorKind::{InvalidData, Other, TimedOut, WouldBlock};
        let ended = match error.kind() {
            TimedOut | WouldBlock => {
                let seconds = self.call.1.as_secs();
                return Stop::fail(format!(
                    "it gave no answer in {seconds} s and was stopped; if it is only slow, \
                     raise the stage's `deadline`"
                ));
            }
            InvalidData | Other => None,
            _ => self.group.wait(Duration::from_secs(2)).ok().flatten(),
        };
        Stop::fail(match ended.map(|status| (status.code(), status.signal())) {
            Some((_, Some(signal))) => format!("it crashed with signal {signal}; tell its author"),
            Some((Some(code), _)) => {
                format!("it exited with status {code} without answering; tell its author")
            }
            _ => error.to_string(),
        })
    }

    /// Passes on what the plugin printed, so that it never blocks on a full pipe.
    fn drain(&mut self, which: usize) {
        let mut buffer = [0; 4096];
        let Some(Ok(length @ 1..)) = self.pipes[which].as_mut().map(|pipe| pipe.read(&mut buffer))
        else {
            self.pipes[which] = None;
            return;
        };
        let text = String::from_utf8_lossy(&buffer[..length]);
        for line in text.lines() {
            tracing::info!(target: "plugin", "{} printed: {line}", self.library.display());
        }
        if which == 0 {
            self.printed.get_or_insert(text.into_owned());
        }
    }
}

/// Reads the socket, within the deadline of the call under way.
impl Read for Worker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if interrupt::pending().is_some() {
                return Err(io::Error::other("interrupted"));
            }
            if self.call.0.elapsed() >= self.call.1 {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let open: Vec<_> = (0..2).filter(|&which| self.pipes[which].is_some()).collect();
            let pipes = self.pipes.iter().flatten().map(AsFd::as_fd);
            let ready = readable(&Vec::from_iter(pipes.chain([self.socket.as_fd()])), TICK)?;
            for (&which, _) in open.iter().zip(&ready).filter(|(_, ready)| **ready) {
                self.drain(which);
            }
            if ready.last() == Some(&true) {
                return self.socket.read(buffer);
            }
            if !ready.contains(&true) && self.group.wait(Duration::ZERO)?.is_some() {
                return Ok(0);
            }
        }
    }
}
