//! The settings of `hrr/replay`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use hrr_pipe_sdk::{Problem, Result, SettingPath, Stop, text};
use regex_syntax::hir::{Hir, HirKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const PLAYBACK: &str = "{playback}";
pub const OPTIONS: &str = "{options}";
pub const ARGS: &str = "{args}";
pub const INPUT: &str = "{input}";
pub const REPEAT: &str = "{repeat}";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    /// Seconds that a replay may take. 0 is no bound. By default 1800, or 14400 on an emulator.
    pub timeout: Option<u64>,
    /// Seconds that it may go without progress. 0 is no bound. By default 600, or 3600 on an emulator.
    pub stall: Option<u64>,
    /// Seconds that it may take to show its first progress. By default the same as `stall`.
    pub start_up: Option<u64>,
    /// How many replays to make.
    pub repeat: NonZeroU32,
    /// What to wait for: each "launch"; each "event", which is slower but also pins a fault on a
    /// graph launch or a copy; or "none".
    pub sync: Sync,
    /// Have every event and argument printed, which maps the replay's addresses to the recorded ones.
    pub map_addresses: bool,
    /// Have them printed, and keep the first GiB of the log whole.
    pub verbose: bool,
    /// Have the runtime abort on a GPU fault. Only then does it print the address and the reason.
    pub abort_on_fault: bool,
    /// The core-size limit in bytes. A GPU core dump can be as large as the card's memory.
    pub core_limit: u64,
    /// Seconds between heartbeat lines.
    pub heartbeat: f64,
    /// A public key that the archive must be signed with.
    pub trusted_key: Option<SettingPath>,
    /// More flags, which {args} stands for.
    pub args: Vec<String>,
    /// More environment variables.
    pub env: BTreeMap<String, String>,
    /// The command line. {options} stands for the flags of hrr-playback that the settings above call
    /// for. With {repeat} in it, the tool is started once and repeats by itself.
    pub command: Vec<String>,
    /// A line that shows progress. Its group `counter` must grow, and `done` counts launches.
    pub progress: String,
    /// A line whose group `on` says what the replay is waiting on.
    pub waiting: String,
    /// A line that may be left out of the middle of a long log. The latest line for each text of
    /// its group `latest` stays, and so does a line that `opens` what no dropped line `closes`.
    pub routine: String,
    /// A line that calls for a fresh process.
    pub relaunch: String,
    /// How many fresh processes at most.
    pub relaunches: u32,
    /// Refuse to replay unless the selector chose an emulator.
    pub require_emulator: bool,
}

/// The defaults of `timeout` and `stall`.
pub struct Bounds {
    pub timeout: u64,
    pub stall: u64,
}

impl Bounds {
    pub const GPU: Self = Self { timeout: 1800, stall: 600 };
    /// Playback zeroes each allocation in silence, and an emulator can take 20 minutes for a GiB.
    pub const EMULATOR: Self = Self { timeout: 14_400, stall: 3600 };
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sync {
    Launch,
    Event,
    None,
}

const PROGRESS: &str = r"^\[HRR(?: launch\] seq=| sync (?:begin|done)\] seq=| progress\] [^ ]+ seq=|\] Event |\] T[0-9]+ \[)(?<counter>[0-9]+)(?: kernels?=(?<done>[0-9]+))?";
const WAITING: &str = r"^\[HRR sync begin\] (?<on>.*)";
const RELAUNCH: &str = r"^\[HRR\] Placement: could not reserve .*something else is mapped there";
/// Each form is spelt out to its end, so that a line with a fault glued to it is not routine.
const ROUTINE: &str = concat!(
    r"(?-u)^\[HRR(?:",
    r#" launch\] seq=[\[\]0-9a-zA-Z=, ]+ name="[^"]*""#,
    r#"| sync begin\] seq=(?<opens>\d+) kernel=\d+ name="[^"]*""#,
    r"| sync done\] seq=(?<closes>\d+) kernel=\d+ status=success",
    r"|\] (?:Event \d+:|T\d+ \[\d+\]) (?:__)?hip\w+",
    r"|\] +arg\[\d+\]: (?:ptr|embedded ptr @\+\d+) (?<latest>0x[0-9a-f]+ -> (?:0x[0-9a-f]+|\(nil\)))(?: \(MISSING!\)| \[\w+\])?",
    r"|\] +arg\[\d+\]: embedded ptr @\+\d+ unresolved — left as-is \(possible scalar\)",
    r"|\] +arg\[\d+\]: scalar \d+ bytes = [0-9a-f.]*(?: \(u\d+=\d+\))?",
    r"|\] \w+ D2H validate: \d+ bytes OK \(exact\)",
    r"|\] Loaded (?:code object \w+|fat binary blob) \(\d+ bytes\)(?: -> hipModule_t)?",
    r"|\] \w+: (?:rec=|recorded \w+ |exec )0x[0-9a-f]+(?: on stream (?:0x[0-9a-f]+|\(nil\)))?(?: -> (?:OK|live=0x[0-9a-f]+))?",
    r")$",
);

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: None,
            stall: None,
            start_up: None,
            repeat: NonZeroU32::MIN,
            sync: Sync::Launch,
            map_addresses: true,
            verbose: false,
            abort_on_fault: true,
            core_limit: 0,
            heartbeat: 30.0,
            trusted_key: None,
            args: Vec::new(),
            env: BTreeMap::new(),
            // Last, because an old build takes the value of a flag that it lacks for the archive.
            command: [PLAYBACK, OPTIONS, ARGS, INPUT].map(String::from).into(),
            progress: PROGRESS.to_owned(),
            waiting: WAITING.to_owned(),
            routine: ROUTINE.to_owned(),
            relaunch: RELAUNCH.to_owned(),
            relaunches: 8,
            require_emulator: false,
        }
    }
}

impl Settings {
    pub fn passes_repeat_on(&self) -> bool {
        self.command.iter().any(|word| word.contains(REPEAT))
    }

    pub fn check(&self) -> Result<()> {
        let unless = |fine: bool, message: &str| (!fine).then(|| message.to_owned());
        let is_variable = |name: &String| !name.is_empty() && !name.contains('=');
        let mistakes = [
            ("progress", check_pattern(&self.progress, Some("counter"))),
            ("waiting", check_pattern(&self.waiting, Some("on"))),
            ("routine", check_pattern(&self.routine, None)),
            ("relaunch", check_pattern(&self.relaunch, None)),
            ("command", unless(!self.command.is_empty(), "it is empty; name a program")),
            ("command", self.command.iter().find_map(|word| check_word(word))),
            ("heartbeat", unless(self.heartbeat >= 0.0, "expected seconds, 0 or more")),
            (
                "env",
                unless(
                    self.env.keys().all(is_variable),
                    "a variable's name cannot be empty or hold `=`",
                ),
            ),
            (
                "args",
                unless(
                    !self.args.iter().any(|arg| arg == "--repair"),
                    "--repair would rewrite the archive; leave it out",
                ),
            ),
        ];
        let found = mistakes
            .into_iter()
            .filter_map(|(setting, message)| Some(Problem::in_setting(setting, message?)));
        Stop::unless_empty(found.collect())
    }
}

/// Only the syntax is checked here, since compiling would slow down every run.
fn check_pattern(pattern: &str, group: Option<&str>) -> Option<String> {
    match regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern) {
        Err(error) => Some(format!(
            "bad regex: {}",
            error.to_string().lines().last()?.trim_start_matches("error: ")
        )),
        Ok(parsed) => group
            .filter(|group| !pattern.is_empty() && !has_group(&parsed, group))
            .map(|group| format!("the pattern needs a group `(?<{group}>...)`")),
    }
}

fn has_group(pattern: &Hir, name: &str) -> bool {
    matches!(pattern.kind(), HirKind::Capture(group) if group.name.as_deref() == Some(name))
        || pattern.kind().subs().iter().any(|part| has_group(part, name))
}

fn check_word(word: &str) -> Option<String> {
    let known = [PLAYBACK, OPTIONS, ARGS, INPUT, REPEAT];
    if let Some(list) =
        [OPTIONS, ARGS].into_iter().find(|list| word.contains(list) && word != *list)
    {
        return Some(format!("{list} stands for several words, so it must be a word of its own"));
    }
    let names = word.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    // Other braces, such as a shell's `${HOME}`, are the command's own.
    let unknown =
        names.filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase()));
    let unknown =
        unknown.map(|name| format!("{{{name}}}")).find(|name| !known.contains(&name.as_str()))?;
    Some(format!("unknown placeholder `{unknown}`; {}", text::suggest(&unknown, known)))
}
