//! What tells one pipeline from another, so that stored work is used only where it still holds.

use std::path::Path;

use hrr_pipe_host::{Pipeline, ResolvedStage, RunningStage};
use hrr_pipe_sdk::{Role, digest};

use crate::files;
use crate::journal::json::Json;
use crate::journal::record::Stage;

pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug)]
pub(crate) struct Identity {
    pub stages: Vec<Stage>,
    /// Of the stages that shape a replay. An upgrade alone is no reason to repeat one.
    pub replay: String,
    /// Of all that shapes a finding.
    pub finding: String,
}

impl Identity {
    pub fn of(pipeline: &Pipeline) -> Self {
        let stages: Vec<_> =
            pipeline.stages().iter().zip(pipeline.resolved()).map(describe).collect();
        let up_to = |last| {
            let all = stages.iter().zip(pipeline.stages());
            all.filter(move |(_, running)| running.role() <= last).map(|(s, _)| &*s.digest)
        };
        let replay = digest(up_to(Role::Replay));
        let finding = digest(up_to(Role::Merge).chain([RELEASE]));
        Self { stages, replay, finding }
    }
}

fn describe((running, resolved): (&RunningStage, &ResolvedStage)) -> Stage {
    let mut with = resolved.with.clone();
    if running.role() == Role::Select {
        // How long to wait for a GPU changes no replay that was made.
        with.remove("wait");
    }
    let mut sorted = serde_json::Value::from(with);
    sorted.sort_all_objects();
    let settings = Json::of(&sorted);
    // These name the machine's own tools, which differ from one node of a cluster to the next.
    let of_the_machine = matches!(running.role(), Role::Discover | Role::Select);
    let named = resolved.files.iter().filter(|_| !of_the_machine).map(AsRef::as_ref);
    let contents = named.chain(running.library()).map(content);
    let words = [&resolved.id, &resolved.name, &resolved.optional.to_string(), &settings.text];
    Stage {
        digest: digest(words.into_iter().cloned().chain(contents)),
        id: resolved.id.clone(),
        name: resolved.name.clone(),
        library: running.library().map(|path| path.display().to_string()),
        settings,
    }
}

/// A digest of every byte of a file. Anything else, such as a folder, counts by its path alone.
fn content(path: &Path) -> String {
    use std::io::Read;
    let Ok(file) = files::open_regular(path) else { return String::new() };
    digest(std::iter::from_fn(|| {
        let mut chunk = Vec::with_capacity(1 << 16);
        (&file).take(1 << 16).read_to_end(&mut chunk).ok().filter(|&read| read > 0).map(|_| chunk)
    }))
}
