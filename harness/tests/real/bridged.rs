//! Pulumi's Terraform bridge with the real random and tls providers, an `infer` provider, and a Python component.

use std::fs;

use serde_json::{Value, json};

use crate::{
    support::{Bench, Ran, assert_has, repository},
    tools,
};

const ORPHAN: [&str; 2] = ["--waive", "orphan=the bridge leaves its child running"];
const CONFIRMED: &str = "the Pulumi CLI shows the fault too";

fn cli(bench: &Bench, args: &[&[&str]]) -> Ran {
    tools::find("pulumi-resource-terraform-provider");
    let mut command = bench.command(&[]);
    command.args(args.concat()).args(["--out", "out"]);
    bench.finish(command.env("PATH", tools::path()).env("PULUMI_STRESS_CACHE", bench.path("cache")).output().unwrap())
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
    let run = bridged(&bench, "conform", "tls", &[ORPHAN[0], ORPHAN[1], "--confirm"]).exits(1).first();
    assert_eq!(run["notes"].to_string().matches(CONFIRMED).count(), 2, "{}", run["notes"]);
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
    assert_has(&ran.stdout, CONFIRMED);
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
fn a_panic_a_spin_and_a_block_in_the_child_are_shown_with_its_name_and_its_stack() {
    let provider = json!({"plugin": "terraform-provider", "parameters": [tools::find("terraform-provider-faulty")]});
    for (fault, kind, title, limits) in [
        ("panic", "crash", "last output of terraform-provider-faulty", json!({})),
        ("spin", "spin", "running goroutines of terraform-provider-faulty", json!({"spin": "3s"})),
        ("block", "blocked", "waiting goroutines of terraform-provider-faulty", json!({"stall": "5s", "spin": "1m"})),
    ] {
        let (bench, thing) = (Bench::new(), json!({"type": "faulty:Thing", "properties": {"fault": fault}}));
        let scenario = json!({"version": 1, "providers": {"faulty": provider}, "resources": {"a": thing}, "steps": ["up"], "limits": limits});
        bench.write("s.yaml", scenario.to_string());
        let found = cli(&bench, &[&["run", "s.yaml"], &ORPHAN]).exits(1).first()["findings"][0].take();
        assert_eq!([&found["kind"], &found["method"]], [kind, "Create"], "{found}");
        [title, "main.createThing"].iter().for_each(|part| assert_has(&found["message"], part));
        assert_has(&found["site"], "faulty/main.go");
    }
}

#[test]
fn the_faults_of_the_infer_package_and_the_python_sdk_are_still_there() {
    tools::find("pulumi-resource-notes");
    let python = format!("python={}", tools::find("fidelity-python").read_link().unwrap().display());
    let folder = repository().join("scenarios/frameworks");
    cli(&Bench::new(), &[&["run", folder.to_str().unwrap(), "--set", &python]]).exits(0);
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

fn moto() -> String {
    let endpoint = std::env::var("AWS_ENDPOINT_URL").expect("run it with `make test-aws`, which starts moto");
    assert!(endpoint.starts_with("http://127.0.0.1:"), "{endpoint} is not on loopback");
    endpoint
}

#[test]
#[ignore = "make test-aws"]
fn on_moto_the_faults_of_aws_are_still_there() {
    tools::find("terraform-provider-aws");
    let (run, endpoint) = (shipped("../bridged-aws"), format!("endpoint={}", moto()));
    let ran = cli(&Bench::new(), &[&run.each_ref().map(String::as_str), &["--set", &endpoint]]).exits(0);
    assert_eq!(ran.result()["runs"].as_array().unwrap().len(), 4);
}

#[test]
#[ignore = "make test-aws"]
fn on_moto_conform_tests_five_aws_types() {
    let endpoint = format!("AWS_ENDPOINT_URL={}", moto());
    let include = "--include=aws_s3_bucket,aws_sqs_queue,aws_iam_role,aws_iam_policy,aws_dynamodb_table";
    let mut flags = vec!["--parameter", include, "--env", &endpoint, ORPHAN[0], ORPHAN[1]];
    let settings = "region=us-east-1 accessKey=testing secretKey=testing maxRetries=1 s3UsePathStyle=true \
        skipCredentialsValidation=true skipMetadataApiCheck=true skipRequestingAccountId=true";
    flags.extend(settings.split(' ').flat_map(|setting| ["--config", setting]));
    let ran = bridged(&Bench::new(), "conform", "aws", &flags);
    assert_eq!(statuses(&ran.first()), ["tested"; 5], "{}", ran.stdout);
    assert_eq!(ran.first()["left_behind"], Value::Null, "{}", ran.stdout);
}
