//! `hrr-pipe validate`: checks a pipeline, with no GPU.

use std::path::PathBuf;

use hrr_pipe_host::PipelineName;
use hrr_pipe_runner::Session;
use hrr_pipe_sdk::text;

use crate::exit::{Error, Status};
use crate::flags::SetFlags;
use crate::{console, setup};

#[derive(clap::Args)]
pub struct Validate {
    /// A pipeline file or name
    pipeline: PathBuf,
    /// Print the pipeline as one file, with `extends`, the environment and --set applied
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    sets: SetFlags,
}

impl Validate {
    pub fn run(self) -> Result<Status, Error> {
        let name = PipelineName::Typed(self.pipeline.clone());
        let mut session = Session::load(setup::installation(), name, self.sets.all, None)?;
        let pipeline = session.pipeline();
        let problems = [std::mem::take(&mut pipeline.warnings), pipeline.validate()].concat();
        pipeline.left_out.iter().for_each(|problem| tracing::warn!("{problem}"));
        if !problems.is_empty() {
            return Err(problems.into());
        }
        if self.print {
            let text = pipeline.to_toml().map_err(|error| {
                Error::failed(format!("cannot show the pipeline as TOML: {error}"))
            })?;
            return console::print_listing(&text);
        }
        let ids: Vec<_> = pipeline.stages().iter().map(|stage| stage.id()).collect();
        let line = format!("{} is valid: {}", self.pipeline.display(), ids.join(" -> "));
        console::print_listing(&(text::escape(&line) + "\n"))
    }
}
