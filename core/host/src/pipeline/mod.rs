//! From a pipeline's name to its running stages.
//!
//! [`file`] reads the file, those that it extends and their [`drop_ins`] into one list. [`settings`]
//! lays the environment and the flags over each stage's `with`. [`check`] puts the stages in order
//! and checks that they fit together. Mistakes are collected, so that one run shows as many as it can.

mod check;
mod drop_ins;
mod file;
mod libraries;
mod places;
mod settings;

use std::path::{Path, PathBuf};
use std::time::Duration;

use hrr_pipe_sdk::{Checkup, Problem, Role, Stop, Vocabulary, text, wire};
use serde_json::{Map, Value};

pub use self::file::schema;
use self::file::{Declared, Layers};
pub use self::places::{PipelineName, Places};
pub use self::settings::{Override, Target};
use crate::host::Host;
use crate::link::call::DEFAULT_DEADLINE;
use crate::protected::Protected;
use crate::stage::RunningStage;

/// A checked pipeline, with its stages started.
pub struct Pipeline {
    /// In the order in which they run.
    stages: Vec<RunningStage>,
    resolved: Vec<ResolvedStage>,
    plugin_dirs: Vec<PathBuf>,
    /// Every file that shaped it, with the place that names it.
    source_files: Vec<(String, PathBuf)>,
    /// Malformed variables that only a replay would use.
    bad_variables: Vec<Problem>,
    /// Libraries that could not be loaded, and that no required stage was missed for.
    pub warnings: Vec<Problem>,
    /// Optional stages that no plugin offers.
    pub left_out: Vec<Problem>,
}

/// A stage with its final settings, as `validate --print` shows it.
#[derive(serde::Serialize)]
pub struct ResolvedStage {
    /// Its id in the pipeline.
    pub id: String,
    /// `plugin/stage`.
    #[serde(rename = "use")]
    pub name: String,
    /// Only where the order of the stages does not say it.
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    /// Its failure does not make the run fail.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<u64>,
    /// Its settings.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub with: Map<String, Value>,
    /// The paths among its settings.
    #[serde(skip)]
    pub files: Vec<PathBuf>,
}

impl Pipeline {
    /// Reads, checks and starts the pipeline `name`. Its plugins are added to `host`.
    pub fn load(
        name: &PipelineName,
        overrides: &[Override],
        places: &Places,
        host: &mut Host,
        protected: &Protected,
    ) -> Result<Self, Vec<Problem>> {
        let Layers { declared, plugin_dirs, files, mut problems } = Layers::read(name, places)?;
        let mut pipeline = Self {
            stages: Vec::new(),
            resolved: Vec::new(),
            plugin_dirs: plugin_dirs.iter().map(|(_, dir)| dir.clone()).collect(),
            source_files: files
                .into_iter()
                .map(|file| (file.display().to_string(), file))
                .collect(),
            bad_variables: Vec::new(),
            warnings: Vec::new(),
            left_out: Vec::new(),
        };
        let libraries = libraries::find(&plugin_dirs, places, &mut pipeline.warnings);
        pipeline
            .source_files
            .extend(libraries.iter().map(|l| (l.display().to_string(), l.clone())));
        pipeline.refuse_inside(protected)?;
        pipeline.warnings.extend(libraries.iter().flat_map(|library| host.load(library)));

        let (mut offered, mut all_offered) = (Vec::new(), true);
        for stage in check::order(declared, &mut problems) {
            let Some(offer) = host.offer(&stage.name.value) else {
                all_offered = false;
                if stage.optional {
                    pipeline.left_out.push(unknown_stage(&stage, host));
                } else {
                    // A library that did not load is the likely cause.
                    problems.append(&mut pipeline.warnings);
                    problems.push(unknown_stage(&stage, host));
                }
                continue;
            };
            problems.extend(offer.name_clash.clone());
            offered.push((stage, offer));
        }
        let phases = check::phases(&mut offered, &mut problems);
        check::roles_and_slots(name.as_path(), &offered, &mut problems);
        // A flag may be meant for the stage that is missing.
        if all_offered {
            settings::check_targets(overrides, &offered, &mut problems);
        }

        for ((stage, offer), phase) in offered.into_iter().zip(phases) {
            let settings = settings::resolve(&stage, &offer.info, overrides, &mut problems);
            if let Some(problem) = settings.paths.iter().find_map(|path| inside(path, protected)) {
                return Err(vec![problem]);
            }
            let deadline = stage.deadline.map_or(DEFAULT_DEADLINE, Duration::from_secs);
            match host.start(&stage.id.value, offer, &settings.values.clone().into(), deadline) {
                Ok(mut running) => {
                    running.optional = stage.optional;
                    running.phase = phase;
                    pipeline.stages.push(running);
                }
                Err(found) => {
                    let found: Vec<_> = found.into_iter().map(|p| settings.locate(p)).collect();
                    if found.iter().all(|problem| only_stops_replays(problem, &offer.info)) {
                        pipeline.bad_variables.extend(found.clone());
                        let stop = Stop::Invalid { problems: found };
                        pipeline.stages.push(RunningStage::stopped(&stage.id.value, offer, stop));
                    } else {
                        problems.extend(found);
                    }
                }
            }
            let files = settings.paths.iter().map(|(_, path)| path.clone()).collect();
            pipeline.source_files.extend(settings.paths);
            pipeline.resolved.push(ResolvedStage {
                id: stage.id.value,
                name: stage.name.value,
                after: stage.after.filter(|_| phase != offer.info.role).map(|after| after.value),
                optional: stage.optional,
                deadline: stage.deadline,
                with: settings.values,
                files,
            });
        }
        if problems.is_empty() {
            return Ok(pipeline);
        }
        Err([problems, pipeline.bad_variables].concat())
    }

    /// Refuses to replay with a malformed variable. Loading accepts one, since a name such as
    /// `GPU` may have been set for another program, and must not keep a log from being judged.
    pub fn check_for_replay(&self) -> Result<(), Vec<Problem>> {
        match self.bad_variables.is_empty() {
            true => Ok(()),
            false => Err(self.bad_variables.clone()),
        }
    }

    /// Loads the plugins of the standard places, for a listing with no pipeline.
    pub fn load_plugins(places: &Places, host: &mut Host) -> Vec<Problem> {
        let mut problems = Vec::new();
        for library in libraries::find(&[], places, &mut problems) {
            problems.extend(host.load(&library));
        }
        problems
    }

    /// Has each stage make the checks that a run skips for speed.
    pub fn validate(&mut self) -> Vec<Problem> {
        let known = self.vocabulary();
        let check = |stage: &mut RunningStage| {
            let known = known.as_ref().filter(|_| stage.role() == Role::Classify);
            match stage
                .validate()
                .and_then(|()| known.map_or(Ok(()), |it| stage.validate_facts(it)))
            {
                Ok(()) => Vec::new(),
                Err(Stop::Invalid { problems }) => problems,
                Err(stop) => vec![Problem::at(stage.title(), stop.to_string())],
            }
        };
        self.stages.iter_mut().flat_map(check).collect()
    }

    /// All that the parsers can give. None if one does not say, or a stage that may be one is missing.
    fn vocabulary(&mut self) -> Option<Vocabulary> {
        let mut all = Vocabulary::default();
        for stage in self.of_role(Role::Parse) {
            all.extend(stage.vocabulary().ok()??);
        }
        self.left_out.is_empty().then_some(all)
    }

    /// What each stage finds on this machine.
    pub fn doctor(&mut self) -> Vec<Checkup> {
        let ask = |stage: &mut RunningStage| match stage.doctor() {
            Ok(checkups) => checkups,
            Err(stop) => vec![Checkup::problem(stage.title(), stop.to_string(), "")],
        };
        self.stages.iter_mut().flat_map(ask).collect()
    }

    /// The pipeline as one file, with `extends`, the environment and the flags applied.
    pub fn to_toml(&self) -> Result<String, toml::ser::Error> {
        #[derive(serde::Serialize)]
        #[serde(rename_all = "kebab-case")]
        struct Whole<'a> {
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            plugin_dirs: &'a [PathBuf],
            stage: &'a [ResolvedStage],
        }
        toml::to_string(&Whole { plugin_dirs: &self.plugin_dirs, stage: &self.resolved })
    }

    /// The stages, in the order in which they run.
    pub fn stages(&self) -> &[RunningStage] {
        &self.stages
    }

    /// The same, to be called.
    pub fn stages_mut(&mut self) -> &mut [RunningStage] {
        &mut self.stages
    }

    /// The settings of each of [`stages`](Self::stages).
    pub fn resolved(&self) -> &[ResolvedStage] {
        &self.resolved
    }

    /// Every file that shaped it: pipelines, libraries, and the paths among the settings.
    pub fn source_files(&self) -> impl Iterator<Item = &Path> {
        self.source_files.iter().map(|(_, path)| path.as_path())
    }

    /// Refuses the pipeline if any part of it comes from the input.
    pub fn refuse_inside(&self, protected: &Protected) -> Result<(), Vec<Problem>> {
        let problem = self.source_files.iter().find_map(|file| inside(file, protected));
        problem.map_or(Ok(()), |problem| Err(vec![problem]))
    }

    /// The stages of one role, in their order.
    pub fn of_role(&mut self, role: Role) -> impl DoubleEndedIterator<Item = &mut RunningStage> {
        self.stages.iter_mut().filter(move |stage| stage.role() == role)
    }
}

fn only_stops_replays(problem: &Problem, stage: &wire::StageInfo) -> bool {
    (Role::Discover..=Role::Replay).contains(&stage.role)
        && problem.place.as_ref().is_some_and(|place| stage.env.contains_key(place))
}

fn inside((place, path): &(String, PathBuf), protected: &Protected) -> Option<Problem> {
    let tree = protected.holding(path)?.display();
    let message = format!(
        "refused: it comes from the archive {tree}, and a pipeline or plugin can run programs; \
         read it, and move it out if you trust it"
    );
    Some(Problem::at(place, message))
}

fn unknown_stage(stage: &Declared, host: &Host) -> Problem {
    let name = &stage.name.value;
    let hint = text::nearest(name, host.offers().iter().map(|offer| offer.info.name.as_str()));
    let hint = hint.map_or(
        "name its folder in `plugin-dirs`, and see `hrr-pipe plugins`".to_owned(),
        |nearest| format!("did you mean `{nearest}`?"),
    );
    Problem::at(&stage.name.place, format!("no plugin offers the stage `{name}`; {hint}"))
}
