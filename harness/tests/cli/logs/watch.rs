//! A shell script stands in for the CLI. The real one is watched in `make test-real`.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    process::{Child, Output, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use super::*;
use crate::support::{Bench, EMULATED, Ran, assert_has, is_alive, wait_for};

/// Watches `script`, for which `log FILE` appends to the gRPC log. Its standard input stays open.
fn watch(bench: &Bench, flags: &[&str], script: &str) -> Child {
    bench.write("cli.sh", format!("log() {{ cat \"$1\" >> \"$PULUMI_DEBUG_GRPC\"; }}\n{script}"));
    let file = |name| fs::File::create(bench.path(name)).unwrap();
    let mut command =
        bench.command(&[&["watch", "--stall", "1s", "--out", "out"], flags, &["--", "sh", "cli.sh"]].concat());
    command
        .env("TMPDIR", bench.path(""))
        .stdin(Stdio::piped())
        .stdout(file("stdout"))
        .stderr(file("stderr"))
        .spawn()
        .unwrap()
}

fn read(bench: &Bench, name: &str) -> String {
    fs::read_to_string(bench.path(name)).unwrap_or_default()
}

fn finish(bench: &Bench, child: &mut Child) -> Ran {
    let status = wait_for("watch to end", || child.try_wait().unwrap());
    bench.finish(Output { status, stdout: read(bench, "stdout").into(), stderr: read(bench, "stderr").into() })
}

/// Writes an `up` in two halves, `first` and `rest`, between which a Create is in flight.
fn write_halves(bench: &Bench) {
    let mut log = Log::new();
    let create = log.until_create();
    bench.write("first", log.text());
    log.entries.clear();
    log.end("Create", &create, json!({"id": "1"})).end("Run", &json!({"dryRun": false}), json!({}));
    bench.write("rest", log.text());
}

#[test]
fn a_prompt_is_no_stall_and_the_log_is_private_and_then_gone() {
    let (bench, mut log) = (Bench::new(), Log::new());
    bench.write(
        "preview",
        log.begin(true).create("a", json!({"value": secret("canary")}), Value::Null).finish(true).text(),
    );
    let script = "log preview; echo $PULUMI_DEBUG_GRPC > where; read answer; echo got $answer";
    let mut child = watch(&bench, &["--kill"], script);
    let raw = wait_for("the prompt", || read(&bench, "where").strip_suffix('\n').map(str::to_owned));
    assert_eq!(fs::metadata(&raw).unwrap().permissions().mode() & 0o777, 0o600);
    wait_for("a long pause", || bench.events_so_far().into_iter().find(|event| event["at"].as_u64() > Some(2_500_000)));
    writeln!(child.stdin.as_ref().unwrap(), "yes").unwrap();
    let ran = finish(&bench, &mut child).quiet();
    assert_eq!((&*ran.stdout, &ran.first()["methods"]["Create"]["calls"]), ("got yes\n", &json!(1)));
    assert!(!fs::exists(raw).unwrap() && !everything_in(&ran.out).contains("canary"));
}

#[test]
fn reports_a_wait_at_once_sends_no_signal_and_only_warns_if_it_ends() {
    let bench = Bench::new();
    write_halves(&bench);
    let mut child =
        watch(&bench, &["--keep-log"], "trap 'echo signalled' INT TERM QUIT HUP; log first; read go; log rest");
    wait_for("the alert", || read(&bench, "stderr").contains("reference is blocked in Create").then_some(()));
    writeln!(child.stdin.as_ref().unwrap()).unwrap();
    let ran = finish(&bench, &mut child).exits(0);
    let found = ran.only("blocked");
    assert_eq!((&found["severity"], &found["urn"], &*ran.stdout), (&json!("warning"), &json!(urn("stuck")), ""));
    assert_has(&fs::read_to_string(ran.folder().join("scenario.yaml")).unwrap(), "stuck");
    assert_has(&ran.stderr, "pulumi-stress run out/runs/");
    assert_eq!(read(&bench, "out/grpc.log"), read(&bench, "first") + &read(&bench, "rest"));
}

#[test]
fn names_the_provider_that_spins_and_kills_it_when_told_to() {
    let bench = Bench::new();
    write_halves(&bench);
    bench.write("pulumi-resource-reference", "echo $$ > pid; while :; do :; done");
    let mut child = watch(&bench, &["--kill"], "sh ./pulumi-resource-reference & read go; log first; wait");
    wait_for("the provider to be seen at work", || {
        let events = bench.events_so_far();
        let provider = &events.iter().find(|event| event["name"] == "reference")?["process"];
        let is_busy = |event: &Value| event["process"] == *provider && event["cpu_us"].as_u64() > Some(100_000);
        events.iter().any(is_busy).then_some(())
    });
    writeln!(child.stdin.as_ref().unwrap()).unwrap();
    let found = finish(&bench, &mut child).exits(1).only("spin");
    assert_eq!(
        [&found["process"], &found["method"], &found["urn"]],
        [&json!("reference"), &json!("Create"), &json!(urn("stuck"))]
    );
    let pid = read(&bench, "pid").trim().to_owned();
    assert_has(&found["message"], &format!("pid: {pid}"));
    let pid = Pid::from_raw(pid.parse().unwrap());
    wait_for("the provider to die", || (!is_alive(pid)).then_some(()));
}

#[test]
fn a_command_outlives_a_terminated_watch_and_can_go_on_logging() {
    let bench = Bench::new();
    write_halves(&bench);
    let mut child =
        watch(&bench, &[], "log first; read go; log rest && echo logged; cat $PULUMI_DEBUG_GRPC; echo done");
    let stdin = child.stdin.take().unwrap();
    wait_for("the alert", || read(&bench, "stderr").contains("a stall").then_some(()));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(finish(&bench, &mut child).exits(130).only("blocked")["severity"], "error");
    drop(stdin);
    assert_eq!(
        wait_for("the command", || Some(read(&bench, "stdout")).filter(|out| out.ends_with("done\n"))),
        "logged\ndone\n"
    );
}

#[test]
fn a_command_that_fails_is_an_error_and_one_that_is_missing_inconclusive() {
    let bench = Bench::new();
    assert_has(&finish(&bench, &mut watch(&bench, &[], "exit 7")).exits(1).only("error")["message"], "code 7");
    // Under qemu-user, posix_spawn cannot report that exec failed.
    if !EMULATED {
        assert_has(&bench.cli(&["watch", "--out", "out", "--", "./absent"]).exits(3).stderr, "cannot start ./absent");
    }
}

#[test]
fn the_probes_come_before_the_users_own_settings_and_their_files_outlast_the_command() {
    let bench = Bench::new();
    let script = "echo \"$NODE_OPTIONS\"; echo \"$PYTHONPATH\"; echo \"$PULUMI_STRESS_PROBE\"";
    let mut command = bench.command(&["watch", "--probe", "--out", "out", "--", "sh", "-c", script]);
    command
        .env("PULUMI_STRESS_CACHE", bench.path("cache"))
        .env("NODE_OPTIONS", "--no-warnings")
        .env("PYTHONPATH", "lib");
    let ran = bench.finish(command.output().unwrap()).exits(0);
    let [node, python, reports] = ran.stdout.lines().collect::<Vec<_>>()[..] else { panic!("{}", ran.stdout) };
    let files = python.strip_suffix(":lib").unwrap();
    assert_eq!(node, format!("--require \"{files}/preload.cjs\" --no-warnings"));
    assert!(fs::exists(format!("{files}/preload.cjs")).unwrap() && !fs::exists(reports).unwrap());
}
