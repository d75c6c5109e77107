//! A site's rules and a vendor's stages: what `validate` finds, and how they join a pipeline.

use crate::artifacts::repository;
use crate::expect;
use crate::machine::{Machine, assert_mentions};

fn with_rules(m: &Machine, rules: &str) {
    m.write("rules.toml", rules);
    m.write(
        "site.toml",
        "extends = 'offline.toml'\n[[stage]]\nid = 'classify'\nwith.rules = ['rules.toml']\n",
    );
}

#[test]
fn validate_finds_misspelt_facts_and_fields_and_a_run_goes_on() {
    let m = Machine::new();
    with_rules(
        &m,
        "[[verdict]]\nclass = 'hang'\nfact = 'memory_fualt'\n\
         [[caveat]]\nfact = 'memory_fault'\nwhen = [{ fact = 'trace', where = { serialized = true } }]\n\
         note = 'At {adress}[[ on {host}]], in {function}, rank {rank+1}.'\n",
    );
    let said = m.refuses(
        "validate site.toml",
        2,
        &[
            "rules.toml:3: no grammar gives the fact `memory_fualt`; did you mean `memory_fault`?",
            "rules.toml:6: the fact has no field `serialized`; did you mean `serialised`?",
            "rules.toml:7: there is no value `{adress}`; did you mean `address`?",
        ],
    );
    assert_eq!(said.err.lines().count(), 3, "{}", said.err);
    m.write("job.log", "Segmentation fault (core dumped)\n");
    m.json("run site.toml --workload-log job.log");
}

#[test]
fn the_built_in_rules_pass_the_check_of_a_sites() {
    let m = Machine::new();
    let files = crate::machine::tree(&repository().join("plugins/classify/rules"));
    let files: Vec<_> = files.into_keys().collect();
    m.write(
        "site.toml",
        format!("extends = 'offline.toml'\n[[stage]]\nid = 'classify'\nwith.rules = {files:?}\n"),
    );
    for pipeline in ["site.toml", "agc-frame-replay.toml"] {
        m.refuses(&format!("validate {pipeline}"), 0, &[]);
    }
}

#[test]
fn a_dropped_in_classifier_sees_the_diagnosis_and_its_advice_leads() {
    let m = Machine::new();
    let folder = ".config/hrr-pipe/pipelines/default.toml.d";
    m.script(
        &format!("{folder}/acme.sh"),
        r#"grep -q '"diagnosis":{"kind":"use_after_free"' || exit 0
echo '{"fault_class": "acme_stale_workspace", "next_steps": ["Call acme_pin()."]}'"#,
    );
    m.write(
        &format!("{folder}/acme.toml"),
        "[[stage]]\nid = 'acme'\nuse = 'command/classify'\nafter = 'diagnose'\nwith.program = 'acme.sh'\n",
    );
    let case = repository().join("fixtures/recorded/bug-uaf");
    std::os::unix::fs::symlink(case, m.path("case")).unwrap();
    m.write("whole.toml", m.run("validate default.toml --print").out);
    for pipeline in ["default.toml", "whole.toml"] {
        let finding =
            m.json(&format!("run {pipeline} case/capture.hrr --workload-log case/workload.log"));
        expect!(finding, fault_class: "acme_stale_workspace", decided_by: "acme");
        assert_eq!(finding["next_steps"][0], "Call acme_pin().");
    }
    let both = m.json("case/capture.hrr case/workload.log --log case/replay.log");
    expect!(both, fault_class: "acme_stale_workspace", matches_workload: true);
    assert!(!m.run("validate offline.toml").out.contains("acme"));
}

#[test]
fn a_command_is_skipped_without_its_slots_and_need_give_no_fix() {
    let m = Machine::new();
    m.archive(&["good"]);
    m.write("job.log", "Segmentation fault (core dumped)\n");
    m.script("fails.sh", "exit 9");
    m.script("skips.sh", r#"echo '{"stop": "skip", "reason": "Not today."}'"#);
    m.write(
        "site.toml",
        "extends = 'default.toml'\n\
         [[stage]]\nid = 'reorder'\nuse = 'command/select'\nafter = 'select'\nwith.program = 'fails.sh'\n\
         [[stage]]\nid = 'shy'\nuse = 'command/classify'\nwith.program = 'skips.sh'\n\
         [[stage]]\nid = 'deep'\nuse = 'command/diagnose'\nwith = { program = 'fails.sh', needs = ['plan'] }\n",
    );
    let notes = &m.json("run site.toml a.hrr --workload-log job.log")["notes"];
    assert_mentions(notes, "Not today.");
    assert_mentions(notes, "needs the slot `plan`");
}
