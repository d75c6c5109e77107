//! Finds the emulator's launcher and its configs, and learns which command line it takes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hrr_pipe_sdk::{EmulatorInterface, Result, Stop};
use hrr_pipe_supervise::{Options, is_executable, on_path};

use super::config::Config;

const NAMES: [&str; 2] = ["rocjitsu", "mirage"];
const CONFIG_FOLDERS: [&str; 2] = ["share/rocjitsu/configs", "share/rocjitsu"];
const HELP_LIMIT: Duration = Duration::from_secs(30);

pub fn find(rocm: &Path) -> Result<PathBuf> {
    let bin = rocm.join("bin");
    let packaged = NAMES.into_iter().map(|name| bin.join(name)).filter(|it| is_executable(it));
    packaged.chain(NAMES.into_iter().flat_map(on_path)).next().ok_or_else(|| {
        Stop::skip(
            format!("There is no emulator: neither rocjitsu nor mirage is in {} or on PATH.", bin.display()),
            "Install AMD's emulator (the package `amdrocm-emulation`), or set `ROCM_PATH` to a ROCm that has it.",
        )
    })
}

/// The configs that were installed with the launcher, or else with ROCm.
pub fn configs(program: &Path, rocm: &Path) -> Result<Vec<Config>> {
    // A link on PATH may lead into a package.
    let real = program.canonicalize().ok();
    let own = [Some(program), real.as_deref()].into_iter().flatten();
    let prefixes = own.filter_map(|file| file.ancestors().nth(2)).chain([rocm]);
    let folders = prefixes.flat_map(|prefix| CONFIG_FOLDERS.map(|folder| prefix.join(folder)));
    folders.map(|folder| Config::all_in(&folder)).find(|found| !found.is_empty()).ok_or_else(|| {
        Stop::skip(
            format!("The emulator {} has no config in its share/rocjitsu.", program.display()),
            "Install its configs, or name one with `--set select.emulator-config=FILE`.",
        )
    })
}

/// Later releases give mirage the name `rocjitsu`, so only the help text tells the two apart.
pub fn interface(program: &Path) -> Result<EmulatorInterface> {
    let mut command = hrr_pipe_supervise::command(&[program]);
    command.arg("--help");
    let options = Options { core_limit: Some(0), ..Options::default() };
    let why = match hrr_pipe_supervise::output(command, b"", HELP_LIMIT, &options) {
        Ok(help) => match read_help(&format!("{}\n{}", help.stdout, help.stderr)) {
            Some(interface) => return Ok(interface),
            None if help.status.success() => "it names neither `run` nor `--config`".to_owned(),
            None => help.complaint(),
        },
        Err(error) => error.to_string(),
    };
    Err(Stop::skip(
        format!("The emulator {} gave no usable answer to `--help`: {why}.", program.display()),
        "Repair its installation, or set `ROCM_PATH` to a ROCm with an emulator that starts.",
    ))
}

fn read_help(help: &str) -> Option<EmulatorInterface> {
    let shows_run = help.lines().any(|line| {
        let mut words = line.split_whitespace();
        let command = words.find(|word| *word != "Usage:" && !NAMES.contains(word));
        command == Some("run")
    });
    if shows_run {
        return Some(EmulatorInterface::Mirage);
    }
    help.contains("--config").then_some(EmulatorInterface::Rocjitsu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_command_marks_mirage_and_the_word_in_a_sentence_does_not() {
        let (mirage, rocjitsu) = (EmulatorInterface::Mirage, EmulatorInterface::Rocjitsu);
        assert_eq!(read_help("Commands:\n  run  Start something\n  --config"), Some(mirage));
        assert_eq!(read_help("Usage: rocjitsu run [--config FILE]"), Some(mirage));
        assert_eq!(read_help("  rocjitsu --daemon --config F   only run a server"), Some(rocjitsu));
        assert_eq!(read_help("error while loading shared libraries"), None);
    }
}
