//! Finds the stages on offer, and starts them.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use hrr_pipe_sdk::wire::{self, StageInfo};
use hrr_pipe_sdk::{Problem, Result, Stop};
use serde_json::{Map, Value};

use crate::link::call::{DEFAULT_DEADLINE, Link};
use crate::link::channel;
use crate::link::local::BuiltIn;
use crate::link::remote::{Remote, StageSpec, Worker};
use crate::offer::Offer;
use crate::stage::RunningStage;

/// Every stage on offer.
#[derive(Debug)]
pub struct Host {
    offers: Vec<Offer>,
    worker_command: Vec<OsString>,
    /// The workers that described their libraries, kept to save starting them again.
    idle: RefCell<Vec<Worker>>,
}

impl Host {
    /// The stages linked into this program. `worker_command`, with a library's path appended, must
    /// start this program and have it call [`worker::serve`](crate::worker::serve).
    pub fn built_in(worker_command: Vec<OsString>) -> Result<Self> {
        let stages: Vec<StageInfo> = wire::decode(&BuiltIn::describe_all()?)?;
        let offers = stages
            .into_iter()
            .map(|info| Offer { info, library: None, name_clash: None })
            .collect();
        Ok(Self { offers, worker_command, idle: RefCell::default() })
    }

    /// Adds a library's stages. A name that is taken keeps its first meaning.
    pub fn load(&mut self, library: &Path) -> Vec<Problem> {
        let problem = |message: String| Problem::at(library.display().to_string(), message);
        let (worker, stages) = match Worker::start(&self.worker_command, library) {
            Ok(started) => started,
            Err(stop) => return vec![problem(stop.to_string())],
        };
        self.idle.get_mut().push(worker);
        let mut problems = Vec::new();
        for info in stages {
            let Some(first) = self.offers.iter_mut().find(|offer| offer.info.name == info.name)
            else {
                self.offers.push(Offer {
                    info,
                    library: Some(library.to_owned()),
                    name_clash: None,
                });
                continue;
            };
            let (name, location) = (&info.name, first.location());
            let clash = problem(format!(
                "its stage `{name}` is already {location}; rename or remove one of them"
            ));
            if first.library.as_deref().and_then(Path::parent) == library.parent() {
                first.name_clash = Some(clash.clone());
            }
            problems.push(clash);
        }
        problems
    }

    /// Every stage, the built-in ones first.
    pub fn offers(&self) -> &[Offer] {
        &self.offers
    }

    /// The stage of this name.
    pub fn offer(&self, name: &str) -> Option<&Offer> {
        self.offers.iter().find(|offer| offer.info.name == name)
    }

    /// Starts a stage outside any pipeline, with its default settings and its role as its id.
    pub fn start_with_defaults(&self, name: &str) -> Option<RunningStage> {
        let offer = self.offer(name)?;
        self.start(&offer.info.role.to_string(), offer, &Map::new().into(), DEFAULT_DEADLINE).ok()
    }

    /// Starts a stage. Only wrong settings are an error here: any other failure is kept for the
    /// stage's first call, so that it ends up in a finding.
    pub(crate) fn start(
        &self,
        id: &str,
        offer: &Offer,
        settings: &Value,
        deadline: Duration,
    ) -> Result<RunningStage, Vec<Problem>> {
        let (name, settings) = (offer.info.name.as_str(), settings.to_string());
        let link: Result<Box<dyn Link>> = match &offer.library {
            None => BuiltIn::create(name, settings).map(|link| Box::new(link) as _),
            Some(library) => {
                let mut idle = self.idle.borrow_mut();
                let worker =
                    idle.iter().position(|w| w.library() == library).map(|at| idle.remove(at));
                let spec = StageSpec {
                    command: self.worker_command.clone(),
                    library: library.clone(),
                    create: channel::Create { name: name.to_owned(), settings },
                    deadline,
                };
                Remote::create(spec, worker).map(|link| Box::new(link) as _)
            }
        };
        match link {
            Err(Stop::Invalid { problems }) => Err(problems),
            link => Ok(RunningStage::new(id, offer.clone(), link)),
        }
    }
}

#[cfg(test)]
mod tests {
    use hrr_pipe_sdk::{Attempt, Classify, Finding, NoSettings, Stage, register};

    use super::*;

    /// Panics on a finding that has a note.
    struct Fragile;

    impl Stage for Fragile {
        const NAME: &str = "test/fragile";
        const ABOUT: &str = "";
        type Settings = NoSettings;

        fn new(_: NoSettings) -> Result<Self> {
            Ok(Self)
        }
    }

    impl Classify for Fragile {
        fn classify(&mut self, _: &Attempt, finding: &mut Finding) -> Result<()> {
            assert!(finding.notes.is_empty(), "on purpose");
            finding.note("classified");
            Ok(())
        }
    }

    register!(Fragile as classify);

    #[test]
    fn a_built_in_stage_that_panicked_on_one_input_judges_the_next() {
        let host = Host::built_in(Vec::new()).unwrap();
        let mut stage = host.start_with_defaults(Fragile::NAME).unwrap();
        let mut poison = Finding::default();
        poison.note("poison");
        let failure = stage.judge(&Attempt::default(), &poison).unwrap_err();
        assert_eq!(failure.to_string(), "it panicked: on purpose");
        let next = stage.judge(&Attempt::default(), &Finding::default()).unwrap();
        assert_eq!(next.notes, ["classified"]);
    }
}
