//! A loop over one replayer and a judge, on stages that take a shell script for a capture.

#![cfg(test)]

use std::fs::{self, File};
use std::path::Path;

use hrr_pipe_host::{PipelineName, Protected};
use hrr_pipe_runner::files::WorkDir;
use hrr_pipe_runner::{CouldNotRun, Installation, Judge, Replayer, Session, Silent, Troubles};
use hrr_pipe_sdk::*;

macro_rules! stages {
    ($($stage:ident $(($state:ty))? as $role:ident;)+) => {
        const ROLES: &[&str] = &[$(stringify!($role)),+];
        $(
            #[derive(Default)]
            struct $stage $(($state))?;

            impl Stage for $stage {
                const NAME: &str = concat!("test/", stringify!($role));
                const ABOUT: &str = "";
                type Settings = NoSettings;

                fn new(_: NoSettings) -> Result<Self> {
                    Ok(Self::default())
                }
            }

            register!($stage as $role);
        )+
    };
}

stages! {
    Script as open;
    OneGpu as select;
    RunIt as replay;
    Words(String) as parse;
    Boom as classify;
    Explain as diagnose;
    Nothing as merge;
    NoFormats as report;
}

impl Open for Script {
    fn open(&mut self, input: &Input) -> Result<Opened> {
        let mut opened = Opened::default();
        opened.cases.push(testing::case(&input.path.to_string_lossy())?);
        Ok(opened)
    }
}

impl Select for OneGpu {
    fn select(&mut self, case: &mut Case) -> Result<Devices> {
        let (mut devices, mut device) = (Devices::default(), Device::default());
        device.lock = Some(OsText::new(case.slots.need::<Capture>()?.path.with_file_name("lock")));
        devices.candidates.push(device);
        Ok(devices)
    }
}

impl Replay for RunIt {
    fn plan(&mut self, case: &mut Case) -> Result<Plan> {
        let script = case.slots.need::<Capture>()?.path;
        if !script.exists() {
            return Err(Stop::skip("There is no script.", ""));
        }
        let mut plan = Plan::default();
        plan.command = vec![OsText::new("/bin/sh"), script];
        Ok(plan)
    }
}

impl Parse for Words {
    fn begin(&mut self, _: &LogStart) -> Result<()> {
        self.0.clear();
        Ok(())
    }

    fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        self.0 += &String::from_utf8_lossy(chunk);
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<Fact>> {
        Ok(self.0.lines().take(1).map(|word| Fact::new(word, 1, word)).collect())
    }
}

impl Classify for Boom {
    fn classify(&mut self, attempt: &Attempt, finding: &mut Finding) -> Result<()> {
        for (word, class) in [("boom", FaultClass::HANG), ("fine", FaultClass::REPLAY_PASS)] {
            if let Some(fact) = attempt.facts(word).next() {
                finding.decide(class, Outcome::Unknown, Owner::Workload);
                finding.cite(fact);
            }
        }
        Ok(())
    }
}

impl Diagnose for Explain {
    fn diagnose(&mut self, _: &Attempt, finding: &mut Finding) -> Result<()> {
        finding.note("diagnosed");
        Ok(())
    }
}

impl Merge for Nothing {
    fn merge(&mut self, _: Results) -> Result<Finding> {
        Ok(Finding::default())
    }
}

impl Report for NoFormats {
    fn formats(&self) -> Vec<String> {
        Vec::new()
    }

    fn render(&mut self, _: &Finding, _: &str) -> Result<String> {
        Ok(String::new())
    }
}

fn load(folder: &Path) -> Session {
    let stage = |role| format!("[[stage]]\nid = '{role}'\nuse = 'test/{role}'\n");
    let file = folder.join("pipeline.toml");
    fs::write(&file, ROLES.iter().map(stage).collect::<String>()).unwrap();
    Session::load(Installation::default(), PipelineName::Typed(file), Vec::new(), None).unwrap()
}

#[test]
fn one_replayer_keeps_its_gpu_over_a_failure_a_pass_and_an_input_that_cannot_run() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    fs::write(home.join("fails"), "echo boom").unwrap();
    fs::write(home.join("passes"), "echo fine").unwrap();
    let is_locked = || File::open(home.join("lock")).unwrap().try_lock().is_err();
    let (mut session, work_dir) = (load(home), WorkDir::given(home, "", &Protected::default()));
    let work_dir = work_dir.unwrap();
    let mut replayer = Replayer::new(&work_dir, &Silent);

    let mut trial = |name: &str, diagnose: bool| -> Result<_, CouldNotRun> {
        let mut troubles = Troubles::default();
        let (mut input, mut opened) = session.open(&Input::new(&home.join(name)), &work_dir)?;
        let (pipeline, log) = (session.pipeline(), home.join(format!("{name}.log")));
        let ready = replayer.prepare(pipeline, &mut input, &mut opened.cases[0], &mut troubles)?;
        let (log, end) = replayer.replay(pipeline, &ready, &log, false)?.finish(&mut troubles)?;
        let judge = Judge::new(pipeline, &mut troubles);
        let judge = if diagnose { judge } else { judge.without_diagnosis() };
        let finding = judge.replay(ready.case, log, &end).judged.finding;
        Ok((finding.outcome, finding.notes))
    };
    assert_eq!(trial("fails", true).unwrap(), (Outcome::Hang, vec!["diagnosed".to_owned()]));
    assert!(is_locked());
    assert!(
        matches!(trial("gone", false), Err(CouldNotRun::Halted(by)) if by[0].stage == "replay")
    );
    assert!(is_locked());
    assert_eq!(trial("passes", false).unwrap(), (Outcome::Pass, Vec::new()));
    // Its log is there already.
    assert!(matches!(trial("passes", false), Err(CouldNotRun::Failed(_))));
    drop(replayer);
    assert!(!is_locked());
}
