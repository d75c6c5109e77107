//! The settings of `hrr/discover`. The variables are those of AMD's scripts.

use std::path::Path;

use hrr_pipe_sdk::{Problem, Result, SettingPath};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const PROGRAM: &str = "hrr-playback";

pub const ENV: &[(&str, &str)] = &[
    ("HRR_PLAYBACK", "playback"),
    ("ROCM_PATH", "rocm-path"),
    ("ROCR_LIB", "rocr-lib"),
    ("HRR_SOURCE", "source"),
    ("HRR_BUILD", "build-dir"),
    ("HRR_ENSURE_BUILD", "build"),
    ("CMAKE_PREFIX_PATH", "cmake-prefix-path"),
    ("CMAKE_BUILD_TYPE", "cmake-build-type"),
    ("HRR_DOCKER_IMAGE", "image"),
    ("HRR_DOCKER_PLAYBACK", "image-playback"),
    ("HRR_DOCKER_EXTRA_LD", "image-libraries"),
    ("HRR_DOCKER_MOUNT_CLR", "overlay"),
    ("CLR_LIB", "clr-lib"),
    ("CLR_BUILD", "clr-build"),
    ("HRR_DOCKER_ROCR_LIB", "overlay-rocr-lib"),
];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    /// Where to replay: "native", "docker", or "auto" for a container if `image` is set.
    pub mode: Mode,
    /// The hrr-playback to use, and no other.
    pub playback: Option<SettingPath>,
    /// More builds to choose from, after those in ROCm and on PATH.
    pub more_playbacks: Vec<SettingPath>,
    /// The ROCm installation. By default /opt/rocm.
    pub rocm_path: Option<SettingPath>,
    /// A folder with a libhsa-runtime64.so.1 to load in place of ROCm's.
    pub rocr_lib: Option<SettingPath>,
    /// Build hrr-playback from `source`, once, if no build fits.
    pub build: bool,
    /// The folder projects/hrr of a checkout of rocm-systems.
    pub source: Option<SettingPath>,
    /// Where to build. By default build-playback in `source`.
    pub build_dir: Option<SettingPath>,
    /// By default the ROCm installation.
    pub cmake_prefix_path: Option<String>,
    /// By default Release.
    pub cmake_build_type: Option<String>,
    /// The container image to replay in. It is never pulled.
    pub image: Option<String>,
    /// The engine's command, such as ["sudo", "-n", "docker"]. By default docker, else podman.
    pub engine: Vec<String>,
    /// Try the engine under `sudo -n` if it refuses this user, as `triage` does.
    pub sudo: bool,
    /// The path of hrr-playback in the image. By default its login shell finds it.
    pub image_playback: Option<String>,
    /// Library folders in the image, separated by colons, to search before /opt/rocm/lib.
    pub image_libraries: Option<String>,
    /// Run this machine's hrr-playback and HIP library in the image.
    pub overlay: bool,
    /// The folder of that HIP library.
    pub clr_lib: Option<SettingPath>,
    /// A CLR build tree, whose hipamd/lib stands in for `clr-lib`.
    pub clr_build: Option<SettingPath>,
    /// The overlay's ROCr folder. By default `rocr-lib`.
    pub overlay_rocr_lib: Option<SettingPath>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Auto,
    Native,
    Docker,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        let problem = match &self.image {
            None if self.mode == Mode::Docker => Problem::in_setting(
                "mode",
                "a replay in a container needs an image; set HRR_DOCKER_IMAGE",
            ),
            Some(image) if image.is_empty() || image.starts_with('-') => Problem::in_setting(
                "image",
                "this is no image name; write it as rocm/pytorch:latest",
            ),
            _ => return Ok(()),
        };
        Err(problem.into())
    }

    /// The image, if the replay is to run in a container.
    pub fn image(&self) -> Option<&str> {
        self.image.as_deref().filter(|_| self.mode != Mode::Native)
    }

    pub fn rocm(&self) -> &Path {
        self.rocm_path.as_deref().unwrap_or(Path::new("/opt/rocm"))
    }

    pub fn without_building(&self) -> Self {
        Self { build: false, ..self.clone() }
    }
}
