//! The way of a plugin's author: `plugin new`, Cargo, `hrr-pipe test`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::artifacts::repository;
use crate::machine::{Machine, finish};

pub fn new_plugin(m: &Machine, dir: &str, role: &str) {
    let said = finish(
        m.command(&format!("plugin new {dir} --role {role} --sdk"))
            .arg(repository())
            .spawn()
            .unwrap(),
    );
    assert_eq!(said.status, Some(0), "{}", said.err);
}

/// Runs Cargo in a folder outside our workspace, and returns where libraries land with what it said.
/// All such folders share one debug build of the dependencies.
pub fn cargo_apart(folder: &Path, words: &[&str]) -> (PathBuf, String) {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(words).args(["--quiet", "--target-dir"]).arg(&target);
    let output =
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").current_dir(folder).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{}: {said}", folder.display());
    (target.join("debug"), said)
}

/// Tests and builds the crate, and has hrr-pipe run its cases. It gets our own versions of the
/// dependencies, which needs no network and keeps this to a few seconds.
pub fn assert_passes(m: &Machine, dir: &str) {
    std::fs::copy(repository().join("Cargo.lock"), m.path(dir).join("Cargo.lock")).unwrap();
    let (_, tested) = cargo_apart(&m.path(dir), &["test", "--offline"]);
    let (libraries, built) = cargo_apart(&m.path(dir), &["build", "--offline"]);
    assert!(!(tested.contains("warning") || built.contains("warning")), "{dir}: {tested}{built}");
    let library = format!("lib{}_plugin.so", dir.replace('-', "_"));
    m.write(
        &format!("{dir}/target/debug/{library}"),
        std::fs::read(libraries.join(&library)).unwrap(),
    );
    let said = m.run(&format!("test {dir}/pipeline.toml {dir}/cases"));
    assert_eq!((said.status, said.err.as_str()), (Some(0), ""), "{}", said.out);
}

#[test]
fn a_new_plugin_of_every_role_builds_and_passes_untouched() {
    let m = Machine::new();
    for role in
        "open discover select preflight replay parse classify diagnose merge report".split(' ')
    {
        let dir = format!("my-{role}");
        new_plugin(&m, &dir, role);
        assert_passes(&m, &dir);
    }
}

#[test]
fn the_guides_example_builds_and_passes_its_case() {
    let (m, guide) = (Machine::new(), include_str!("../../PLUGINS.md"));
    let block = |language: &str| {
        guide.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
    };
    new_plugin(&m, "acme", "classify");
    m.write("acme/src/lib.rs", block("rust"));
    m.write("acme/cases/null-workspace/expected.json", block("json"));
    assert_passes(&m, "acme");
}

#[test]
fn plugin_new_overwrites_nothing_and_checks_the_sdk() {
    let m = Machine::new();
    m.write("taken/notes", "");
    m.refuses("plugin new taken --role classify --sdk https://example.com/x", 1, &["not empty"]);
    m.refuses("plugin new fresh --role classify --sdk taken", 2, &["is not hrr-pipe-sdk"]);
    m.refuses("plugin new fresh --role judge --sdk taken", 2, &["`classify`"]);
    m.refuses("plugin new fresh --role classify --sdk git@example.com:x.git", 0, &[]);
    assert!(
        std::fs::read_to_string(m.path("fresh/Cargo.toml"))
            .unwrap()
            .contains(r#"{ git = "ssh://git@example.com/x.git" }"#)
    );
}
