//! `hrr-pipe plugin new`: a crate with one stage that builds and passes its case as it is.

use std::fs;
use std::path::{Path, PathBuf};

use hrr_pipe_sdk::Role;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::console;
use crate::exit::{Error, Status};

#[derive(clap::Subcommand)]
pub enum Plugin {
    /// Write a plugin crate, with a pipeline and a test case
    New {
        /// The folder to make. Its name becomes the plugin's
        dir: PathBuf,
        /// open, discover, select, preflight, replay, parse, classify, diagnose, merge or report
        #[arg(long, value_parser = parse_role)]
        role: Role,
        /// A checkout of hrr-pipe, its core/sdk, or the URL of its git repository
        #[arg(long, value_name = "PATH_OR_GIT_URL")]
        sdk: String,
    },
}

fn parse_role(name: &str) -> Result<Role, serde::de::value::Error> {
    Role::deserialize(name.into_deserializer())
}

/// What differs from role to role.
struct Template {
    source: &'static str,
    /// The stage runs beside ours. Otherwise it takes our stage's place.
    beside: bool,
    /// What the case expects beyond the verdict, where a saved log reaches the stage at all.
    expects: &'static str,
}

fn template(role: Role) -> Option<Template> {
    let (source, beside, expects) = match role {
        Role::Open => (include_str!("templates/open.rs.in"), false, ""),
        Role::Discover => (include_str!("templates/discover.rs.in"), false, ""),
        Role::Select => (include_str!("templates/select.rs.in"), true, ""),
        Role::Preflight => (include_str!("templates/preflight.rs.in"), true, ""),
        Role::Replay => (include_str!("templates/replay.rs.in"), true, ""),
        Role::Parse => (include_str!("templates/parse.rs.in"), true, ""),
        Role::Classify => {
            (include_str!("templates/classify.rs.in"), true, r#""next_steps": ["null workspace"]"#)
        }
        Role::Diagnose => {
            (include_str!("templates/diagnose.rs.in"), true, r#""notes": ["first page"]"#)
        }
        Role::Merge => (include_str!("templates/merge.rs.in"), false, r#""notes": ["1 of 1"]"#),
        Role::Report => (include_str!("templates/report.rs.in"), true, ""),
        _ => return None,
    };
    Some(Template { source, beside, expects })
}

impl Plugin {
    pub fn run(self) -> Result<Status, Error> {
        let Self::New { dir, role, sdk } = self;
        let usage = |message: String| Error::new(Status::USAGE, message);
        let template =
            template(role).ok_or_else(|| usage(format!("there is no template for {role}")))?;
        let (name, sdk) = (plugin_name(&dir).map_err(usage)?, dependency(&sdk).map_err(usage)?);
        if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::failed(format!(
                "{} is not empty; name a new folder",
                dir.display()
            )));
        }

        let stage = match template.beside {
            true => format!("id = \"{name}\"\nuse = \"{name}/{role}\"\nafter = \"{role}\""),
            false => format!("id = \"{role}\"\nuse = \"{name}/{role}\""),
        };
        let files = [
            ("Cargo.toml", include_str!("templates/Cargo.toml.in")),
            (".gitignore", "/target\n"),
            ("src/lib.rs", template.source),
            ("pipeline.toml", include_str!("templates/pipeline.toml.in")),
            ("cases/null-workspace/replay.log", include_str!("templates/replay.log.in")),
            ("cases/null-workspace/expected.json", include_str!("templates/expected.json.in")),
        ];
        for (file, text) in files {
            let text = text.replace("@STAGE@", &stage).replace("@EXPECTS@", template.expects);
            let (path, text) =
                (dir.join(file), text.replace("@NAME@", &name).replace("@SDK@", &sdk));
            fs::create_dir_all(path.parent().unwrap_or(&dir))
                .and_then(|()| fs::write(&path, text))
                .map_err(|error| {
                    Error::failed(format!(
                        "cannot write {}: {error}; name a writable folder",
                        path.display()
                    ))
                })?;
        }
        console::say(&format!("Wrote the stage {name}/{role} in {}. There, run:", dir.display()));
        console::say("  cargo test && cargo build && hrr-pipe test pipeline.toml cases");
        Ok(Status::OK)
    }
}

/// The folder's name, as Cargo and a pipeline can both spell it.
fn plugin_name(dir: &Path) -> Result<String, String> {
    let whole = std::path::absolute(dir).unwrap_or_default();
    let name = whole.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("-");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Err(format!(
            "{} gives no plugin name; name a folder that starts with a letter",
            dir.display()
        ));
    }
    if parse_role(&name).is_ok() || ["hrr", "amd", "any", "command"].contains(&name.as_str()) {
        return Err(format!(
            "hrr-pipe uses the name `{name}` itself; name the folder after your team or product"
        ));
    }
    Ok(name)
}

/// The inside of the SDK's entry in `Cargo.toml`.
fn dependency(sdk: &str) -> Result<String, String> {
    // JSON's strings are TOML's too.
    let entry = |key: &str, value: &str| Ok(format!("{key} = {}", serde_json::Value::from(value)));
    if sdk.contains("://") {
        return entry("git", sdk);
    }
    // Cargo does not take git's short form for SSH.
    if let Some((host, path)) =
        sdk.split_once(':').filter(|(host, _)| host.contains('@') && !host.contains('/'))
    {
        return entry("git", &format!("ssh://{host}/{path}"));
    }
    let is_sdk = |dir: &PathBuf| {
        fs::read_to_string(dir.join("Cargo.toml"))
            .is_ok_and(|manifest| manifest.contains("name = \"hrr-pipe-sdk\""))
    };
    let found = [PathBuf::from(sdk), Path::new(sdk).join("core/sdk")].into_iter().find(is_sdk);
    match found.and_then(|dir| dir.canonicalize().ok()) {
        Some(dir) => entry("path", &dir.to_string_lossy()),
        None => Err(format!(
            "--sdk: {sdk} is not hrr-pipe-sdk; name a checkout of hrr-pipe, or its git URL"
        )),
    }
}
