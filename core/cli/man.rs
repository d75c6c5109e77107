//! `hrr-pipe man`: one man page for every command, derived from the flags.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::console;
use crate::exit::{Error, Status};

const DESCRIPTION: &str = "\
hrr-pipe turns a HIP Record & Replay (HRR) capture, a log, or both, into a finding: what failed, \
in which kernel, on what evidence, and what to try next. With an AMD GPU it replays the capture. \
Without one it explains a fault address from the archive alone. The archive is never written to. \
Stdout holds the result and nothing else.";

const STATUSES: &[(&str, &str)] = &[
    (
        "0",
        "A finding was written, whatever it says. With --check: a PASS that no workload log contradicts.",
    ),
    ("1", "Could not run: an unreadable input, a failed stage, a report that was not written."),
    ("2", "Bad usage, or a pipeline that is invalid or refused."),
    ("10", "With --check: a failure whose owner is the workload."),
    ("11", "With --check: any other finding."),
    ("77", "With --check: the replay was skipped for lack of a GPU."),
    ("128+n", "Interrupted by signal n, with every child gone."),
];

const VARIABLES: &[(&str, &str)] = &[
    ("HRR_PLAYBACK", "The replay tool. `hrr-pipe plugins` lists the variables of every stage."),
    ("HRR_TRIAGE_WORKDIR", "Where runs are stored. By default, hrr-triage-UID under TMPDIR."),
    ("HRR_PIPE_PLUGIN_PATH", "Folders of plugins, separated by colons."),
    ("NO_COLOR", "Turns colour off."),
    ("RUST_LOG", "Chooses diagnostics, such as `debug`."),
];

const FILES: &[(&str, &str)] = &[
    ("~/.config/hrr-pipe/pipelines, /etc/hrr-pipe/pipelines", "Pipelines that are found by name."),
    ("~/.config/hrr-pipe/plugins, /etc/hrr-pipe/plugins", "Plugins that are always on offer."),
];

pub fn run(root: Command) -> Result<Status, Error> {
    let page =
        page(root).map_err(|error| Error::failed(format!("cannot make the page: {error}")))?;
    console::print_listing(&String::from_utf8_lossy(&page))
}

fn page(root: Command) -> io::Result<Vec<u8>> {
    let mut root = root.disable_help_subcommand(true);
    root.build();
    let man = Man::new(root.clone()).title(root.get_name().to_uppercase());
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    let mut roff = Roff::new();
    roff.control("SH", ["SYNOPSIS"]).text([bold(usage(&root))]);
    roff.control("SH", ["DESCRIPTION"]).text([roman(DESCRIPTION)]);
    after_help(&root, &mut roff).to_writer(&mut page)?;
    man.render_options_section(&mut page)?;

    for command in root.get_subcommands() {
        describe(command, &root, "SH", &mut page)?;
    }

    let mut roff = Roff::new();
    for (heading, rows) in [("EXIT STATUS", STATUSES), ("ENVIRONMENT", VARIABLES), ("FILES", FILES)]
    {
        roff.control("SH", [heading]);
        for (term, meaning) in rows {
            roff.control("TP", []).text([bold(*term)]).text([roman(*meaning)]);
        }
    }
    roff.to_writer(&mut page)?;
    Ok(page)
}

/// A section for `command`, and a subsection for each command under it.
fn describe(
    command: &Command,
    parent: &Command,
    level: &str,
    page: &mut Vec<u8>,
) -> io::Result<()> {
    let name = command.get_bin_name().unwrap_or_default().to_uppercase();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    roff.control(level, [name.as_str()]).text([bold(usage(command))]);
    roff.control("PP", []).text([roman(about + ".")]).to_writer(page)?;

    // Flags that the parent has too are described there.
    let is_its_own = |arg: &&clap::Arg| {
        !arg.is_hide_set() && parent.get_arguments().all(|other| other.get_id() != arg.get_id())
    };
    let own = command.get_arguments().filter(is_its_own).cloned().collect::<Vec<_>>();
    page.extend(options(command, &own)?.bytes());
    after_help(command, &mut Roff::new()).to_writer(page)?;
    command.get_subcommands().try_for_each(|inner| describe(inner, command, "SS", page))
}

/// The entries for these arguments, without the headings of a page of their own.
fn options(command: &Command, shown: &[clap::Arg]) -> io::Result<String> {
    let hide_others = |arg: clap::Arg| match shown.contains(&arg) {
        true => arg,
        false => arg.hide(true),
    };
    let mut text = Vec::new();
    Man::new(command.clone().mut_args(hide_others)).render_options_section(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    Ok(text.split_inclusive('\n').filter(|line| !line.starts_with(".SH")).collect())
}

fn usage(command: &Command) -> String {
    command.clone().render_usage().to_string().replacen("Usage: ", "", 1)
}

fn after_help<'a>(command: &Command, roff: &'a mut Roff) -> &'a mut Roff {
    let Some(text) = command.get_after_long_help().or(command.get_after_help()) else {
        return roff;
    };
    roff.control("PP", []).control("nf", []).text([roman(text.to_string())]).control("fi", [])
}
