//! A stage's settings, weakest first: its defaults, the files, the environment, the flags.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use hrr_pipe_sdk::wire::{self, StageInfo};
use hrr_pipe_sdk::{OsText, Problem, Role, text};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::check::Offered;
use super::file::Declared;

/// A setting from the command line.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Override {
    /// The stage to change.
    pub target: Target,
    /// The setting, or `setting.key` for one entry of a table.
    pub key: String,
    /// The value. It is read as TOML unless the setting takes only text.
    pub text: OsString,
    /// The flag, for messages.
    pub place: String,
}

/// Which stage an [`Override`] is for.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Target {
    /// The stage with this id, which must exist.
    Id(String),
    /// The stages of this role that have the setting. One must, if there are any.
    Role(Role),
    /// The same, except that it yields to the files and the environment, and may go unused.
    Default(Role),
}

impl Override {
    fn applies(&self, stage: &Declared, info: &StageInfo) -> bool {
        match &self.target {
            Target::Id(id) => *id == stage.id.value,
            Target::Role(role) | Target::Default(role) => {
                *role == info.role && schema_of(info, &self.key).is_some()
            }
        }
    }
}

/// Reports the overrides that would change nothing.
pub(super) fn check_targets(
    overrides: &[Override],
    stages: &[Offered],
    problems: &mut Vec<Problem>,
) {
    let unused = |o: &&Override| !stages.iter().any(|(stage, offer)| o.applies(stage, &offer.info));
    for Override { target, key, place, .. } in overrides.iter().filter(unused) {
        let message = match target {
            Target::Id(id) => {
                let hint =
                    text::suggest(id, stages.iter().map(|(stage, _)| stage.id.value.as_str()));
                Some(format!("the pipeline has no stage `{id}`; {hint}"))
            }
            Target::Role(role) => {
                stages.iter().find(|(_, offer)| offer.info.role == *role).map(|(_, offer)| {
                    format!("`{}` has no setting `{key}`; leave the flag out", offer.info.name)
                })
            }
            Target::Default(_) => None,
        };
        problems.extend(message.map(|message| Problem::at(place, message)));
    }
}

/// What a stage is started with.
pub(super) struct Settings<'a> {
    info: &'a StageInfo,
    pub values: Map<String, Value>,
    /// The paths among them, each with the place that names it.
    pub paths: Vec<(String, PathBuf)>,
    places: BTreeMap<String, String>,
    stage_place: String,
}

pub(super) fn resolve<'a>(
    stage: &Declared,
    info: &'a StageInfo,
    overrides: &[Override],
    problems: &mut Vec<Problem>,
) -> Settings<'a> {
    let mut settings = Settings {
        info,
        values: Map::new(),
        paths: Vec::new(),
        places: BTreeMap::new(),
        stage_place: stage.name.place.clone(),
    };
    let (defaults, flags): (Vec<_>, Vec<_>) = overrides
        .iter()
        .filter(|flag| flag.applies(stage, info))
        .partition(|flag| matches!(flag.target, Target::Default(_)));
    for flag in defaults {
        problems.extend(settings.set_text(&flag.key, &flag.text, &flag.place).err());
    }
    for (key, (written, folder)) in &stage.with {
        problems.extend(settings.set(key, written.value.clone(), &written.place, folder).err());
    }
    for (variable, key) in &info.env {
        let Some(text) = std::env::var_os(variable).filter(|text| !text.is_empty()) else {
            continue;
        };
        let set = match schema_of(info, key) {
            Some(schema) if types(schema) == ["boolean"] => {
                settings.set(key, (text == "1").into(), variable, Path::new(""))
            }
            _ => settings.set_text(key, &text, variable),
        };
        problems.extend(set.err());
    }
    for flag in flags {
        problems.extend(settings.set_text(&flag.key, &flag.text, &flag.place).err());
    }
    settings
}

impl Settings<'_> {
    /// Gives a stage's error the place where the setting was written.
    pub fn locate(&self, mut problem: Problem) -> Problem {
        // A setting that holds a file's text is that file's name in the stage's errors.
        let within = problem.place.as_deref().and_then(|place| place.rsplit_once(':'));
        if let Some((key, line)) = within.filter(|(key, _)| self.places.contains_key(*key)) {
            problem = Problem::in_setting(key, format!("at its line {line}: {}", problem.message));
        }
        let written = problem.setting.as_ref().and_then(|key| self.places.get(key));
        problem.place.get_or_insert_with(|| written.unwrap_or(&self.stage_place).clone());
        problem
    }

    fn set(
        &mut self,
        key: &str,
        mut value: Value,
        place: &str,
        folder: &Path,
    ) -> Result<(), Problem> {
        let Some(schema) = schema_of(self.info, key) else {
            let known =
                self.info.settings["properties"].as_object().into_iter().flat_map(Map::keys);
            let hint = text::suggest(key, known.map(String::as_str));
            return Err(Problem::at(
                place,
                format!("`{}` has no setting `{key}`; {hint}", self.info.name),
            ));
        };
        self.anchor_paths(&mut value, schema, place, folder);
        self.values.insert(key.to_owned(), value);
        self.places.insert(key.to_owned(), place.to_owned());
        Ok(())
    }

    fn set_text(&mut self, key: &str, text: &OsStr, place: &str) -> Result<(), Problem> {
        let (key, entry) =
            key.split_once('.').map_or((key, None), |(key, entry)| (key, Some(entry)));
        let schema = schema_of(self.info, key).unwrap_or(&Value::Null);
        let value = match entry {
            None => from_text(text, schema),
            Some(entry) => {
                let mut table =
                    self.values.get(key).and_then(Value::as_object).cloned().unwrap_or_default();
                table.insert(entry.to_owned(), from_text(text, &schema["additionalProperties"]));
                table.into()
            }
        };
        self.set(key, value, place, Path::new(""))
    }

    fn anchor_paths(&mut self, value: &mut Value, schema: &Value, place: &str, folder: &Path) {
        if schema["format"] == wire::PATH_FORMAT {
            let written = OsText::deserialize(&*value).ok();
            if let Some(path) = written.and_then(|path| std::path::absolute(folder.join(path)).ok())
            {
                *value = as_text(path.as_os_str());
                self.paths.push((place.to_owned(), path));
            }
        } else if let Value::Array(items) = value {
            for item in items {
                self.anchor_paths(item, &schema["items"], place, folder);
            }
        }
    }
}

/// The schema of one setting. Settings that are an open table take any key.
fn schema_of<'a>(info: &'a StageInfo, key: &str) -> Option<&'a Value> {
    let others = info.settings.get("additionalProperties").filter(|schema| **schema != false);
    info.settings["properties"].get(key).or(others)
}

/// The JSON types that a schema allows, besides null.
fn types(schema: &Value) -> Vec<&str> {
    let own =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let branches =
        ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let mut all: Vec<_> =
        own.iter().filter_map(Value::as_str).chain(branches.flat_map(types)).collect();
    all.retain(|name| *name != "null");
    all.dedup();
    all
}

fn from_text(text: &OsStr, schema: &Value) -> Value {
    let types = types(schema);
    let parsed = text.to_str().and_then(|text| toml::de::ValueDeserializer::parse(text).ok());
    match parsed.and_then(|toml| Value::deserialize(toml).ok()) {
        _ if types == ["string"] => as_text(text),
        Some(Value::Array(items)) => items.into(),
        _ if types == ["array"] => vec![from_text(text, &schema["items"])].into(),
        value => value.unwrap_or_else(|| as_text(text)),
    }
}

fn as_text(text: &OsStr) -> Value {
    serde_json::to_value(OsText::new(text)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_read_by_the_type_of_its_setting() {
        let read = |text: &str, schema| from_text(text.as_ref(), &schema);
        assert_eq!(read("7", json!({ "type": ["string", "null"] })), json!("7"));
        assert_eq!(read("7", json!({ "type": "integer" })), json!(7));
        assert_eq!(read("seven", json!({ "type": "integer" })), json!("seven"));
        let list = json!({ "type": "array", "items": { "type": "string" } });
        assert_eq!(read("7", list.clone()), json!(["7"]));
        assert_eq!(read("['a', 'b']", list), json!(["a", "b"]));
    }
}
