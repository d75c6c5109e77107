//! `hrr-pipe plugins`: the stages on offer, with their settings.

use std::path::PathBuf;

use hrr_pipe_host::{Offer, Pipeline, PipelineName, Protected};
use hrr_pipe_sdk::text;
use serde_json::{Value, json};

use crate::exit::{Error, Status};
use crate::{console, setup};

#[derive(clap::Args)]
pub struct Plugins {
    /// Include the plugins in this pipeline's `plugin-dirs`
    pipeline: Option<PathBuf>,
    /// How to print the list
    #[arg(long, value_enum, default_value_t)]
    format: console::Listing,
}

impl Plugins {
    pub fn run(self) -> Result<Status, Error> {
        let installation = setup::installation();
        let (mut host, places) = (installation.host()?, &installation.places);
        let unloaded = match self.pipeline.map(PipelineName::Typed) {
            Some(name) => {
                Pipeline::load(&name, &[], places, &mut host, &Protected::default())?.warnings
            }
            None => Pipeline::load_plugins(places, &mut host),
        };
        unloaded.iter().for_each(|problem| tracing::warn!("{problem}"));
        let listing = match self.format {
            console::Listing::Text => {
                host.offers().iter().map(describe).collect::<Vec<_>>().join("\n")
            }
            console::Listing::Json => {
                let row = |offer: &Offer| {
                    let mut row = json!(offer.info);
                    row["library"] =
                        json!(offer.library.as_ref().map(|path| path.to_string_lossy()));
                    row
                };
                console::json(&host.offers().iter().map(row).collect::<Value>())
            }
        };
        console::print_listing(&listing)
    }
}

fn describe(offer: &Offer) -> String {
    let info = &offer.info;
    let mut lines = vec![
        format!("{} ({}, {})", info.name, info.role, offer.location()),
        format!("  {}", info.about),
    ];
    let slots = [("needs", &info.needs), ("uses", &info.uses), ("gives", &info.gives)];
    let slots = slots.iter().filter(|(_, names)| !names.is_empty());
    let slots: Vec<_> = slots.map(|(verb, names)| format!("{verb} {}", names.join(", "))).collect();
    if !slots.is_empty() {
        lines.push(format!("  Slots: {}", slots.join("; ")));
    }
    for (key, schema) in info.settings["properties"].as_object().into_iter().flatten() {
        let default = Some(&schema["default"]).filter(|value| !value.is_null());
        let variable = info.env.iter().find(|(_, setting)| *setting == key);
        lines.push(format!(
            "    {key}{}{}",
            default.map(|value| format!(" = {value}")).unwrap_or_default(),
            variable.map(|(name, _)| format!("  [env: {name}]")).unwrap_or_default(),
        ));
        let about = schema["description"].as_str().unwrap_or_default();
        lines.extend(about.lines().map(|line| format!("        {line}")));
    }
    lines.iter().map(|line| text::escape(line) + "\n").collect()
}
