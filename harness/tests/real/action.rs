//! The script behind the reusable action, in the environment that a runner would give it.

use std::{fs, process::Command};

use crate::support::{BINARY, Bench, Ran, assert_has, repository};

fn night(bench: &Bench, set: &str) -> Ran {
    let mut command = Command::new(repository().join("tools/action.sh"));
    command.arg("run").current_dir(bench.path("")).env("RUNNER_TEMP", bench.path("temp"));
    command.env("GITHUB_PATH", bench.path("path")).env("GITHUB_STEP_SUMMARY", bench.path("summary.md"));
    command.envs([("SCENARIOS", "my things.yaml\n"), ("REPEAT", "1"), ("SET", set)]);
    bench.finish(command.envs(["AGAINST", "BASELINE", "SHARD"].map(|name| (name, ""))).output().unwrap())
}

#[test]
fn each_night_is_judged_against_the_last_that_passed() {
    let bench = Bench::new();
    fs::create_dir_all(bench.path("temp/pulumi-stress/bin")).unwrap();
    std::os::unix::fs::symlink(BINARY, bench.path("temp/pulumi-stress/bin/pulumi-stress")).unwrap();
    bench.write(
        "my things.yaml",
        "{version: 1, variables: {value: ''}, providers: {a: {builtin: echo}}, steps: [up],
          resources: {one: {type: 'a:b:C', properties: {value: '${value}'}}}}",
    );
    night(&bench, "value=two words").exits(0);
    for _ in 0..2 {
        night(&bench, "value=[[[deeper]]]").exits(1);
    }
    assert_has(&fs::read_to_string(bench.path("summary.md")).unwrap(), "Create request depth rose from 1 to 4");
    assert!(bench.path("temp/pulumi-stress/results/report.html").exists());
    assert_has(&night(&bench, "value=x").exits(0).stdout, "value was two words, and is x");
}
