//! Generated Python and Node programs go through the real CLI and through our engine. `tools/fidelity` does the work.

use std::{path::Path, process::Command};

use crate::{
    support::{BINARY, Bench, Ran, assert_has, repository},
    tools,
};

fn compare(bench: &Bench, harness: &Path, arguments: &[&str]) -> Ran {
    tools::find("fidelity-python");
    let mut command = Command::new(repository().join("tools/fidelity.sh"));
    command.args(arguments).env("PULUMI_STRESS", harness).current_dir(bench.path(""));
    bench.finish(command.output().unwrap())
}

#[test]
fn the_written_cases_agree() {
    let cases = repository().join("tools/fidelity/cases.json");
    let ran = compare(&Bench::new(), Path::new(BINARY), &[cases.to_str().unwrap()]).exits(0);
    assert_has(&ran.stdout, "21 cases, 0 with a difference");
}

#[test]
fn the_first_seeds_agree() {
    assert_has(&compare(&Bench::new(), Path::new(BINARY), &["1..36"]).exits(0).stdout, "36 cases, 0 with a difference");
}

/// Each has shown a difference, or caught a planted fault, that the first seeds miss.
#[test]
fn the_seeds_of_rare_differences_agree() {
    let seeds = ["65", "77", "106", "237", "285", "421", "434"];
    let ran = compare(&Bench::new(), Path::new(BINARY), &seeds).exits(0);
    assert_has(&ran.stdout, &format!("{} cases, 0 with a difference", seeds.len()));
}

#[test]
fn a_difference_is_reported_and_shrunk() {
    let bench = Bench::new();
    let script = format!(
        "#!/bin/sh\nsed s/north/south/g scenario.json > other.json\nexec '{BINARY}' run other.json --out out\n"
    );
    bench.write_executable("harness", script);
    let ran = compare(&bench, &bench.path("harness"), &["4", "--shrink", "small"]).exits(1);
    assert_has(&ran.stdout, "CheckConfig.news: program: CheckConfig default");
    assert_has(&ran.stdout, "small/seed-4.json (resources: 1, steps: 1)");
}
