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

#[test]
fn a_release_of_the_same_source_is_downloaded_and_any_other_is_not() {
    let bench = Bench::new();
    let version = env!("CARGO_PKG_VERSION");
    let release = format!("github/someone/stress/releases/download/v{version}");
    let archive = format!("pulumi-stress-v{version}-aarch64-unknown-linux-gnu.tar.gz");
    bench.write_executable("packed/pulumi-stress", "#!/bin/sh\necho the released binary\n");
    bench.write_executable("bin/cargo", "#!/bin/sh\necho cargo was asked; exit 9\n");
    bench.write(&format!("{release}/source-digest.txt"), "of another source\n");
    let shell = |script: &str| {
        let mut command = Command::new("bash");
        command.args(["-ec", script]).current_dir(bench.path("")).env("action", repository().join("tools/action.sh"));
        command.env("RUNNER_TEMP", bench.path("temp")).env("GITHUB_PATH", bench.path("path"));
        command.env("GITHUB_SERVER_URL", format!("file://{}", bench.path("github").display()));
        command.envs([("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "ARM64"), ("ACTION_REPOSITORY", "someone/stress")]);
        command.envs(["SCENARIOS", "REPEAT", "SET", "AGAINST", "BASELINE", "SHARD"].map(|name| (name, "")));
        bench.finish(command.output().unwrap())
    };
    let run = || shell(r#"PATH=$PWD/bin:$PATH "$action" run"#);
    let sign = format!("cd {release}; shasum -a 256 {archive} > {archive}.sha256");
    shell(&format!("tar -czf {release}/{archive} packed; {sign}")).exits(0);
    assert_has(&run().exits(9).stdout, "cargo was asked");

    shell(&format!(r#""$action" digest > {release}/source-digest.txt; tar -czf {release}/{archive} bin"#)).exits(0);
    assert_has(&run().exits(1).stdout, "FAILED");
    shell(&format!("tar -czf {release}/{archive} packed; {sign}")).exits(0);
    assert_has(&run().exits(0).stdout, "the released binary");
}
