//! Help, completions and the man page.

use std::process::Command;

use crate::machine::Machine;

/// The commands that `hrr-pipe --help` lists.
fn commands(m: &Machine) -> Vec<String> {
    let help = m.run("--help").out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    names.flat_map(|line| line.split_whitespace().next()).map(str::to_owned).collect()
}

#[test]
fn every_command_shows_examples_and_has_its_section_in_the_man_page() {
    let m = Machine::new();
    let (commands, page) = (commands(&m), m.run("man").out);
    assert!(commands.len() > 14 && page.contains(".TH HRR-PIPE 1"), "{commands:?}\n{page}");
    for name in commands.iter().filter(|name| *name != "help") {
        let said = m.run(&format!("{name} --help"));
        let help = said.out + &said.err;
        assert_eq!(help.matches("\nExample").count(), 1, "{help}");
        assert!(help.contains(&format!("\n  hrr-pipe {name} ")), "{help}");
        assert!(page.contains(&format!(".SH \"HRR-PIPE {}\"", name.to_uppercase())), "{name}");
    }
    assert!(page.contains(r"\fB\-\-workload\-log\fR") && page.contains(r"\fB\-\-role\fR"));
    assert_eq!(page.matches(r"\fB\-\-verbose\fR").count(), 1);
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let m = Machine::new();
    let script = m.write("completions.bash", m.run("completions bash").out);
    let complete = |typed: &str| {
        let press_tab = r#"source "$0"; COMP_WORDS=(hrr-pipe "$@"); COMP_CWORD=$#
            read -r -a spec < <(complete -p hrr-pipe)
            "${spec[-2]}" hrr-pipe "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        let output = bash.args(["-c", press_tab]).arg(&script).args(typed.split(' ')).output();
        String::from_utf8(output.unwrap().stdout).unwrap().trim().to_owned()
    };
    assert_eq!(complete("recl"), "reclassify");
    assert_eq!(complete("run default.toml --work"), "--workload-log");
    assert_eq!(complete("run default.toml --replay d"), "docker");
    assert_eq!(complete("inspect a.hrr launches --ker"), "--kernel");
    assert_eq!(complete("_"), "", "the commands that only hrr-pipe calls stay hidden");
}

#[test]
fn every_other_shell_gets_a_script() {
    let m = Machine::new();
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = m.run(&format!("completions {shell}")).out;
        assert!(script.contains("workload-log") && !script.contains("__worker"), "{shell}");
    }
}

#[test]
fn no_color_takes_the_colour_out_of_all_that_a_terminal_shows() {
    let mut m = Machine::ready();
    m.archive(&["faults"]);
    let has_style = |screen: &str| {
        let mut sequences = screen.split("\x1b[").skip(1);
        sequences.any(|rest| rest.chars().find(char::is_ascii_alphabetic) == Some('m'))
    };
    let styled = ["--help", "run --no-such-flag", "run default.toml a.hrr"];
    for words in styled {
        assert!(has_style(&m.run_on_terminal(words, "").out), "{words}");
    }
    m.set("NO_COLOR", "1");
    let others = ["batch default.toml a.hrr --out out", "inspect a.hrr", "doctor", "plugins -v"];
    for words in styled.into_iter().chain(others) {
        let screen = m.run_on_terminal(words, "").out;
        assert!(screen.len() > 50 && !has_style(&screen), "{words}: {screen}");
    }
}

#[cfg(feature = "assistant")]
#[test]
fn the_tables_in_the_help_of_query_are_not_wrapped() {
    let mut m = Machine::new();
    m.set("COLUMNS", "60");
    let help = m.run("query --help").out;
    assert!(help.contains(&hrr_pipe_assistant::sql::tables()), "{help}");
}
