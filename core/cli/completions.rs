//! `hrr-pipe completions`: a shell's completion script, derived from the flags.

use clap_complete::Shell;

use crate::console;
use crate::exit::{Error, Status};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell to write for
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut root: clap::Command) -> Result<Status, Error> {
        let (name, mut script) = (root.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut root, name, &mut script);
        // For bash, clap_complete 4.6 spells the hyphen in our name in two ways that never match.
        let script = String::from_utf8_lossy(&script).replace("hrr__subcmd__pipe", "hrr__pipe");
        console::print_listing(&script)
    }
}
