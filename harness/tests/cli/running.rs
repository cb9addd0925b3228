//! `run` and `demo` as commands: their flags, exit codes, files and surroundings.

use std::{fs, process::Stdio};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::support::{Bench, assert_has, wait_for};

const ONE_THING: &str = "resources: {a: {type: 'reference:index:Thing'}}\nsteps: [up, destroy]\n";

fn on_reference(rest: &str) -> String {
    format!("version: 1\nproviders: {{reference: {{builtin: reference}}}}\n{rest}")
}

#[test]
fn the_harness_raises_its_limit_on_open_files_but_not_that_of_its_children() {
    let bench = Bench::new();
    bench.plugin("plugin", &format!("ulimit -S -n >> {}", bench.path("limits").display()));
    // Each provider takes several descriptors.
    let providers = "{p: {type: 'pulumi:providers:reference', count: 12}}";
    bench.write(
        "s.yaml",
        format!("version: 1\nproviders: {{reference: {{command: ./plugin}}}}\nresources: {providers}\nsteps: [up]"),
    );
    let limited = |args: &[&str]| {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", "ulimit -S -n 32 && exec \"$@\"", "sh", crate::support::BINARY]).args(args);
        bench.finish(command.current_dir(bench.path("")).env("XDG_STATE_HOME", bench.path("state")).output().unwrap())
    };
    limited(&["run", "s.yaml", "--out", "out"]).quiet();
    assert_eq!(std::fs::read_to_string(bench.path("limits")).unwrap(), "32\n".repeat(12));
    assert_eq!(limited(&["watch", "--out", "watched", "--", "sh", "-c", "ulimit -S -n"]).stdout, "32\n");
}

#[test]
fn the_demo_passes_a_crd_set_and_catches_two_faults() {
    let bench = Bench::new();
    let runs = bench.cli(&["demo", "--out", "out"]).exits(0).result()["runs"].take();
    assert_eq!((&runs[0]["resources"], &runs[0]["findings"]), (&json!(6), &json!([])));
    let create = &runs[0]["methods"]["Create"];
    assert_eq!(create["max_depth"], 38);
    assert!((230_000..250_000).contains(&(create["request_bytes"]["total"].as_u64().unwrap() / 2)), "{create}");
    assert_eq!([&runs[1]["findings"][0]["kind"], &runs[2]["findings"][0]["kind"]], ["spin", "keep-alive"]);
    if cfg!(target_os = "linux") && !crate::support::EMULATED {
        assert_has(&runs[1]["findings"][0]["message"], "hangs::spin in ");
    }
    let provider = &runs[0]["processes"][0];
    assert!(provider["cpu_seconds"].as_f64().unwrap() > 0.0 && provider["peak_rss_bytes"].as_u64().unwrap() > 0);
}

#[test]
fn a_provider_sees_only_the_environment_that_the_scenario_gives_it() {
    let bench = Bench::new();
    bench.plugin("plugin", "env > seen");
    let provider = "{command: [./plugin], config: {region: north}, env: {GIVEN: 'yes'}, inherit_env: ['CLOUD_*']}";
    bench.write("scenario.yaml", format!("version: 1\nproviders: {{reference: {provider}}}\nresources: {{a: {{type: 'reference:index:Thing'}}}}\nsteps: [preview]"));
    let mut command = bench.command(&["run", "scenario.yaml", "--out", "out"]);
    command.envs([
        ("CLOUD_KEY", "named"),
        ("AWS_SECRET_ACCESS_KEY", "users-own"),
        ("KUBECONFIG", "users-own"),
        ("HOME", "/users-own"),
    ]);
    // A provider is told where the harness's cache is, which by default is in the home folder.
    command.env("PULUMI_STRESS_CACHE", bench.path("cache"));
    bench.finish(command.output().unwrap()).quiet();
    let seen = fs::read_to_string(bench.path("seen")).unwrap();
    for line in ["GIVEN=yes", "CLOUD_KEY=named", "KUBECONFIG=/", r#"PULUMI_CONFIG={"region":"north"}"#] {
        assert_has(&seen, line);
    }
    assert!(!seen.contains("users-own"), "{seen}");
}

#[test]
fn a_provider_is_found_in_the_plugin_folder_and_a_missing_one_is_inconclusive() {
    let bench = Bench::new();
    bench.write("scenario.yaml", format!("version: 1\n{ONE_THING}"));
    let run = || {
        bench.finish(
            bench
                .command(&["run", "scenario.yaml", "--out", "out"])
                .env("PULUMI_HOME", bench.path("home"))
                .output()
                .unwrap(),
        )
    };
    let ran = run().exits(3);
    assert_eq!(ran.first()["verdict"], "inconclusive");
    assert_has(&ran.stdout, "pulumi-resource-reference");
    bench.plugin("home/plugins/resource-reference-v1.2.3/pulumi-resource-reference", "");
    run().quiet();
}

#[test]
fn an_interrupt_deletes_what_was_made_and_lists_what_is_in_doubt() {
    let bench = Bench::new();
    bench.write(
        "scenario.yaml",
        "
version: 1
providers: {reference: {builtin: reference, config: {faults: [{fault: block, resource: b}]}}}
resources:
  a: {type: reference:index:Thing}
  b: {type: reference:index:Thing, options: {dependsOn: ['${a}']}}
steps: [up]
limits: {exit: 3s, stall: 5m}",
    );
    let harness = bench.command(&["run", "scenario.yaml", "--out", "out"]).stdout(Stdio::piped()).spawn().unwrap();
    wait_for("the Create of b", || {
        let is_of_b = |urn: &str| urn.ends_with("::b");
        let mut events = bench.events_so_far().into_iter();
        events.find(|event| event["method"] == "Create" && event["urn"].as_str().is_some_and(is_of_b))
    });
    kill(Pid::from_raw(harness.id() as i32), Signal::SIGINT).unwrap();
    let run = bench.finish(harness.wait_with_output().unwrap()).exits(130).first();
    assert_eq!((&run["verdict"], &run["findings"]), (&json!("inconclusive"), &json!([])));
    assert_eq!(run["methods"]["Delete"]["calls"], 1);
    assert_eq!(
        run["left_behind"],
        json!([{"urn": "urn:pulumi:stress::scenario::reference:index:Thing::b", "id": null}])
    );
}

#[test]
fn repeat_counts_the_failures_and_names_a_seed() {
    let bench = Bench::new();
    bench.write("scenario.yaml", on_reference(&format!("{ONE_THING}answers: [{{method: Create, fail: no room}}]")));
    let ran = bench.cli(&["run", "scenario.yaml", "--out", "out", "--seed", "7", "--repeat", "3"]).exits(1);
    assert_has(&ran.stdout, "failed 3 of 3; rerun one with --seed 7");
    let seeds: Value = ran.result()["runs"].as_array().unwrap().iter().map(|run| run["seed"].clone()).collect();
    assert_eq!(seeds, json!([7, 8, 9]));
}

#[test]
fn set_and_filter_choose_what_runs_and_mistakes_in_them_start_nothing() {
    let bench = Bench::new();
    for name in ["apple", "pear"] {
        let rest =
            "variables: {n: 1}\nresources: {a: {type: 'reference:index:Thing', count: '${n}'}}\nsteps: [preview]";
        bench.write(&format!("all/{name}.yaml"), on_reference(rest));
    }
    for flags in [["--set", "m=2"], ["--filter", "plum"], ["--set", "n=many"]] {
        bench.cli(&[&["run", "all", "--out", "out"], &flags[..]].concat()).exits(2);
        assert!(!bench.path("out").exists());
    }
    let runs =
        bench.cli(&["run", "all", "--out", "out", "--set", "n=2", "--filter", "pear"]).exits(0).result()["runs"].take();
    assert_eq!(runs.as_array().unwrap().len(), 1);
    assert_eq!(
        [&runs[0]["scenario"], &runs[0]["variables"], &runs[0]["resources"]],
        [&json!("pear"), &json!({"n": 2}), &json!(2)]
    );
}

#[test]
fn out_never_touches_a_file_that_is_not_ours() {
    let bench = Bench::new();
    let theirs = [bench.write("out/notes.txt", "mine"), bench.write("out/runs/001-scenario/events.jsonl", "mine")];
    bench.run(&on_reference(ONE_THING)).quiet();
    bench.run(&on_reference(ONE_THING)).quiet();
    let result = bench.write("out/result.json", "mine");
    assert_has(&bench.run(&on_reference(ONE_THING)).exits(2).stderr, "choose another folder");
    assert!(theirs.iter().chain([&result]).all(|file| fs::read_to_string(file).unwrap() == "mine"));
}

#[test]
fn a_folder_that_cannot_be_written_is_inconclusive() {
    let bench = Bench::new();
    bench.write("out", "a file, not a folder");
    assert_has(&bench.run(&on_reference(ONE_THING)).exits(3).stderr, "cannot make the folder out");
}

#[test]
fn a_disk_that_fills_up_is_inconclusive_and_what_was_made_is_still_deleted() {
    let bench = Bench::new();
    bench.write(
        "scenario.yaml",
        on_reference("resources: {a: {type: 'reference:index:Thing', count: 2000}}\nsteps: [up, destroy]"),
    );
    // No file may grow past 100 blocks, and a write beyond that fails as on a full disk.
    let run = bench.command(&["run", "scenario.yaml", "--out", "out"]);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 100; exec "$@""#, "sh"]).arg(run.get_program()).args(run.get_args());
    let ran = bench.finish(limited.current_dir(bench.path("")).output().unwrap()).exits(3);
    assert_has(&ran.stderr, "cannot write out/runs/001-scenario/events.jsonl");
    let left = ran.first()["left_behind"].as_array().cloned().unwrap_or_default();
    assert!(left.iter().all(|left| left["id"].is_null()), "{left:?}");
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let bench = Bench::new();
    bench.write("scenario.yaml", on_reference(ONE_THING));
    let is_coloured = |variables: &[(&str, &str)]| {
        let mut command = bench.command(&["run", "scenario.yaml"]);
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").envs(variables.iter().copied());
        bench.finish(command.output().unwrap()).exits(0).stdout.contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_secret_that_is_set_on_the_command_line_is_never_shown_or_stored() {
    for (command, provider, code) in
        [("run", "{builtin: echo}", 0), ("run", "{command: [./absent]}", 3), ("shrink", "{builtin: echo}", 0)]
    {
        let bench = Bench::new();
        let scenario = format!(
            "version: 1
variables: {{token: {{fn::secret: none}}, other: none}}
providers: {{a: {provider}}}
resources: {{a: {{type: 'a:b:C', properties: {{x: {{y: '${{token}}', z: '${{other}}'}}}}}}}}
limits: {{depth: 1}}
expect: [{{kind: depth, text: [nests, 'C::a']}}]"
        );
        bench.write("scenario.yaml", scenario);
        let set = ["--set", "token=hush-one", "--set", "other={fn::secret: hush-two}"];
        let ran = bench.cli(&[&[command, "scenario.yaml", "--out", "out"][..], &set].concat()).exits(code);
        let files = glob::glob(&format!("{}/**/*.*", ran.out.display())).unwrap();
        let stored = files.map(|file| fs::read_to_string(file.unwrap()).unwrap());
        for text in stored.chain([ran.stdout.clone(), ran.stderr.clone()]) {
            assert!(!text.contains("hush-"), "{command}:\n{text}");
        }
    }
}
