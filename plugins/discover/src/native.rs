//! Finds `hrr-playback` on this machine.

use std::path::{Path, PathBuf};

use hrr_pipe_sdk::{OsText, Playback, Result, Stop};
use hrr_pipe_supervise::{is_executable, on_path};

use crate::settings::{PROGRAM, Settings};
use crate::{build, libraries, probe};

/// The first build that reads `format`; else the first that does not say what it reads; else the
/// first. Builds are probed only as far as needed, and remembered in `probed`.
pub fn find(
    settings: &Settings,
    format: Option<u32>,
    probed: &mut Vec<Playback>,
) -> Result<Playback> {
    if let Some(named) = named(settings)? {
        return examine(named, settings, probed).map_err(|why| unusable(named, &why));
    }
    let mut others = Vec::new();
    for program in candidates(settings) {
        match examine(&program, settings, probed) {
            Ok(playback) if format.is_none() || playback.format_version == format => {
                return Ok(playback);
            }
            Ok(playback) => others.push(playback),
            Err(why) => tracing::warn!("{why}"),
        }
    }
    if let Some(silent) = others
        .iter()
        .find(|playback| playback.format_version.is_none() && !playback.flags.is_empty())
    {
        return Ok(silent.clone());
    }
    match build::if_asked(settings)? {
        Some(built) => examine(&built, settings, probed).map_err(Stop::fail),
        None => others.into_iter().next().ok_or_else(|| not_found(settings)),
    }
}

/// The build to mount in a container. It need not run on this machine, so it is not probed here.
pub fn for_overlay(settings: &Settings) -> Result<PathBuf> {
    match named(settings)?.map(Path::to_owned).or_else(|| candidates(settings).into_iter().next()) {
        Some(program) => Ok(program),
        None => build::if_asked(settings)?.ok_or_else(|| not_found(settings)),
    }
}

/// Falling back from a build that the user named would judge the capture with the wrong tool.
fn named(settings: &Settings) -> Result<Option<&Path>> {
    match settings.playback.as_deref() {
        Some(path) if !path.exists() => Err(unusable(path, "it does not exist")),
        Some(path) if !is_executable(path) => Err(unusable(path, "it is not an executable file")),
        path => Ok(path),
    }
}

fn candidates(settings: &Settings) -> Vec<PathBuf> {
    let packaged = settings.rocm().join("bin").join(PROGRAM);
    let more = settings.more_playbacks.iter().map(|path| path.to_path_buf());
    let all =
        [packaged].into_iter().chain(on_path(PROGRAM)).chain(more).chain(build::product(settings));
    let mut found: Vec<PathBuf> = Vec::new();
    for program in all.filter(|program| is_executable(program)) {
        if found.iter().all(|other| other.canonicalize().ok() != program.canonicalize().ok()) {
            found.push(program);
        }
    }
    found
}

fn examine(
    program: &Path,
    settings: &Settings,
    probed: &mut Vec<Playback>,
) -> Result<Playback, String> {
    if let Some(known) = probed.iter().find(|known| *known.program == *program) {
        return Ok(known.clone());
    }
    let mut playback = Playback::default();
    playback.program = OsText::new(program);
    playback.library_path = libraries::path(Some(program), settings);
    probe::learn(&mut playback).map_err(|error| error.to_string())?;
    libraries::read_versions(&libraries::files(&playback.library_path), &mut playback);
    probed.push(playback.clone());
    Ok(playback)
}

fn unusable(program: &Path, why: &str) -> Stop {
    Stop::fail(format!(
        "HRR_PLAYBACK (the setting `playback`) names {}, but {why}; point it at an {PROGRAM} for this machine, or unset it",
        program.display()
    ))
}

fn not_found(settings: &Settings) -> Stop {
    Stop::skip(
        format!("There is no {PROGRAM} in {} or on PATH.", settings.rocm().join("bin").display()),
        "Set `HRR_PLAYBACK` to an hrr-playback, or `HRR_DOCKER_IMAGE` to an image that has one.",
    )
}
