//! Runs a program on one question.

use std::num::NonZeroU64;
use std::process::Command;
use std::time::Duration;

use hrr_pipe_sdk::{Problem, Result, SettingPath, Slots, Stop, text};
use hrr_pipe_supervise::{Options, is_executable};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Program {
    /// The executable, relative to the pipeline file.
    program: SettingPath,
    /// Its arguments.
    #[serde(default)]
    args: Vec<String>,
    /// Seconds that it may take. By default 30.
    answer_within: Option<NonZeroU64>,
    /// Slots that it reads, such as "capture". It is skipped where one is missing.
    #[serde(default)]
    needs: Vec<String>,
}

impl Program {
    pub fn check(&self) -> Result<()> {
        if is_executable(&self.program) {
            return Ok(());
        }
        let message = format!(
            "{} is not an executable file; give its path, or `chmod +x` it",
            self.program.display()
        );
        Err(Problem::in_setting("program", message).into())
    }

    /// No output is the same as `{}`.
    pub fn ask<T: Serialize + DeserializeOwned + Default>(
        &self,
        slots: &Slots,
        question: &impl Serialize,
    ) -> Result<T> {
        if let Some(slot) = self.needs.iter().find(|slot| !slots.has(slot)) {
            let reason = format!("Its program needs the slot `{slot}`, which was not given.");
            return Err(Stop::skip(reason, ""));
        }
        let (name, mut command) = (self.program.display(), Command::new(&*self.program));
        command.args(&self.args);
        let limit = Duration::from_secs(self.answer_within.map_or(30, u64::from));
        let output = hrr_pipe_supervise::output(
            command,
            &serde_json::to_vec(question)?,
            limit,
            &Options::default(),
        )?;
        output.stderr.lines().for_each(|line| tracing::info!("{name}: {line}"));
        if !output.status.success() {
            return Err(Stop::fail(format!("{name} failed: {}", output.complaint())));
        }
        let answer = Some(output.stdout.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
        let answer: Map<String, Value> = serde_json::from_str(answer).map_err(|error| {
            Stop::fail(format!(
                "{name} printed no JSON object ({error}); other output belongs on stderr"
            ))
        })?;
        if answer.contains_key("stop") {
            return Err(read(answer.into())?);
        }
        // Every key has a default, so a misspelt one would otherwise pass unseen.
        let known = serde_json::to_value(T::default())?;
        let known = known.as_object().filter(|known| !known.is_empty());
        match known
            .and_then(|known| Some((answer.keys().find(|key| !known.contains_key(*key))?, known)))
        {
            Some((key, known)) => Err(unknown_key(key, known)),
            None => read(answer.into()),
        }
    }
}

pub fn read<T: DeserializeOwned>(answer: Value) -> Result<T> {
    serde_json::from_value(answer)
        .map_err(|error| Stop::fail(format!("its program's answer is malformed: {error}")))
}

pub fn unknown_key(key: &str, known: &Map<String, Value>) -> Stop {
    let hint = text::suggest(key, known.keys().map(String::as_str));
    Stop::fail(format!("its program answered with the unknown key `{key}`; {hint}"))
}
