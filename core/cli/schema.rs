//! `hrr-pipe schema`: JSON Schemas, derived from the types that read and write the files.

use crate::console;
use crate::exit::{Error, Status};

#[derive(clap::Args)]
pub struct Schema {
    /// What to describe
    subject: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// A pipeline file, for an editor
    Pipeline,
    /// The output of --format json
    Finding,
    /// The output of batch and reclassify with --format json
    Batch,
}

impl Schema {
    pub fn run(self) -> Result<Status, Error> {
        let schema = match self.subject {
            Subject::Pipeline => hrr_pipe_host::schema(),
            Subject::Finding => of_output::<hrr_pipe_sdk::Finding>(),
            Subject::Batch => of_output::<hrr_pipe_sdk::Batch>(),
        };
        console::print_listing(&format!("{:#}\n", schema.as_value()))
    }
}

fn of_output<T: schemars::JsonSchema>() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::default().for_serialize();
    settings.into_generator().into_root_schema_for::<T>()
}
