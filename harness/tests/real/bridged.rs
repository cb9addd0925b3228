//! Pulumi's Terraform bridge with the real random and tls providers, an `infer` provider, and a Python component.

use std::{fs, process::Stdio};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{
    support::{Bench, Ran, assert_has, repository, wait_for},
    tools,
};

const ORPHAN: [&str; 2] = ["--waive", "orphan=the bridge leaves its child running"];

fn command(bench: &Bench, args: &[&[&str]]) -> std::process::Command {
    tools::find("pulumi-resource-terraform-provider");
    let mut command = bench.command(&[]);
    command
        .args(args.concat())
        .args(["--out", "out"])
        .env("PATH", tools::path())
        .env("PULUMI_STRESS_CACHE", bench.path("cache"));
    command
}

fn cli(bench: &Bench, args: &[&[&str]]) -> Ran {
    bench.finish(command(bench, args).output().unwrap())
}

fn bridged(bench: &Bench, verb: &str, name: &str, flags: &[&str]) -> Ran {
    let child = tools::find(&format!("terraform-provider-{name}"));
    cli(bench, &[&[verb, "--provider", "terraform-provider", "--parameter", child.to_str().unwrap()], flags])
}

fn shipped(path: &str) -> [String; 4] {
    let (scenario, bin) = (repository().join("scenarios/bridged").join(path), tools::folder().join("bin"));
    ["run".into(), scenario.display().to_string(), "--set".into(), format!("tf={}", bin.display())]
}

fn run_shipped(bench: &Bench, path: &str) -> Ran {
    cli(bench, &[&shipped(path).each_ref().map(String::as_str)])
}

fn statuses(run: &Value) -> Vec<&str> {
    run["types"].as_object().unwrap().values().map(|status| status.as_str().unwrap()).collect()
}

fn rules(run: &Value) -> Vec<&str> {
    run["findings"].as_array().unwrap().iter().filter_map(|found| found["rule"].as_str()).collect()
}

#[test]
fn conform_works_out_the_inputs_of_every_tls_type_and_reads_the_schema_from_the_cache() {
    let bench = Bench::new();
    let run = bridged(&bench, "conform", "tls", &ORPHAN).exits(1).first();
    assert_eq!((statuses(&run), rules(&run)), (vec!["tested"; 4], vec!["secret-leak", "unknown-refused"]));
    assert_eq!(run["methods"]["GetSchema"], Value::Null);
    assert_has(&run["processes"][0]["facts"]["plugin"], "terraform-provider");
    let scenario = fs::read_to_string(bench.path("out/scenario.yaml")).unwrap();
    ["plugin: terraform-provider", ".privateKeyPem}"].iter().for_each(|part| assert_has(&scenario, part));
}

#[test]
fn conform_tests_every_random_type_and_is_quiet_about_what_has_nothing_remote() {
    let run = bridged(&Bench::new(), "conform", "random", &ORPHAN).exits(1).first();
    assert_eq!(statuses(&run), ["tested"; 10]);
    assert!(rules(&run).iter().all(|rule| *rule == "secret-leak"), "{:?}", rules(&run));
}

#[test]
fn fuzz_goes_on_past_the_orphan_and_the_cli_confirms_it() {
    tools::find("pulumi-language-yaml");
    let flags = ["--cases", "80", "--time", "10m", "--confirm", "--waive", "secret-leak=known", "--limit", "exit=2s"];
    let ran = bridged(&Bench::new(), "fuzz", "tls", &flags).exits(1);
    assert_eq!(ran.first()["findings"][0]["kind"], "orphan");
    assert_has(&ran.stdout, "note: confirmed: the Pulumi CLI shows the fault too");
    let share = regex_lite::Regex::new(r"accepted (\d+) of (\d+) well-typed").unwrap().captures(&ran.stdout).unwrap();
    assert!(share[1].parse::<u32>().unwrap() * 2 >= share[2].parse().unwrap(), "{}", ran.stdout);
}

#[test]
fn the_life_cycles_pass_and_the_faults_are_still_there() {
    for path in ["random.yaml", "tls.yaml", "faults"] {
        run_shipped(&Bench::new(), path).exits(0);
    }
}

#[test]
fn a_child_that_dies_is_a_crash_with_its_name() {
    let (bench, child) = (Bench::new(), tools::find("terraform-provider-random"));
    let script = format!("#!/bin/sh\necho $$ > '{}'\nexec '{}'\n", bench.path("pid").display(), child.display());
    bench.write_executable("terraform-provider-random", script);
    let provider = json!({"plugin": "terraform-provider", "parameters": [bench.path("terraform-provider-random")]});
    let resources = json!({"pets": {"type": "random:Pet", "count": 200}});
    let answers = json!([{"method": "Check", "delay": "300ms"}]);
    let scenario = json!({"version": 1, "providers": {"random": provider}, "resources": resources, "steps": ["preview"], "answers": answers});
    bench.write("s.yaml", scenario.to_string());
    let running = command(&bench, &[&["run", "s.yaml"], &ORPHAN]).stdout(Stdio::piped()).spawn().unwrap();
    wait_for("a Check", || bench.events_so_far().iter().any(|event| event["method"] == "Check").then_some(()));
    let pid = fs::read_to_string(bench.path("pid")).unwrap().trim().parse().unwrap();
    kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap();
    let ran = bench.finish(running.wait_with_output().unwrap()).exits(1);
    assert_has(&ran.only("crash")["message"], "lost its child terraform-provider-random");
}

#[test]
fn an_infer_provider_is_tested_in_full() {
    tools::find("pulumi-resource-notes");
    assert_eq!(statuses(&cli(&Bench::new(), &[&["conform", "--provider", "notes"]]).first()), ["tested"]);
}

const COMPONENT: &str = r#"from typing import TypedDict

import pulumi
from pulumi.provider.experimental import component_provider_host


class SiteArgs(TypedDict):
    host: pulumi.Input[str]


class Site(pulumi.ComponentResource):
    url: pulumi.Output[str]

    def __init__(self, name: str, args: SiteArgs, opts=None):
        super().__init__("sites:index:Site", name, {}, opts)
        self.url = pulumi.Output.from_input("https://" + args["host"].lower())
        self.register_outputs({"url": self.url})


component_provider_host(name="sites", components=[Site])
"#;

#[test]
fn conform_finds_the_component_that_fails_on_an_unknown() {
    let (bench, python) = (Bench::new(), tools::find("fidelity-python").read_link().unwrap());
    bench.write("provider.py", COMPONENT);
    let flags =
        ["conform", "--provider", "sites", "--strict", "--out", "out", "--", python.to_str().unwrap(), "provider.py"];
    let ran = bench.cli(&flags).exits(1);
    let found = ran.only("contract");
    assert_eq!([&found["rule"], &found["path"], &found["method"]], ["unknown-refused", "host", "Construct"]);
    assert_eq!(statuses(&ran.first()), ["tested"]);
}
