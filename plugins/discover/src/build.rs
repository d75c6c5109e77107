//! Builds `hrr-playback` from source with CMake.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use hrr_pipe_sdk::{Result, Stop};
use hrr_pipe_supervise::{Options, is_executable};

use crate::settings::{PROGRAM, Settings};

const LIMIT: Duration = Duration::from_secs(3600);

fn folder(settings: &Settings) -> Option<PathBuf> {
    let beside_source = || Some(settings.source.as_ref()?.join("build-playback"));
    settings.build_dir.as_deref().map(Path::to_owned).or_else(beside_source)
}

/// Where a build puts the program, whether or not there has been one.
pub fn product(settings: &Settings) -> Option<PathBuf> {
    Some(folder(settings)?.join("playback").join(PROGRAM))
}

/// The program, built now unless it exists. None if no build was asked for, or there is no source.
pub fn if_asked(settings: &Settings) -> Result<Option<PathBuf>> {
    let source = settings.source.as_deref().filter(|_| settings.build);
    let (Some(source), Some(folder), Some(program)) = (source, folder(settings), product(settings))
    else {
        return Ok(None);
    };
    if !source.join("CMakeLists.txt").is_file() {
        let source = source.display();
        return Err(Stop::fail(format!(
            "{source} has no CMakeLists.txt; set HRR_SOURCE to projects/hrr in rocm-systems"
        )));
    }
    // Runs that start together wait here for the first one's build.
    let lock = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
    let _held = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(|error| {
        Stop::fail(format!(
            "cannot build in {}: {error}; set HRR_BUILD to a writable folder",
            folder.display()
        ))
    })?;
    if !is_executable(&program) {
        tracing::warn!(
            "building {PROGRAM} in {}, which takes a few minutes, once",
            folder.display()
        );
        build(settings, source, &folder)?;
    }
    Ok(Some(program))
}

fn build(settings: &Settings, source: &Path, folder: &Path) -> Result<()> {
    let rocm = settings.rocm().as_os_str();
    let prefix = settings.cmake_prefix_path.as_ref().map_or(rocm, |path| path.as_ref());
    let definitions = [
        ("ROCM_PATH", rocm),
        ("CMAKE_PREFIX_PATH", prefix),
        ("HRR_BUILD_PLAYBACK", "ON".as_ref()),
        ("HRR_BUILD_TESTS", "OFF".as_ref()),
        ("CMAKE_BUILD_TYPE", settings.cmake_build_type.as_deref().unwrap_or("Release").as_ref()),
    ];
    let mut configure = Command::new("cmake");
    configure.arg("-S").arg(source).arg("-B").arg(folder);
    configure.args(
        definitions
            .map(|(name, value)| OsString::from_iter([format!("-D{name}=").as_ref(), value])),
    );
    let jobs = std::thread::available_parallelism().map_or(1, usize::from);
    let mut compile = Command::new("cmake");
    compile.arg("--build").arg(folder).args(["--target", PROGRAM, "--parallel", &jobs.to_string()]);

    for step in [configure, compile] {
        let output = hrr_pipe_supervise::output(step, b"", LIMIT, &Options::default());
        let output = output
            .map_err(|error| Stop::fail(format!("{error}; building {PROGRAM} needs CMake")))?;
        if !output.status.success() {
            let log = folder.join("hrr-pipe-build.log");
            fs::write(&log, format!("{}{}", output.stdout, output.stderr))?;
            return Err(Stop::fail(format!(
                "cannot build {PROGRAM}: {}; see {}",
                output.complaint(),
                log.display()
            )));
        }
    }
    Ok(())
}
