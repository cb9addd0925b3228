//! No false pass and no false alarm.

use std::{
    process::{Child, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has, wait_for};

const THING: &str = "reference:index:Thing";

fn scenario(faults: Value, rest: Value) -> String {
    let providers = json!({"reference": {"builtin": "reference", "config": {"faults": faults}}});
    let mut scenario = json!({"version": 1, "providers": providers, "resources": {"a": {"type": THING}}});
    scenario["steps"] = json!(["up"]);
    scenario.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    scenario.to_string()
}

/// Starts a run into `out`, and waits until it has sent a Create.
fn start_creating(bench: &Bench, scenario: &str) -> Child {
    bench.write("scenario.yaml", scenario);
    let child = bench.command(&["run", "scenario.yaml", "--out", "out"]).stdout(Stdio::piped()).spawn().unwrap();
    wait_for("Create", || bench.events_so_far().into_iter().find(|event| event["method"] == "Create"));
    child
}

fn finish(bench: &Bench, child: Child) -> Ran {
    bench.finish(child.wait_with_output().unwrap())
}

/// Each resource but the last has its Create fail with one of a few errors, and the Delete of the last may fail in the
/// clean-up. Some of the errors are expected.
#[test]
fn for_any_mix_of_errors_and_expectations_a_run_passes_only_if_each_error_is_expected() {
    const ERRORS: [&str; 3] = ["quota exceeded", "nil pointer in tags", "HTTP 500"];
    let mut verdicts = Vec::new();
    for seed in 0..8 {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let mut errors = Vec::from_iter((0..random.random_range(2..6)).map(|_| *ERRORS.choose(&mut random).unwrap()));
        // No Create returns before all have been sent, since the first error stops the step.
        let fault =
            |(at, error)| json!({"method": "Create", "urn": format!("a-{at}"), "fail": error, "delay": "700ms"});
        let mut answers = Vec::from_iter(errors.iter().enumerate().map(fault));
        let resources = json!({"a": {"type": THING, "count": errors.len() + 1}});
        if random.random_bool(0.4) {
            answers.push(json!({"method": "Delete", "fail": "still in use"}));
            errors.push("still in use");
        }
        let expected = std::collections::BTreeSet::from_iter(errors.iter().filter(|_| random.random_bool(0.7)));
        let expect = Vec::from_iter(expected.iter().map(|text| json!({"kind": "error", "text": text})));
        let ran = Bench::new()
            .run(&scenario(json!([]), json!({"resources": resources, "answers": answers, "expect": expect})));

        // On a crowded machine the step may stop before every Create is sent, so the events say what went wrong.
        let events = ran.events();
        let happened = Vec::from_iter(events.iter().filter(|event| event["error"]["cause"] == "refused"));
        let happened = Vec::from_iter(happened.iter().map(|event| event["error"]["message"].as_str().unwrap()));
        let findings = ran.first()["findings"].take();
        for error in &happened {
            let about =
                findings.as_array().unwrap().iter().filter(|it| it["message"].as_str().unwrap().contains(error));
            let counts = Vec::from_iter(about.map(|finding| finding["count"].as_u64().unwrap_or(1) as usize));
            assert_eq!(counts, [happened.iter().filter(|other| *other == error).count()], "{seed}: {}", ran.stdout);
        }
        let is_as_expected = expected == happened.iter().collect();
        ran.exits(i32::from(!is_as_expected));
        verdicts.push(is_as_expected);
    }
    assert!(verdicts.contains(&false));
}

#[test]
fn a_rare_error_under_load_is_not_hidden_by_a_common_one_that_is_expected() {
    let error = |times, message| json!({"fault": "error", "method": "Check", "times": times, "message": message});
    let rest = json!({"steps": [{"load": {"calls": 400}}], "expect": [{"kind": "error", "text": "throttled"}]});
    let ran = Bench::new().run(&scenario(json!([error(300, "throttled"), error(301, "nil pointer")]), rest)).exits(1);
    assert_eq!(ran.kinds(), ["error"; 2]);
    assert_has(&ran.first()["findings"][1]["message"], "nil pointer");
}

#[test]
fn many_resources_of_one_type_keep_no_other_from_being_checked_and_the_rest_are_noted() {
    let faults = json!([{"fault": "error", "message": "bad not-a-real-password"}]);
    let secret = json!({"password": {"fn::secret": "not-a-real-password"}});
    let rest = json!({
        "providers": {"test": {"builtin": "echo"}, "reference": {"builtin": "reference", "config": {"faults": faults}}},
        "resources": {
            "many": {"type": "test:index:Thing", "count": 201, "properties": {"key": {"fn::secret": "made-up-${index}"}}},
            "last": {"type": THING, "properties": secret, "options": {"dependsOn": ["${many}"]}},
        },
    });
    let ran = Bench::new().run(&scenario(json!([]), rest)).exits(1);
    assert_eq!(ran.kinds(), ["error", "secret-leak"]);
    assert_has(&ran.stdout, "secret-leak was checked on only the first 200 resources of type test:index:Thing");
}

#[test]
fn a_second_command_is_refused_a_folder_that_is_in_use() {
    let bench = Bench::new();
    let first = start_creating(&bench, &scenario(json!([{"fault": "block"}]), json!({"limits": {"exit": "100ms"}})));
    bench.write("other.yaml", scenario(json!([]), json!({})));
    let refused = bench.cli(&["run", "other.yaml", "--out", "out"]);
    kill(Pid::from_raw(first.id() as i32), Signal::SIGINT).unwrap();
    assert_has(&refused.exits(2).stderr, "another pulumi-stress is writing");
    assert_eq!(finish(&bench, first).exits(130).first()["scenario"], "scenario");
    bench.cli(&["run", "other.yaml", "--out", "out"]).quiet();
}

#[test]
fn files_of_one_name_are_cells_of_their_own_in_a_report_and_in_a_comparison() {
    let bench = Bench::new();
    bench.write("broken/scenario.yaml", scenario(json!([{"fault": "error"}]), json!({})));
    bench.write("healthy/scenario.yaml", scenario(json!([]), json!({})));
    bench.cli(&["run", "broken", "--out", "all/a"]).exits(1);
    bench.cli(&["run", "healthy", "--out", "all/b"]).exits(0);
    let report = bench.cli(&["report", "all"]).exits(0).stdout;
    for part in ["2 runs: 1 passed, 1 failed", "scenario in broken/scenario", "scenario in healthy/scenario"] {
        assert_has(&report, part);
    }
    let compared = bench.cli(&["compare", "all/a", "all/b", "--out", "out"]).exits(3).stdout;
    assert_has(&compared, "it is missing now");
    assert_has(&compared, "broken/scenario.yaml; another file has the same name");
}

#[test]
fn a_fuzz_that_could_create_nothing_is_inconclusive() {
    let faults = r#"faults=[{fault: error, method: Create, preview: false, message: no credentials}]"#;
    let flags = ["--cases", "60", "--time", "10m", "--out", "out", "--config", faults];
    let ran = Bench::new().cli(&[&["fuzz", "--provider", "reference"][..], &flags].concat()).exits(3);
    assert_has(&ran.first()["reason"], "created none");
    assert_has(&ran.first()["reason"], "no credentials");
}

#[test]
fn time_in_which_everything_was_stopped_counts_against_no_limit() {
    let (bench, limits) =
        (Bench::new(), json!({"limits": {"stall": "4s"}, "budget": {"latency": {"Create": {"max": "4s"}}}}));
    // It needs CPU time, so it cannot finish during the pause.
    let child = start_creating(&bench, &scenario(json!([{"fault": "busy", "for": "600ms"}]), limits));
    let events = bench.events_so_far();
    let pids = events.iter().filter_map(|event| event["pid"].as_i64()).chain([child.id().into()]);
    let pids = Vec::from_iter(pids.map(|pid| Pid::from_raw(pid as i32)));
    pids.iter().rev().for_each(|pid| _ = kill(*pid, Signal::SIGSTOP));
    std::thread::sleep(Duration::from_millis(4500));
    pids.iter().rev().for_each(|pid| _ = kill(*pid, Signal::SIGCONT));
    assert_has(&finish(&bench, child).quiet().stdout, "that counts against no limit");
}

#[test]
fn a_provider_past_its_limit_on_memory_is_stopped_and_one_within_it_is_not() {
    let bench = Bench::new();
    // At most 600 MiB in all, whatever the harness does.
    let rest = json!({"resources": {"a": {"type": THING, "count": 60}}, "parallel": 1, "limits": {"memory": "4GiB"}});
    let faults = json!([{"fault": "leak-memory", "bytes": "10MiB"}, {"fault": "slow", "for": "10ms"}]);
    bench.write("hog.yaml", scenario(faults, rest));
    let ran = bench.cli(&["run", "hog.yaml", "--limit", "memory=200MiB", "--out", "out"]).exits(1);
    assert_has(&ran.only("memory")["message"], "over the limit of 200 MiB");
    assert!(ran.first()["methods"]["Create"]["calls"].as_u64() < Some(60), "{}", ran.stdout);
    bench.run(&scenario(json!([]), json!({"limits": {"memory": "1GiB"}}))).quiet();
}

#[test]
fn a_provider_that_died_is_still_held_to_its_budget() {
    let faults = json!([{"fault": "crash", "resource": "a-1"}]);
    let rest = json!({"resources": {"a": {"type": THING, "count": 2}}, "parallel": 1, "budget": {"memory": "1KiB"}});
    assert_eq!(Bench::new().run(&scenario(faults, rest)).exits(1).kinds(), ["crash", "budget"]);
}

#[test]
fn every_command_that_starts_something_takes_a_limit_and_saves_it_with_its_scenario() {
    let bench = Bench::new();
    for command in "run demo sweep bisect shrink replay init conform fuzz cleanup watch".split(' ') {
        assert_has(&bench.cli(&[command, "--limit", "stal=1s"]).exits(2).stderr, "there is no limit `stal`");
    }
    assert_has(&bench.cli(&["watch", "--limit", "deadline=1m", "true"]).exits(2).stderr, "has only the limits");
    bench.cli(&["init", "--provider", "reference", "--limit", "message_bytes=64", "--out", "made"]).exits(0);
    bench.cli(&["run", "made/scenario.yaml", "--out", "out"]).exits(1).only("message-size");
    bench.cli(&["run", "made/scenario.yaml", "--limit", "message_bytes=1MiB", "--out", "out"]).quiet();
}

#[test]
fn bisect_looks_past_a_fault_that_every_version_has() {
    let bench = Bench::new();
    let error = r#"{"fault": "error", "message": "denied"}"#;
    for (version, faults) in [(1, ""), (2, ""), (3, r#", {"fault": "crash", "method": "Cancel"}"#)] {
        bench.plugin(&format!("v{version}"), &format!("export REFERENCE_FAULTS='[{error}{faults}]'"));
    }
    let rest = json!({"variables": {"v": 1}, "providers": {"reference": {"command": ["./v${v}"]}}});
    bench.write("s.yaml", scenario(json!([]), rest));
    assert_eq!(bench.cli(&["bisect", "s.yaml", "--var", "v=1,2,3", "--out", "out"]).exits(0).result()["first_bad"], 3);
}
