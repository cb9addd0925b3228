//! `inspect`, on processes that need only a shell. The real CLI is in the tests of `make test-real`.

use std::fs;

use crate::support::{Bench, EMULATED, assert_has, beside::Beside};

#[test]
fn a_spin_in_a_child_is_named_and_the_processes_go_on() {
    let bench = Bench::new();
    bench.write(
        "outer.sh",
        "sh -c ': > began; while :; do :; done' spinner --token=hunter2-canary hunter2-canary\nexit",
    );
    let mut beside = Beside::start(&bench, bench.shell(), "sh outer.sh");
    beside.wait_for("the loop", || bench.path("began").exists().then_some(()));
    let (outer, spinner) = (beside.pid_of("outer.sh"), beside.pid_of("spinner"));

    let ran = beside.inspect(&format!("{outer} --for 2s")).exits(1);
    let found = ran.only("spin");
    assert_has(&found["message"], &format!("pid: {spinner}\n"));
    assert_has(&found["message"], "Long work looks the same as a spin");
    assert_eq!([beside.pid_of("outer.sh"), beside.pid_of("spinner")], [outer, spinner]);
    for file in walkdir::WalkDir::new(&ran.out).into_iter().flatten().filter(|entry| entry.path().is_file()) {
        assert!(!fs::read_to_string(file.path()).unwrap().contains("hunter2"), "{file:?}");
    }
    assert_has(&fs::read_to_string(ran.folder().join("summary.txt")).unwrap(), "spin: outer spins");
}

#[test]
fn a_wait_is_named_with_its_doubt_and_a_stopped_process_with_its_remedy() {
    for (script, told) in [("sleep 600", "a hang cannot be told from a wait"), ("kill -STOP $$", "`kill -CONT ")] {
        let bench = Bench::new();
        bench.write("waits.sh", format!("{script}\nexit"));
        let mut beside = Beside::start(&bench, bench.shell(), "sh waits.sh");
        let pid = beside.pid_of("waits.sh");
        beside.await_rest();
        assert_has(&beside.inspect(&format!("{pid} --for 300ms")).exits(1).only("blocked")["message"], told);
    }
}

#[test]
fn a_provider_that_is_serving_calls_makes_progress() {
    let bench = Bench::new();
    let steps = "steps: [{load: {method: Check, duration: 10m, rate: 50}}]";
    bench.write("s.yaml", format!("version: 1\nproviders: {{reference: {{builtin: reference}}}}\nresources: {{a: {{type: 'reference:index:Thing'}}}}\n{steps}"));
    let mut beside = Beside::start(&bench, bench.shell(), "\"$0\" run s.yaml --out loaded");
    let events = bench.path("loaded/runs/001-s/events.jsonl");
    beside.wait_for("the load", || fs::read_to_string(&events).ok().filter(|text| text.contains(r#""event":"calls""#)));
    let provider = beside.pid_of("provider");
    let ran = beside.inspect(&format!("{provider} --for 2s"));
    // Only Linux itself tells how much has gone over a connection.
    if cfg!(target_os = "linux") && !EMULATED {
        let ran = ran.quiet();
        assert_has(&ran.stdout, "there was progress");
        assert_eq!(ran.first()["processes"][0]["role"], "provider");
    }
}

#[test]
fn a_pid_that_is_none_is_bad_usage() {
    let bench = Bench::new();
    assert_has(&bench.cli(&["inspect", "2147483647"]).exits(2).stderr, "there is no process 2147483647");
    for args in [&["inspect", "0"][..], &["inspect", "pulumi"], &["inspect", "2147483647", "--for", "0s"]] {
        bench.cli(args).exits(2);
    }
    assert!(!bench.path("pulumi-stress-results").exists());
}
