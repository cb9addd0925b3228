//! `cleanup`, after runs that were killed or could not delete.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Stdio},
};

use crate::support::{Bench, assert_has, wait_for};

/// Three things in a folder that outlives the run, and a fourth that depends on them.
fn scenario(faults: &str, steps: &str) -> String {
    format!(
        "version: 1
providers:
  reference:
    builtin: reference
    inherit_env: [ACCOUNT, REFERENCE_FAULTS]
    config: {{stateDir: '${{dir}}/cloud', faults: {faults}}}
resources:
  things:
    type: reference:index:Thing
    count: 3
    properties: {{password: not-a-real-password}}
  last:
    type: reference:index:Thing
    options: {{dependsOn: ['${{things}}']}}
steps: {steps}
limits: {{stall: 10m, deadline: 10m}}"
    )
}

fn files(bench: &Bench, folder: &str) -> Vec<PathBuf> {
    fs::read_dir(bench.path(folder)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn journals(bench: &Bench) -> Vec<PathBuf> {
    files(bench, "state/pulumi-stress")
}

/// A run that has made three things, and waits for the fourth.
fn stuck(bench: &Bench) -> Child {
    bench.write("scenario.yaml", scenario("[{fault: block, resource: last}]", "[up]"));
    let child = bench.command(&["run", "scenario.yaml", "--out", "killed"]).stdout(Stdio::null()).spawn().unwrap();
    let has_asked = |path: &PathBuf| fs::read(path).unwrap().windows(6).any(|bytes| bytes == b"::last");
    wait_for("the last Create", || journals(bench).iter().any(has_asked).then_some(()));
    child
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn finishes_for_a_killed_run_but_leaves_a_live_one_alone() {
    let bench = Bench::new();
    let child = stuck(&bench);
    let early = bench.cli(&["cleanup"]);
    kill(child);
    assert_has(&early.exits(0).stdout, "No run that is over");
    assert_eq!(files(&bench, "cloud").len(), 3);
    let journal = journals(&bench).remove(0);
    assert_eq!(journal.metadata().unwrap().permissions().mode() & 0o077, 0);
    // An entry that the kill cut short.
    fs::File::options().append(true).open(journal).unwrap().write_all(&[100, 1, 2]).unwrap();

    assert_has(&bench.cli(&["cleanup", "--list"]).exits(0).stdout, "left 4 resources");
    let ran = bench.cli(&["cleanup", "--out", "out"]).quiet();
    assert_has(&ran.first()["left_behind"][0]["urn"], "::last");
    assert_eq!((files(&bench, "cloud"), journals(&bench)), (vec![], vec![]));
}

#[test]
fn will_not_delete_in_what_may_be_another_account() {
    let bench = Bench::new();
    kill(stuck(&bench));
    let elsewhere = |args: &[&str]| bench.finish(bench.command(args).env("ACCOUNT", "other").output().unwrap());
    assert_has(&elsewhere(&["cleanup"]).exits(3).stdout, "another value of ACCOUNT");
    assert_eq!(files(&bench, "cloud").len(), 3);
    elsewhere(&["cleanup", "--force"]).exits(0);
    assert_eq!(files(&bench, "cloud").len(), 0);
}

#[test]
fn a_journal_stays_for_as_long_as_delete_fails_or_until_it_is_forgotten() {
    let bench = Bench::new();
    let ran = bench.run(&scenario("[{fault: error, method: Delete, resource: things-1}]", "[up, destroy]")).exits(1);
    assert_has(&ran.stdout, "pulumi-stress cleanup");
    assert_eq!(bench.cli(&["cleanup", "--out", "out"]).exits(1).only("error")["method"], "Delete");
    let journal = journals(&bench).remove(0);
    bench.cli(&["cleanup", "--forget", journal.file_stem().unwrap().to_str().unwrap()]).exits(0);
    assert_eq!((files(&bench, "cloud").len(), journals(&bench)), (1, vec![]));
    assert_has(&bench.cli(&["cleanup", "absent"]).exits(2).stderr, "--list");
}

#[test]
fn a_run_that_ends_as_it_meant_to_leaves_no_journal() {
    for steps in ["[up, destroy]", "[up]"] {
        let bench = Bench::new();
        bench.run(&scenario("[]", steps)).quiet();
        assert_eq!(journals(&bench), [""; 0].map(PathBuf::from));
    }
}
