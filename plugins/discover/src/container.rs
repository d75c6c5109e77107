//! Finds `hrr-playback` in a container image, or mounts this machine's there.

use std::path::Path;
use std::time::Duration;

use hrr_pipe_sdk::{Checkup, Container, DeviceGroups, Mount, OsText, Playback, Result, Stop};
use hrr_pipe_supervise::{Options, Output, on_path};

use crate::settings::Settings;
use crate::{libraries, native, podman, probe};

/// These images keep ROCm in a Python package.
const VLLM_LIBRARIES: &str = "/opt/python/lib/python3.13/site-packages/_rocm_sdk_core/lib";

const FIND_PLAYBACK: &str = "command -v hrr-playback || ls /opt/rocm/bin/hrr-playback";

/// The init program is a package of its own, and an engine that lacks it names it.
const NO_INIT: [&str; 3] = ["catatonit", "docker-init", "init binary"];

/// Podman's `docker` script prints this before anything else.
const SHIM_NOTICE: &str = "Emulate Docker CLI";

pub fn find(settings: &Settings, image: &str) -> Result<Playback> {
    let mut container = Container::default();
    container.engine = engine(settings)?;
    container.podman = podman::is_podman(&container.engine);
    container.image = image.to_owned();
    let mut playback = Playback::default();
    if settings.overlay {
        overlay(settings, &mut container, &mut playback)?;
    }
    let usual = image.contains("rocm/vllm:").then_some(VLLM_LIBRARIES);
    let extra = settings.image_libraries.as_deref().or(usual).unwrap_or_default().split(':');
    playback
        .library_path
        .extend(extra.filter(|dir| !dir.is_empty()).chain(["/opt/rocm/lib"]).map(OsText::new));

    let files = library_files(&mut container, &playback, settings.sudo)?;
    // Only now is it known whether the engine runs under sudo.
    container.groups = container.podman.then(|| podman::groups(&container.engine)).flatten();
    if !settings.overlay {
        playback.program = OsText::new(match &settings.image_playback {
            Some(path) => path.clone(),
            None => locate(&container)?,
        });
    }
    playback.container = Some(container);
    probe::learn(&mut playback)?;
    libraries::read_versions(&files, &mut playback);
    Ok(playback)
}

/// The engine's command.
fn engine(settings: &Settings) -> Result<Vec<OsText>> {
    let words: Vec<_> = match &settings.engine[..] {
        [] => ["docker", "podman"].into_iter().flat_map(on_path).take(1).map(OsText::new).collect(),
        words => words.iter().map(OsText::new).collect(),
    };
    if words.is_empty() {
        return Err(Stop::fail(
            "HRR_DOCKER_IMAGE is set, but neither docker nor podman is on PATH; install one, or pass `--replay native`",
        ));
    }
    Ok(words)
}

fn overlay(settings: &Settings, container: &mut Container, playback: &mut Playback) -> Result<()> {
    let built = settings.clr_build.as_ref().map(|build| build.join("hipamd/lib"));
    let hip = settings.clr_lib.as_deref().or(built.as_deref()).ok_or_else(|| {
        Stop::fail(
            "HRR_DOCKER_MOUNT_CLR=1 needs the folder of the HIP library; set CLR_LIB or CLR_BUILD",
        )
    })?;
    let rocr = settings.overlay_rocr_lib.as_deref().or(settings.rocr_lib.as_deref());
    let folders: [(Option<&Path>, _, _); 2] =
        [(Some(hip), "/opt/hrr/lib", "CLR_LIB"), (rocr, "/opt/hrr/rocr", "HRR_DOCKER_ROCR_LIB")];
    for (folder, inside, variable) in folders {
        let Some(folder) = folder else { continue };
        // An engine would create a missing folder, and mount it empty.
        if !folder.is_dir() {
            return Err(Stop::fail(format!(
                "{} is no folder; correct {variable}",
                folder.display()
            )));
        }
        container.mounts.push(Mount::new(folder, inside));
        playback.library_path.push(OsText::new(inside));
    }
    playback.program = OsText::new("/opt/hrr/bin/hrr-playback");
    container.mounts.push(Mount::new(native::for_overlay(settings)?, &playback.program));
    Ok(())
}

/// Lists the library folders. As the first probe, it also shows whether the image runs at all.
fn library_files(
    container: &mut Container,
    playback: &Playback,
    may_sudo: bool,
) -> Result<Vec<String>> {
    let script =
        ["sh", "-c", r#"for dir; do ls "$dir" 2>/dev/null; done; exit 0"#, "sh"].map(OsText::new);
    let command = [&script, &playback.library_path[..]].concat();
    let mut listing = probe::run_in_container(container, None, &command)?;
    let failed_with = |output: &Output, words: &str| {
        !output.status.success() && output.stderr.to_lowercase().contains(words)
    };
    if may_sudo && failed_with(&listing, "permission denied") && !on_path("sudo").is_empty() {
        container.engine.splice(0..0, ["sudo", "-n"].map(OsText::new));
        listing = probe::run_in_container(container, None, &command)?;
    }
    if NO_INIT.iter().any(|words| failed_with(&listing, words)) {
        container.lacks_init = true;
        listing = probe::run_in_container(container, None, &command)?;
    }
    // The script itself cannot fail.
    if listing.status.success() {
        return Ok(listing.stdout.lines().map(str::to_owned).collect());
    }
    let image = &container.image;
    // Docker's last line only points at its help.
    let is_cause = |line: &&str| !line.trim().is_empty() && !line.starts_with(SHIM_NOTICE);
    let cause = listing.stderr.lines().find(is_cause).unwrap_or("the engine failed");
    let fix = match cause.to_lowercase() {
        cause if cause.contains("image") => "pull the image, or correct HRR_DOCKER_IMAGE",
        cause if cause.contains("exec") => {
            "the image needs `sh`, and must be built for this machine"
        }
        _ => r#"start the engine and join its group, or set `engine = ["sudo", "-n", "docker"]`"#,
    };
    Err(Stop::fail(format!(
        "cannot run the image {image} (HRR_DOCKER_IMAGE): {}; {fix}",
        cause.trim()
    )))
}

fn locate(container: &Container) -> Result<String> {
    let found =
        probe::run_in_container(container, None, &["sh", "-lc", FIND_PLAYBACK].map(OsText::new))?;
    // A login shell may greet first.
    let path = found
        .stdout
        .lines()
        .map(str::trim)
        .rfind(|line| line.starts_with('/') && found.status.success());
    path.map(str::to_owned).ok_or_else(|| {
        Stop::skip(
            format!("The image {} has no hrr-playback.", container.image),
            "Set `HRR_DOCKER_PLAYBACK` to its path in the image, or mount this machine's with `HRR_DOCKER_MOUNT_CLR=1`.",
        )
    })
}

pub fn checkup(settings: &Settings) -> Checkup {
    let subject = "container engine";
    let Ok(words) = engine(settings) else {
        return Checkup::ok(subject, "none; only a replay in a container needs Docker or Podman");
    };
    let name = words.iter().map(OsText::to_string).collect::<Vec<_>>().join(" ");
    // The client may be set up for a remote daemon, which is not ours to call for no reason.
    if settings.image().is_none() {
        return Checkup::ok(
            subject,
            format!("{name}; it is tried only when HRR_DOCKER_IMAGE is set"),
        );
    }
    if podman::is_podman(&words) && podman::groups(&words) == Some(DeviceGroups::Unavailable) {
        return Checkup::warning(
            subject,
            format!("{name} is a rootless Podman that cannot give a container your groups"),
            "If only a group may open the GPU, run Podman with crun and a local client.",
        );
    }
    let mut command = hrr_pipe_supervise::command(&words);
    command.arg("version");
    let why = match hrr_pipe_supervise::output(
        command,
        b"",
        Duration::from_secs(10),
        &Options::default(),
    ) {
        Ok(output) if output.status.success() => {
            return Checkup::ok(subject, format!("{name} answers"));
        }
        Ok(output) => output.complaint(),
        Err(error) => error.to_string(),
    };
    Checkup::warning(
        subject,
        format!("{name} does not work: {why}"),
        "For replays in a container, start it and join its group.",
    )
}
