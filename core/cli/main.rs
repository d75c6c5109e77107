//! The `hrr-pipe` command: flags in, text and an exit status out.
//!
//! Each command has a file, and [`flags`] has what several share. [`setup`] names the built-in
//! plugins, pipelines and folders: this is the only crate that links those plugins. [`job`] has the
//! steps that `run`, `triage` and `analyze` share. [`output`] delivers a report, [`progress`] and
//! [`diagnostics`] write to stderr through [`console`], and [`exit`] names every status.

mod analyze;
#[cfg(feature = "assistant")]
mod ask;
mod batch;
#[cfg(feature = "assistant")]
mod cases;
mod clean;
mod completions;
mod console;
mod diagnostics;
mod doctor;
mod examples;
mod exit;
mod flags;
mod inspect;
mod job;
mod man;
#[cfg(feature = "assistant")]
mod mcp;
mod output;
mod plugin;
mod plugins;
mod progress;
#[cfg(feature = "assistant")]
mod query;
mod reclassify;
mod run;
mod schema;
mod setup;
mod slurm;
mod table;
mod test;
mod triage;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::exit::{Error, Status};

const NAME: &str = "hrr-pipe";

/// Finds what failed in a captured GPU program, in which kernel, and on what evidence.
#[derive(Parser)]
#[command(name = NAME, version)]
struct Cli {
    /// Say more on stderr; twice for even more. RUST_LOG also works
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 100)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Triage an archive, or saved logs, with a pipeline
    Run(run::Run),
    /// Replay and judge an archive, as AMD's triage_archive.sh does
    Triage(triage::Triage),
    /// Judge saved logs, as AMD's analyze_replay_finding.py does
    Analyze(analyze::Analyze),
    /// Show what an archive holds, with no GPU and no ROCm
    Inspect(inspect::Inspect),
    /// Triage many archives, and group their failures
    Batch(Box<batch::Batch>),
    /// Judge a stored run or batch again, with no GPU and no replay
    Reclassify(reclassify::Reclassify),
    /// Remove old runs from the work directory
    Clean(clean::Clean),
    /// Put questions about a capture to a language model of your choice
    #[cfg(feature = "assistant")]
    Ask(ask::Ask),
    /// Serve read-only tools over captures to a coding agent, over MCP
    #[cfg(feature = "assistant")]
    Mcp(mcp::Mcp),
    /// Run read-only SQL over a capture's events, launches and allocations
    #[cfg(feature = "assistant")]
    Query(query::Query),
    /// Say whether this machine can replay, and how to fix what is missing
    Doctor(doctor::Doctor),
    /// Check a pipeline, with its grammars, rules and plugins
    Validate(validate::Validate),
    /// Run folders of cases through a pipeline, and show what differs
    Test(test::Test),
    /// List the stages on offer, with their settings
    Plugins(plugins::Plugins),
    /// Start a plugin of your own
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// Print a JSON Schema
    Schema(schema::Schema),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Print the man page
    Man,
    #[command(name = slurm::TASK, hide = true)]
    Task(slurm::OneTask),
    #[command(name = setup::WORKER, hide = true)]
    Worker { library: PathBuf },
}

fn main() -> ExitCode {
    #[cfg(feature = "assistant")]
    ask::withdraw_key();
    let matches = examples::attach(Cli::command()).try_get_matches();
    let status = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => dispatch(cli).unwrap_or_else(console::report),
        Err(usage) if std::env::args_os().nth(1).is_some_and(|word| word == "triage") => {
            triage::explain_usage(&usage)
        }
        Err(usage) => usage.exit(),
    };
    status.into()
}

/// The commands that are meant for people, as completions and the man page show them.
fn documented() -> clap::Command {
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let root =
        clap::Command::new(NAME).version(env!("CARGO_PKG_VERSION")).subcommand_required(true);
    let root = root.about(all.get_about().cloned().unwrap_or_default()).args(all.get_arguments());
    examples::attach(root.subcommands(shown))
}

fn dispatch(cli: Cli) -> Result<Status, Error> {
    // A worker's stderr is the host's to read, and its signals come from the host.
    if !matches!(cli.command, Command::Worker { .. }) {
        diagnostics::start(cli.verbose);
        hrr_pipe_supervise::interrupt::install()
            .map_err(|error| Error::failed(format!("cannot handle signals: {error}")))?;
    }
    match cli.command {
        Command::Run(command) => command.run(),
        Command::Triage(command) => command.run(),
        Command::Analyze(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Batch(command) => command.run(),
        Command::Reclassify(command) => command.run(),
        Command::Clean(command) => command.run(),
        #[cfg(feature = "assistant")]
        Command::Ask(command) => command.run(),
        #[cfg(feature = "assistant")]
        Command::Mcp(command) => command.run(),
        #[cfg(feature = "assistant")]
        Command::Query(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Validate(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Plugins(command) => command.run(),
        Command::Plugin(command) => command.run(),
        Command::Schema(command) => command.run(),
        Command::Completions(command) => command.run(documented()),
        Command::Man => man::run(documented()),
        Command::Task(command) => command.run(),
        Command::Worker { library } => {
            hrr_pipe_host::worker::serve(&library).map(|()| Status::OK).map_err(|error| {
                Error::failed(format!("this command is for hrr-pipe itself: {error}"))
            })
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let root = super::documented();
        for command in std::iter::once(&root).chain(root.get_subcommands()) {
            let help = command.get_after_help().unwrap().to_string();
            let examples: Vec<_> = help.lines().filter(|l| l.starts_with("  hrr-pipe ")).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = shlex::split(example).unwrap().into_iter();
                let ours = words.take_while(|word| word != ">" && word != "|");
                if let Err(error) = root.clone().try_get_matches_from(ours) {
                    panic!("{example}: {error}");
                }
            }
        }
    }
}
