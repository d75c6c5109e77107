//! Puts a replay under an emulator's launcher, with a runtime folder of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};

use hrr_pipe_sdk::{CommandLine, Emulator, EmulatorInterface, Finding, OsText, Plan};

/// These describe the host's own GPUs, and would hide or rename the emulated ones.
const HOST_GPU_VARIABLES: [&str; 5] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HSA_OVERRIDE_GFX_VERSION",
];

/// Launchers that share a runtime folder read each other's config. A plan may be run many times, so
/// the command itself makes the folder. `mkdir` refuses one that somebody else put there. The config
/// is copied in because mirage writes beside it, which an installation does not allow.
const ENTER: &str =
    r#"mkdir -m 700 "$1" && cp "$2" "$1/gpus.json" || exit 125; shift 2; exec "$@""#;

/// Mirage's session is outside the process group, so it outlives a launcher that we stop.
const LEAVE: &str = r#"
for session in "$1"/session/*; do
    [ -d "$session" ] && MIRAGE_RUNTIME=$1 "$2" session stop --force "${session##*/}"
done
rm -rf "$1"
"#;

/// Wraps a plan that would run on this machine.
pub fn run_under(emulator: &Emulator, plan: &mut Plan) {
    // Not under TMPDIR: the folder holds a socket, whose whole path must fit in 108 bytes.
    let folder = format!("/tmp/hrr-pipe-{:016x}", RandomState::new().hash_one(()));
    plan.env.extend(HOST_GPU_VARIABLES.map(|name| (name.to_owned(), None)));

    let mut launcher = vec![emulator.program.clone()];
    let mut folders = vec![("ROCJITSU_RUNTIME_DIR", folder.clone())];
    if emulator.interface == EmulatorInterface::Mirage {
        launcher.push(OsText::new("run"));
        launcher.extend(env_options(plan));
        // The user's own default profile could name a container, or a backend that uses a real GPU.
        folders.push(("MIRAGE_CONFIG", format!("{folder}/config")));
        folders.push(("MIRAGE_RUNTIME", folder.clone()));
        plan.relayed = true;
    }
    // No `--daemon`: one process needs none, and on a busy host the daemon misses its deadline.
    launcher.extend(["--config", &format!("{folder}/gpus.json"), "--"].map(OsText::new));
    let folders = folders.into_iter().map(|(name, path)| (name.into(), Some(OsText::new(path))));
    plan.env.extend(folders);

    let shell = |script, file: &OsText| -> CommandLine {
        let words = ["/bin/sh", "-c", script, "sh", &folder].map(OsText::new);
        words.into_iter().chain([file.clone()]).collect()
    };
    let command = std::mem::take(&mut plan.command);
    plan.command = [shell(ENTER, &emulator.config), launcher, command].concat();
    plan.clean_up = shell(LEAVE, &emulator.program);
}

/// Mirage clears the environment, so what would reach a native replay and change it is spelled out.
fn env_options(plan: &Plan) -> CommandLine {
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, Some(OsText::new(value)))));
    let is_rocm = |name: &str| ["HIP_", "HSA_", "AMD_"].iter().any(|it| name.starts_with(it));
    let mut env: BTreeMap<_, _> = inherited.filter(|(name, _)| is_rocm(name)).collect();
    env.extend(plan.env.clone());
    let option = |(name, value): (String, Option<OsText>)| {
        let mut assignment = OsString::from(name + "=");
        assignment.push(value?);
        Some([OsText::new("--env"), OsText::new(assignment)])
    };
    env.into_iter().filter_map(option).flatten().collect()
}

pub fn disclose(emulator: &Emulator, finding: &mut Finding) {
    finding.emulated = true;
    finding.emulator_config = Some(emulator.config.to_string());
    finding.note(format!(
        "The replay was emulated by `{}`, and a pass there proves little: timing and addresses \
         differ from a GPU's, and builds from before September 2026 let a null pointer through.",
        emulator.program
    ));
}
