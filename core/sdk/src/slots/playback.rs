//! The `playback` slot.

use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::{CommandLine, OsText, Slot};

/// The replay tool, and what this build of it can do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Playback {
    /// The executable: an absolute path, inside the container if there is one.
    pub program: OsText,
    /// Its `LD_LIBRARY_PATH`, first to last. Empty leaves the variable alone.
    pub library_path: Vec<OsText>,
    /// The flags that its help text names. It ignores all others silently.
    pub flags: Vec<String>,
    /// The one archive format that it reads.
    pub format_version: Option<u32>,
    /// The HIP version that it loads.
    pub hip_version: Option<String>,
    /// The comgr version that it loads.
    pub comgr_version: Option<String>,
    /// Where it runs, if not on the host.
    pub container: Option<Container>,
}

impl Playback {
    /// The value of `LD_LIBRARY_PATH`, or none to leave it alone.
    pub fn library_variable(&self) -> Option<OsText> {
        let folders: Vec<_> = self.library_path.iter().map(|dir| dir.as_os_str()).collect();
        (!folders.is_empty()).then(|| OsText::new(folders.join(":".as_ref())))
    }

    /// Whether this build knows `flag`.
    pub fn supports(&self, flag: &str) -> bool {
        self.flags.iter().any(|known| known == flag)
    }
}

impl Slot for Playback {
    const NAME: &str = "playback";
}

/// A container to replay in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Container {
    /// The command of the engine, such as `["docker"]`.
    pub engine: CommandLine,
    /// Whether the engine is Podman, which passes groups in its own way.
    pub podman: bool,
    /// The image.
    pub image: String,
    /// What it sees of the host besides the archive.
    pub mounts: Vec<Mount>,
    /// How it joins the groups that own the GPUs. None leaves that to `podman`.
    pub groups: Option<DeviceGroups>,
    /// The engine has no init program to run as process 1.
    pub lacks_init: bool,
}

/// How a container joins the groups that own the GPUs' device files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceGroups {
    /// By their ids, under an engine that runs as root.
    ById,
    /// By keeping the user's own, under rootless Podman, which maps ids.
    Keep,
    /// It cannot: to keep groups, rootless Podman needs crun and a local client.
    Unavailable,
}

impl Container {
    /// The words that run `command` in a fresh container, which has no network and can write to
    /// nothing on the host, and then the words that remove that container by force.
    pub fn run(&self, options: &[OsText], command: &[OsText]) -> (CommandLine, CommandLine) {
        // Hosts share a process id among containers, so the time sets runs apart too.
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("hrr-pipe-{}-{now:x}", std::process::id());
        let words = |words: &[&str]| words.iter().map(OsText::new).collect::<Vec<_>>();
        let run = [
            self.engine.clone(),
            // An image's own entry point would take the command for its arguments.
            words(&[
                "run",
                "--rm",
                "--name",
                &name,
                "--pull=never",
                "--network=none",
                "--entrypoint=",
                // SELinux denies the mounts and the devices. The other cure, `:z`, would relabel
                // the user's files for good.
                "--security-opt=label=disable",
            ]),
            // Process 1 ignores signals that it has no handler for, and must reap orphans.
            words(if self.lacks_init { &[] } else { &["--init"] }),
            self.mounts.iter().flat_map(Mount::option).collect(),
            options.to_vec(),
            words(&[&self.image]),
            command.to_vec(),
        ];
        (run.concat(), [self.engine.clone(), words(&["rm", "-f", &name])].concat())
    }
}

/// A host path that a container may read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Mount {
    /// On the host: an absolute path.
    pub from: OsText,
    /// In the container.
    pub to: OsText,
}

impl Mount {
    /// Shows the host's `from` at `to`.
    pub fn new(from: impl AsRef<std::ffi::OsStr>, to: impl AsRef<std::ffi::OsStr>) -> Self {
        Self { from: OsText::new(from), to: OsText::new(to) }
    }

    fn option(&self) -> [OsText; 2] {
        let (from, to) = (self.from.to_string(), self.to.to_string());
        // `-v` has no way to spell a colon, and `--mount` takes CSV.
        if from.contains(':') || to.contains(':') {
            let [from, to] = [from, to].map(|path| path.replace('"', "\"\""));
            let fields = format!(r#"type=bind,"source={from}","target={to}",readonly"#);
            return [OsText::new("--mount"), OsText::new(fields)];
        }
        [OsText::new("-v"), OsText::new(format!("{from}:{to}:ro"))]
    }
}
