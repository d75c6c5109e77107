//! Stages that any program can implement: one JSON value on its stdin, one on its stdout.
//!
//! [`exchange`] runs the program. A stage before the replay gets `{"case": ...}` and answers with
//! its slot. A classifier or diagnoser gets `{"attempt": ..., "finding": ...}` and answers with the
//! keys to change. Any of them may answer with a stop instead, such as `{"stop": "skip", ...}`.

mod exchange;

use hrr_pipe_sdk::{
    Attempt, Case, Classify, Devices, Diagnose, Discover, Finding, Plan, Playback, Preflight,
    Replay, Result, Select, Slot, Stage, Stop, register,
};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::exchange::Program;

macro_rules! stages {
    ($($stage:ident as $role:ident: $about:literal;)+) => {$(
        struct $stage(Program);

        impl Stage for $stage {
            const NAME: &str = concat!("command/", stringify!($role));
            const ABOUT: &str = $about;
            type Settings = Program;

            fn new(program: Program) -> Result<Self> {
                program.check().map(|()| Self(program))
            }
        }

        register!($stage as $role);
    )+};
}

stages! {
    Finder as discover: "Asks a program which replay tool to use";
    Selector as select: "Asks a program which GPUs to use";
    Checker as preflight: "Asks a program whether to go ahead";
    Planner as replay: "Asks a program for the plan of a replay";
    Classifier as classify: "Has a program amend the verdict";
    Diagnoser as diagnose: "Has a program add to the explanation";
}

#[derive(Serialize)]
struct About<'a> {
    case: &'a Case,
}

#[derive(Serialize)]
struct Judge<'a> {
    attempt: &'a Attempt,
    finding: &'a Finding,
}

impl Discover for Finder {
    fn discover(&mut self, case: &mut Case) -> Result<Playback> {
        self.0.ask(&case.slots, &About { case })
    }
}

impl Select for Selector {
    fn select(&mut self, case: &mut Case) -> Result<Devices> {
        self.0.ask(&case.slots, &About { case })
    }
}

impl Preflight for Checker {
    fn check(&mut self, case: &mut Case) -> Result<()> {
        amend(self.0.ask(&case.slots, &About { case })?, &mut case.finding)
    }
}

impl Replay for Planner {
    fn plan(&mut self, case: &mut Case) -> Result<Plan> {
        let plan: Plan = self.0.ask(&case.slots, &About { case })?;
        let masks = plan.env.keys().any(|name| name.ends_with("_VISIBLE_DEVICES"));
        // Such a plan would run on device 0, while another card is locked and named.
        if case.slots.has(Devices::NAME) && !masks && !plan.relayed {
            return Err(Stop::fail(
                "its plan ignores the chosen GPUs; set ROCR_VISIBLE_DEVICES in `env`",
            ));
        }
        if plan.timeout.is_none() {
            return Err(Stop::fail("its plan has no bound; give it a `timeout` in seconds"));
        }
        Ok(plan)
    }
}

impl Classify for Classifier {
    fn classify(&mut self, attempt: &Attempt, finding: &mut Finding) -> Result<()> {
        amend(self.0.ask(&attempt.slots, &Judge { attempt, finding })?, finding)
    }
}

impl Diagnose for Diagnoser {
    fn diagnose(&mut self, attempt: &Attempt, finding: &mut Finding) -> Result<()> {
        amend(self.0.ask(&attempt.slots, &Judge { attempt, finding })?, finding)
    }
}

/// Lists gain the items that they lack and objects the keys, so a program may answer with its
/// additions alone, or with the whole finding.
fn amend(changes: Map<String, Value>, finding: &mut Finding) -> Result<()> {
    let Value::Object(mut keys) = serde_json::to_value(&*finding)? else { return Ok(()) };
    for (key, change) in changes {
        match (keys.get_mut(&key), change) {
            (None, _) => return Err(exchange::unknown_key(&key, &keys)),
            (Some(Value::Array(items)), Value::Array(more)) => {
                let new: Vec<_> = more.into_iter().filter(|item| !items.contains(item)).collect();
                items.extend(new);
            }
            (Some(Value::Object(entries)), Value::Object(more)) => entries.extend(more),
            (Some(value), change) => *value = change,
        }
    }
    *finding = exchange::read(keys.into())?;
    Ok(())
}
