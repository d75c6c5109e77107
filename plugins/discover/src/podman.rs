//! Tells Podman from Docker, and learns how it can give a container the GPU's groups.

use std::time::Duration;

use hrr_pipe_sdk::{DeviceGroups, OsText, serde_json};
use hrr_pipe_supervise::Options;
use serde::Deserialize;

const LIMIT: Duration = Duration::from_secs(30);

/// The part of `podman info` that matters here.
#[derive(Deserialize)]
struct Info {
    host: Host,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Host {
    security: Security,
    oci_runtime: Runtime,
    #[serde(default)]
    service_is_remote: bool,
}

#[derive(Deserialize)]
struct Security {
    rootless: bool,
}

#[derive(Deserialize)]
struct Runtime {
    name: String,
}

/// The name does not tell: many distributions install Podman as `docker`.
pub fn is_podman(engine: &[OsText]) -> bool {
    let is_named = engine.iter().any(|word| word.file_name().is_some_and(|name| name == "podman"));
    // Through a link, Podman reports the link's name as its own. Docker always says `Docker`.
    let is_version =
        |text: String| text.starts_with("podman") || text.starts_with("docker version");
    is_named || ask(engine, &["--version"]).is_some_and(is_version)
}

/// None if Podman does not say.
pub fn groups(engine: &[OsText]) -> Option<DeviceGroups> {
    let Info { host } = serde_json::from_str(&ask(engine, &["info", "--format=json"])?).ok()?;
    let can_keep = host.oci_runtime.name.contains("crun") && !host.service_is_remote;
    Some(match (host.security.rootless, can_keep) {
        (false, _) => DeviceGroups::ById,
        (true, true) => DeviceGroups::Keep,
        (true, false) => DeviceGroups::Unavailable,
    })
}

fn ask(engine: &[OsText], question: &[&str]) -> Option<String> {
    let mut command = hrr_pipe_supervise::command(engine);
    command.args(question);
    let answer = hrr_pipe_supervise::output(command, b"", LIMIT, &Options::default()).ok()?;
    answer.status.success().then_some(answer.stdout)
}
