//! What this program brings to the runner: its built-in plugins and pipelines, and its folders.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use hrr_pipe_runner::files::{Protected, WorkDir};
use hrr_pipe_runner::host::{DEFAULT_DEADLINE, Host, Running};
use hrr_pipe_runner::pipeline::{Override, Pipeline, Places, Target};
use hrr_pipe_runner::unpacked::Unpacked;
use hrr_pipe_sdk::{Input, OsText, Role, wire};
// The linker drops a crate that nothing names, and its stages with it.
use {
    hrr_pipe_classify as _, hrr_pipe_command as _, hrr_pipe_diagnose as _, hrr_pipe_discover as _,
    hrr_pipe_merge as _, hrr_pipe_open as _, hrr_pipe_parse as _, hrr_pipe_preflight as _,
    hrr_pipe_replay as _, hrr_pipe_report as _, hrr_pipe_select as _,
};

use crate::exit::{Error, Status};

/// The hidden command with which this program becomes a plugin's worker.
pub const WORKER: &str = "__worker";

const WORK_DIR: &str = "HRR_TRIAGE_WORKDIR";
const KEEP_LOG: &str = "HRR_PIPE_KEEP_LOG_MIB";
const UNPACK: &str = "HRR_PIPE_UNPACK_MIB";

const EMBEDDED: &[(&str, &str)] = &[
    ("default.toml", include_str!("../../pipelines/default.toml")),
    ("offline.toml", include_str!("../../pipelines/offline.toml")),
    ("agc-frame-replay.toml", include_str!("../../pipelines/agc-frame-replay.toml")),
];

/// Which pipeline to load.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// A path or a name that the user typed.
    Typed(&'a Path),
    /// A name that a command implies, which is never looked for in the current directory.
    Implied(&'static str),
}

impl<'a> Choice<'a> {
    pub fn new(typed: Option<&'a Path>, implied: &'static str) -> Self {
        typed.map_or(Self::Implied(implied), Self::Typed)
    }
}

pub fn host() -> Result<Host, hrr_pipe_runner::Error> {
    // Unlike `current_exe`, this still works after the binary has been replaced by an upgrade.
    let own = Path::new("/proc/self/exe");
    let program =
        if own.exists() { own.to_owned() } else { std::env::current_exe().unwrap_or_default() };
    Host::built_in(vec![program.into(), WORKER.into()])
        .map_err(|stop| hrr_pipe_runner::Error::Failed(stop.to_string()))
}

/// The user's own folder of pipelines, plugins and endpoints.
pub fn user_config() -> Option<PathBuf> {
    let absolute = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = absolute("XDG_CONFIG_HOME").or_else(|| Some(absolute("HOME")?.join(".config")));
    Some(folder?.join("hrr-pipe"))
}

pub fn places() -> Places {
    let roots: Vec<_> = user_config().into_iter().chain(["/etc/hrr-pipe".into()]).collect();
    let listed = variable("HRR_PIPE_PLUGIN_PATH").unwrap_or_default();
    // An empty entry would mean the current directory.
    let listed = std::env::split_paths(&listed).filter(|dir| !dir.as_os_str().is_empty());
    Places {
        name_may_be_path: false,
        pipeline_dirs: roots.iter().map(|root| root.join("pipelines")).collect(),
        embedded: EMBEDDED,
        plugin_dirs: listed.chain(roots.iter().map(|root| root.join("plugins"))).collect(),
    }
}

/// Loads a pipeline, and returns it with the trees of `input` that must be left alone.
pub fn load(
    choice: Choice,
    overrides: &[Override],
    input: Option<&Input>,
    host: &mut Host,
) -> Result<(Pipeline, Protected), Error> {
    let mut protected = Protected::default();
    if let Some(input) = input
        && let Some(mut open) = own_open_stage(host)
    {
        protected.extend(trees(&mut open, input));
    }
    let mut pipeline = load_outside(choice, overrides, &protected, host)?;
    if let Some(input) = input {
        pipeline.protect(input, &mut protected)?;
    }
    Ok((pipeline, protected))
}

/// Loads a pipeline, of which no part may lie in these trees.
pub fn load_outside(
    choice: Choice,
    overrides: &[Override],
    protected: &Protected,
    host: &mut Host,
) -> Result<Pipeline, hrr_pipe_runner::Error> {
    let (name, name_may_be_path) = match choice {
        Choice::Typed(name) => (name, true),
        Choice::Implied(name) => (Path::new(name), false),
    };
    Pipeline::load(name, overrides, &Places { name_may_be_path, ..places() }, host, protected)
}

/// Our own stage draws an archive's bounds first, because a pipeline from inside the archive could
/// choose a stage that draws them to suit it.
pub fn own_open_stage(host: &Host) -> Option<Running> {
    host.start("open", host.offer("hrr/open")?, &serde_json::Map::new().into(), DEFAULT_DEADLINE)
        .ok()
}

pub fn trees(open: &mut Running, input: &Input) -> Vec<OsText> {
    open.call(wire::PROTECTED, input).unwrap_or_default()
}

pub fn warn_of_unloaded_plugins(pipeline: &Pipeline) {
    for problem in pipeline.warnings.iter().chain(&pipeline.left_out) {
        tracing::warn!("{problem}");
    }
}

pub fn work_dir(protected: &Protected) -> Result<WorkDir, Error> {
    let mut work_dir = match variable(WORK_DIR) {
        Some(path) => WorkDir::given(Path::new(&path), WORK_DIR, protected)?,
        None => WorkDir::temporary("hrr-triage", protected),
    };
    work_dir.copy_limit = size_in(KEEP_LOG)?.unwrap_or(work_dir.copy_limit);
    work_dir.unpack_limit = size_in(UNPACK)?.unwrap_or(work_dir.unpack_limit);
    Ok(work_dir)
}

/// The bytes that a variable gives in MiB.
fn size_in(name: &str) -> Result<Option<u64>, Error> {
    let Some(text) = variable(name) else { return Ok(None) };
    let mib = text.to_str().and_then(|text| text.parse::<u64>().ok()).ok_or_else(|| {
        Error::new(Status::USAGE, format!("{name} must be a whole number of MiB, such as 256"))
    })?;
    Ok(Some(mib.saturating_mul(1 << 20)))
}

/// True as well if the archive cannot be read, so that unpacking it tells why.
#[cfg(feature = "assistant")]
pub fn may_be_packed(archive: &Path) -> bool {
    let ask = || own_open_stage(&host().ok()?)?.call(wire::IS_PACKED, &Input::new(archive)).ok();
    !archive.is_dir() && ask().unwrap_or(true)
}

/// For a command that reads an archive with no pipeline. `None` if it is not packed.
pub fn unpack(archive: &Path) -> Result<Option<Unpacked>, Error> {
    if archive.is_dir() {
        return Ok(None);
    }
    let Some(mut open) = own_open_stage(&host()?) else { return Ok(None) };
    let mut protected = Protected::default();
    protected.extend(trees(&mut open, &Input::new(archive)));
    Ok(Unpacked::by(&mut open, archive, &work_dir(&protected)?)?)
}

pub fn input(path: &Path, pids: &[u32]) -> Input {
    let mut input = Input::default();
    (input.path, input.pids) = (OsText::new(path), pids.to_vec());
    input
}

/// A flag that stands for a setting of the stage with this role.
pub fn flag(place: &str, role: Role, key: &str, value: impl ToString) -> Override {
    let (key, text) = (key.to_owned(), value.to_string().into());
    Override { target: Target::Role(role), key, text, place: place.to_owned() }
}

/// `--set`, for every command that loads a pipeline.
#[derive(clap::Args, Default)]
pub struct Sets {
    /// Change one setting of one stage, such as replay.timeout=600. Repeatable
    #[arg(long = "set", value_name = "ID.KEY=VALUE", value_parser = parse_set)]
    pub all: Vec<Override>,
}

fn parse_set(text: &str) -> Result<Override, String> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.split_once('.')?, value)));
    let ((id, key), value) = parts.ok_or("write it as ID.KEY=VALUE, such as replay.timeout=600")?;
    let (target, place) = (Target::Id(id.to_owned()), format!("--set {id}.{key}"));
    Ok(Override { target, key: key.to_owned(), text: value.into(), place })
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
