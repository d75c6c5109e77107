//! Reads a pipeline file, and the files that it extends, into one list of stages.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use hrr_pipe_sdk::document::{Document, Spanned};
use hrr_pipe_sdk::{Problem, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::drop_ins;
use super::places::{PipelineName, Places};

const DEPTH_LIMIT: usize = 16;

/// The JSON Schema of a pipeline file.
pub fn schema() -> schemars::Schema {
    schemars::schema_for!(PipelineFile)
}

/// A pipeline of hrr-pipe.
#[derive(JsonSchema)]
#[schemars(rename = "Pipeline", rename_all = "kebab-case", deny_unknown_fields)]
struct PipelineFile {
    /// The pipeline to start from: a path relative to this file, or a name.
    #[schemars(with = "Option<String>")]
    extends: Option<Spanned<String>>,
    /// Folders of plugin libraries, relative to this file. `target/*` stands for the folders in
    /// `target`, and takes the newest build of each library.
    #[schemars(with = "Option<Vec<String>>")]
    plugin_dirs: Option<Spanned<Vec<String>>>,
    /// Stages to add, and changes to inherited ones.
    #[schemars(with = "Option<Vec<StageEntry>>")]
    stage: Vec<Spanned<StageEntry>>,
}

/// A new stage, or a change to the inherited one with the same id.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Stage")]
struct StageEntry {
    /// Its name in this pipeline, in `--set` and in `decided_by`.
    #[schemars(with = "String")]
    id: Spanned<String>,
    /// `plugin/stage`. On an inherited id it replaces the stage, settings and all.
    #[serde(rename = "use")]
    #[schemars(with = "Option<String>")]
    name: Option<Spanned<String>>,
    /// Its settings. Each key replaces the inherited one.
    #[serde(default)]
    #[schemars(with = "Option<BTreeMap<String, Value>>", !default)]
    with: BTreeMap<Spanned<String>, Value>,
    /// The stage that it follows. Roles run in their own order, but a classifier may follow a
    /// diagnose stage.
    #[schemars(with = "Option<String>")]
    after: Option<Spanned<String>>,
    /// Makes its failure, or its absence, a note instead of exit status 1.
    optional: Option<bool>,
    /// Seconds that a stage from a library may take over one call. The default is 30.
    deadline: Option<NonZeroU64>,
    /// Takes the inherited stage out.
    #[serde(default)]
    remove: bool,
}

impl PipelineFile {
    fn read(document: &Document, problems: &mut Vec<Problem>) -> Result<Self, Problem> {
        let mut table = document.table()?;
        let file = Self {
            extends: table.value("extends", problems),
            plugin_dirs: table.value("plugin-dirs", problems),
            stage: table.list("stage", problems),
        };
        table.finish(problems);
        Ok(file)
    }
}

/// A value, with where it was written.
#[derive(Clone, Debug)]
pub(super) struct Placed<T> {
    pub value: T,
    pub place: String,
}

/// A stage, with the changes of every file applied.
#[derive(Debug)]
pub(super) struct Declared {
    pub id: Placed<String>,
    pub name: Placed<String>,
    /// Each value with the folder that a relative path in it starts from.
    pub with: BTreeMap<String, (Placed<Value>, PathBuf)>,
    pub after: Option<Placed<String>>,
    pub optional: bool,
    pub deadline: Option<u64>,
}

/// A pipeline with its ancestors folded in.
#[derive(Debug, Default)]
pub(super) struct Layers {
    pub declared: Vec<Declared>,
    /// Each with the place that names it.
    pub plugin_dirs: Vec<(String, PathBuf)>,
    pub files: Vec<PathBuf>,
    pub problems: Vec<Problem>,
}

/// Where a pipeline's text is.
#[derive(Clone, Debug)]
enum PipelineSource {
    File(PathBuf),
    Embedded(&'static str, &'static str),
}

impl Layers {
    pub fn read(name: &PipelineName, places: &Places) -> Result<Self, Vec<Problem>> {
        let mut layers = Self::default();
        let standard = places.pipeline_dirs.first().map(PathBuf::as_path);
        let first_folder = match name {
            PipelineName::Typed(_) => Some(Path::new("")),
            PipelineName::Implied(_) => standard,
        };
        let name = name.as_path();
        let source = PipelineSource::find(name, first_folder, None, places)
            .map_err(|message| vec![Problem::at(name.display().to_string(), message)])?;
        match layers.add(&source, &mut Vec::new(), places) {
            Ok(()) => Ok(layers),
            Err(fatal) => Err([layers.problems, vec![fatal]].concat()),
        }
    }

    fn add(
        &mut self,
        source: &PipelineSource,
        chain: &mut Vec<PipelineSource>,
        places: &Places,
    ) -> Result<(), Problem> {
        let (document, folder) = match source {
            PipelineSource::File(path) => {
                self.files.push(path.clone());
                (Document::read(path)?, path.parent())
            }
            PipelineSource::Embedded(name, text) => (Document::new(*name, *text), None),
        };
        let file = PipelineFile::read(&document, &mut self.problems)?;
        chain.push(source.clone());
        if let Some(parent) = &file.extends {
            let problem = |message| document.problem(parent.span(), message);
            let found =
                PipelineSource::find(Path::new(parent.get_ref()), folder, Some(source), places);
            let parent = found.map_err(problem)?;
            if chain.iter().any(|earlier| earlier.is(&parent)) {
                let names: Vec<_> =
                    chain.iter().chain([&parent]).map(PipelineSource::name).collect();
                return Err(problem(format!("`extends` goes in a circle: {}", names.join(" -> "))));
            }
            if chain.len() > DEPTH_LIMIT {
                return Err(problem(format!(
                    "`extends` is more than {DEPTH_LIMIT} deep; fold some files together"
                )));
            }
            self.add(&parent, chain, places)?;
        }
        self.apply_all(file, &document, folder);
        match source {
            PipelineSource::Embedded(name, _) => {
                drop_ins::find(name, places)?.iter().try_for_each(|path| self.add_drop_in(path))
            }
            PipelineSource::File(_) => Ok(()),
        }
    }

    fn add_drop_in(&mut self, path: &Path) -> Result<(), Problem> {
        self.files.push(path.to_owned());
        let document = Document::read(path)?;
        let file = PipelineFile::read(&document, &mut self.problems)?;
        if let Some(parent) = &file.extends {
            let message =
                "a drop-in file extends the pipeline that its folder names; remove `extends`";
            return Err(document.problem(parent.span(), message));
        }
        self.apply_all(file, &document, path.parent());
        Ok(())
    }

    fn apply_all(&mut self, file: PipelineFile, document: &Document, folder: Option<&Path>) {
        let folder =
            std::path::absolute(folder.unwrap_or(Path::new("")).join(".")).unwrap_or_default();
        if let Some(dirs) = file.plugin_dirs {
            let place = document.place(dirs.span());
            let own = dirs.get_ref().iter().map(|dir| (place.clone(), folder.join(dir)));
            self.plugin_dirs.splice(0..0, own);
        }
        let mut seen = Vec::new();
        for entry in file.stage.into_iter().map(Spanned::into_inner) {
            let (id, span) = (entry.id.get_ref().clone(), entry.id.span());
            let applied = if seen.contains(&id) {
                Err(format!(
                    "the id `{id}` is used twice in this file; join the two, or rename one"
                ))
            } else {
                self.apply(entry, document, &folder)
            };
            self.problems.extend(applied.err().map(|message| document.problem(span, message)));
            seen.push(id);
        }
    }

    fn apply(
        &mut self,
        entry: StageEntry,
        document: &Document,
        folder: &Path,
    ) -> Result<(), String> {
        let placed = |text: Spanned<String>| Placed {
            place: document.place(text.span()),
            value: text.into_inner(),
        };
        let (id, name) = (placed(entry.id), entry.name.map(placed));
        if id.value.is_empty() || id.value.contains(['.', '=', ' ']) {
            return Err("an id cannot be empty, or hold `.`, `=` or a space".into());
        }
        let hint = || text::suggest(&id.value, self.declared.iter().map(|s| s.id.value.as_str()));
        let at = match (self.declared.iter().position(|stage| stage.id.value == id.value), name) {
            (Some(at), _) if entry.remove => {
                self.remove(at);
                return Ok(());
            }
            (None, _) if entry.remove => {
                return Err(format!("there is no stage `{}` to remove; {}", id.value, hint()));
            }
            (Some(at), None) => at,
            (Some(at), Some(name)) => {
                self.declared[at].name = name;
                self.declared[at].with.clear();
                at
            }
            (None, Some(name)) => {
                let with = BTreeMap::new();
                self.declared.push(Declared {
                    id,
                    name,
                    with,
                    after: None,
                    optional: false,
                    deadline: None,
                });
                self.declared.len() - 1
            }
            (None, None) => {
                return Err(format!(
                    "the stage `{}` is not inherited, so it needs a `use`; {}",
                    id.value,
                    hint()
                ));
            }
        };
        let stage = &mut self.declared[at];
        stage.after = entry.after.map(placed).or(stage.after.take());
        stage.optional = entry.optional.unwrap_or(stage.optional);
        stage.deadline = entry.deadline.map(u64::from).or(stage.deadline);
        for (key, value) in entry.with {
            let Placed { value: key, place } = placed(key);
            stage.with.insert(key, (Placed { value, place }, folder.to_owned()));
        }
        Ok(())
    }

    /// Stages that followed the removed one now follow what it did.
    fn remove(&mut self, at: usize) {
        let removed = self.declared.remove(at);
        for stage in &mut self.declared {
            if stage.after.as_ref().is_some_and(|after| after.value == removed.id.value) {
                stage.after.clone_from(&removed.after);
            }
        }
    }
}

impl PipelineSource {
    /// Looks beside the extending file, then in the standard folders, then in the binary. A file that
    /// extends its own name, as a site's `default.toml` does, gets the next one in that order.
    fn find(
        name: &Path,
        folder: Option<&Path>,
        extender: Option<&Self>,
        places: &Places,
    ) -> Result<Self, String> {
        // An embedded pipeline extends embedded ones only, so that a site's file may extend it.
        let dirs = folder.into_iter().flat_map(|own| {
            [own].into_iter().chain(places.pipeline_dirs.iter().map(PathBuf::as_path))
        });
        let files = dirs.map(|dir| dir.join(name)).filter(|path| path.exists() && !path.is_dir());
        let embedded = places.embedded.iter().filter(|(known, _)| Path::new(known) == name);
        let found: Vec<_> = files
            .map(Self::File)
            .chain(embedded.map(|&(n, text)| Self::Embedded(n, text)))
            .collect();
        let own_position =
            found.iter().rposition(|source| extender.is_some_and(|extender| extender.is(source)));
        let next = own_position.and_then(|at| found.get(at + 1));
        next.or(found.first()).cloned().ok_or_else(|| {
            let name = name.to_string_lossy();
            let hint = text::suggest(&name, places.embedded.iter().map(|(known, _)| *known));
            format!("no pipeline file or name `{name}`; {hint}")
        })
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(a), Self::File(b)) => a.canonicalize().ok() == b.canonicalize().ok(),
            (Self::Embedded(a, _), Self::Embedded(b, _)) => a == b,
            _ => false,
        }
    }

    fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Embedded(name, _) => (*name).to_owned(),
        }
    }
}
