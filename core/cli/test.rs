//! `hrr-pipe test`: folders of logs, each with the finding that it should give.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hrr_pipe_host::PipelineName;
use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::{Request, Session, Silent};
use hrr_pipe_sdk::document::Document;
use hrr_pipe_sdk::{Address, Input, text};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::exit::{Error, Status};
use crate::flags::SetFlags;
use crate::{console, setup};

const ARCHIVES: [&str; 6] =
    ["archive", "archive.tar", "archive.tar.gz", "archive.tgz", "archive.tar.zst", "archive.zip"];
const LOGS: [&str; 2] = ["replay.log", "info.txt"];
const WORKLOAD_LOG: &str = "workload.log";
const EXPECTED: &str = "expected.json";

#[derive(clap::Args)]
pub struct Test {
    /// A pipeline file or name
    pipeline: PathBuf,
    /// A case, or a folder of cases. A case holds expected.json, and any of replay.log, info.txt,
    /// workload.log and archive/ (or archive.tar.gz, archive.zip, ...)
    #[arg(required = true)]
    cases: Vec<PathBuf>,
    /// Replay the cases that have an archive and no saved log
    #[arg(long)]
    replay: bool,
    #[command(flatten)]
    sets: SetFlags,
}

/// An `expected.json`.
#[derive(Deserialize)]
struct Expected {
    /// Keys of the finding with their values. An object need list only some of its keys.
    #[serde(default)]
    expect: Map<String, Value>,
    /// Keys of the finding, each with fragments that its text must hold.
    #[serde(default)]
    expect_contains: BTreeMap<String, Vec<String>>,
    /// These, such as `why`, are for its readers.
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Test {
    pub fn run(self) -> Result<Status, Error> {
        let pipeline = PipelineName::Typed(self.pipeline.clone());
        let mut session = setup::session(pipeline, self.sets.all.clone(), None)?;
        if self.replay {
            session.pipeline().check_for_replay()?;
        }
        let work_dir = setup::work_dir(session.protected())?;
        let cases =
            self.cases.iter().map(|path| find_cases(path)).collect::<Result<Vec<_>, _>>()?.concat();

        let mut failed = 0;
        for case in &cases {
            let wrong =
                self.differences(&mut session, case, &work_dir).unwrap_or_else(|error| error.lines);
            hrr_pipe_runner::check_interrupt()?;
            failed += usize::from(!wrong.is_empty());
            let headline =
                format!("{:4} {}", if wrong.is_empty() { "ok" } else { "FAIL" }, case.display());
            let lines =
                [headline].into_iter().chain(wrong.iter().map(|line| format!("       {line}")));
            console::print_listing(
                &lines.map(|line| text::escape(&line) + "\n").collect::<String>(),
            )?;
        }
        console::print_listing(&format!("{} passed, {failed} failed\n", cases.len() - failed))?;
        Ok(if failed == 0 { Status::OK } else { Status::FAILED })
    }

    fn differences(
        &self,
        session: &mut Session,
        case: &Path,
        work_dir: &WorkDir,
    ) -> Result<Vec<String>, Error> {
        let expected = read_expected(&case.join(EXPECTED))?;
        let present = |names: &[&str]| -> Vec<_> {
            names.iter().map(|name| case.join(name)).filter(|path| path.exists()).collect()
        };
        let request = Request {
            notes: Vec::new(),
            input: present(&ARCHIVES).first().map(|path| Input::new(path)),
            logs: present(&LOGS),
            workload_logs: present(&[WORKLOAD_LOG]),
            no_replay: !self.replay,
            allow_missing_logs: false,
            allow_empty_logs: false,
        };
        if request.input.is_none() && request.logs.is_empty() && request.workload_logs.is_empty() {
            return Err(Error::failed("there is nothing to judge; add a replay.log"));
        }
        let run = session.run(&request, work_dir, &Silent)?;
        let (finding, mut wrong) = (serde_json::json!(run.finding), run.failures);
        compare("", &expected.expect.into(), &finding, &mut wrong);
        for (key, fragments) in &expected.expect_contains {
            let lacking = fragments.iter().filter(|fragment| !mentions(&finding[key], fragment));
            wrong.extend(
                lacking.map(|fragment| format!("{key}: expected {fragment:?} in {}", finding[key])),
            );
        }
        Ok(wrong)
    }
}

fn find_cases(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.join(EXPECTED).exists() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().map_err(|error| {
        Error::failed(format!(
            "cannot list the cases in {}: {error}; name a folder of cases",
            path.display()
        ))
    })?;
    let mut cases: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    // A log with no expectation is a case that someone forgot to finish, and must not pass unseen.
    let parts = [&[EXPECTED, WORKLOAD_LOG][..], &LOGS, &ARCHIVES].concat();
    cases.retain(|case| parts.iter().any(|name| case.join(name).exists()));
    cases.sort();
    if cases.is_empty() {
        let path = path.display();
        return Err(Error::failed(format!(
            "there is no case in {path}; each is a folder with an {EXPECTED}"
        )));
    }
    Ok(cases)
}

fn read_expected(path: &Path) -> Result<Expected, Error> {
    let document = Document::read(path).map_err(|problem| Error::failed(problem.to_string()))?;
    let expected: Expected = serde_json::from_str(document.text()).map_err(|error| {
        let rule = "; it must be one JSON object, with no comments or trailing commas";
        let hint = if error.is_data() { "" } else { rule };
        Error::failed(format!("{}: {error}{hint}", path.display()))
    })?;
    // A check under a misspelt key would never be made, and the case would pass.
    if let Some(key) = expected.others.keys().find(|key| key.to_lowercase().starts_with("expec")) {
        let fix = text::suggest(key, ["expect", "expect_contains"]);
        return Err(Error::failed(format!("{}: `{key}` checks nothing; {fix}", path.display())));
    }
    if expected.expect.is_empty() && expected.expect_contains.is_empty() {
        return Err(Error::failed(format!(
            "{} expects nothing; list keys under \"expect\"",
            path.display()
        )));
    }
    Ok(expected)
}

fn compare(at: &str, expected: &Value, got: &Value, wrong: &mut Vec<String>) {
    let address = |text: &str| text.parse::<Address>().ok().filter(|_| text.starts_with("0x"));
    let same = match (expected, got) {
        (Value::Object(expected), Value::Object(got)) => {
            for (key, expected) in expected {
                let at = if at.is_empty() { key.clone() } else { format!("{at}.{key}") };
                match got.get(key) {
                    Some(got) => compare(&at, expected, got, wrong),
                    None if expected.is_null() && at.starts_with("details.") => {}
                    None => wrong.push(format!(
                        "{at}: no such key; {}",
                        text::suggest(key, got.keys().map(String::as_str))
                    )),
                }
            }
            true
        }
        (Value::Array(expected), Value::Array(got)) if expected.len() == got.len() => {
            for (index, (expected, got)) in expected.iter().zip(got).enumerate() {
                compare(&format!("{at}[{index}]"), expected, got, wrong);
            }
            true
        }
        (Value::String(a), Value::String(b)) => {
            a == b || address(a).is_some_and(|a| Some(a) == address(b))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => expected == got,
    };
    if !same {
        wrong.push(format!("{at}: expected {expected}, got {got}"));
    }
}

fn mentions(value: &Value, fragment: &str) -> bool {
    match value {
        Value::String(text) => text.contains(fragment),
        Value::Array(items) => items.iter().any(|item| mentions(item, fragment)),
        Value::Object(entries) => entries.values().any(|entry| mentions(entry, fragment)),
        _ => false,
    }
}
