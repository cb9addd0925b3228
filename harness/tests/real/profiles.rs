//! `--profile` on stripped Go binaries, Python and Node, held against Go's own tools and shown in Chromium.

use std::{collections::BTreeSet, path::Path, process::Command};

use serde_json::Value;

use crate::{
    programs::{NODE, PYTHON, Sdk, TYPESCRIPT},
    support::{Bench, Ran, assert_has, repository},
    tools,
};

/// Clicks `main.work` in the first flame graph, and searches it.
const PROBE: &str = r#"<!doctype html><iframe src="report.html" style="width:1000px;height:800px"></iframe><pre></pre>
<script>
onload = () => {
  const graph = frames[0].document.querySelector(".flame"), input = graph.querySelector("input");
  const frame = (name) => [...graph.querySelectorAll(".frames div")].find((box) => box.textContent === name);
  const share = () => frame("main.checksum").offsetWidth / graph.querySelector(".frames").offsetWidth;
  const before = share();
  frame("main.checksum").click();
  input.value = "COLLATZ";
  input.dispatchEvent(new Event("input"));
  const matches = [...graph.querySelectorAll(".match")].map((box) => box.textContent);
  document.querySelector("pre").textContent = JSON.stringify({ before, after: share(), matches });
};
</script>"#;

fn profile(bench: &Bench, scenario: &Path, more: &[&str]) -> Ran {
    let mut command = bench.command(&["run", "--profile", "--out", "out"]);
    bench.finish(command.arg(scenario).args(more).env("PATH", tools::path()).output().unwrap())
}

fn working(package: &str, env: &str) -> String {
    tools::find(&format!("pulumi-resource-{package}"));
    format!(
        "{{version: 1, variables: {{work: 100}}, parallel: 1, steps: [up], resources: {{a: {{type: '{package}:index:Item', count: 90}}}},
          providers: {{{package}: {{env: {{MEMORY_FAULT: work, MEMORY_WORK: '${{work}}', {env}}}}}}}}}"
    )
}

fn hottest(run: &Value, process: &str) -> Vec<Value> {
    let process = run["processes"].as_array().unwrap().iter().find(|one| one["name"] == process).unwrap();
    process["hottest"].as_array().unwrap_or_else(|| panic!("{run}")).clone()
}

/// The five functions with the most time of their own, as `go tool pprof` lists them.
fn top_five(file: &Path) -> BTreeSet<String> {
    let output = Command::new(tools::find("go")).args(["tool", "pprof", "-top"]).arg(file).output().unwrap();
    let listed = Bench::new().finish(output).exits(0).stdout;
    let rows = listed.lines().skip_while(|line| !line.contains("flat%")).skip(1);
    rows.take(5).map(|row| row.split_whitespace().nth(5).unwrap().to_owned()).collect()
}

#[test]
fn a_stripped_go_providers_top_five_agree_with_gos_own_and_make_a_flame_graph() {
    let bench = Bench::new();
    let own = bench.path("own.pb.gz");
    let mut command = bench.command(&["run", "own.yaml", "--out", "own"]);
    // On a busy machine, Go's profiler counts many samples for the signal with which Go preempts a goroutine.
    bench.write("own.yaml", working("gomemory", &format!("GODEBUG: asyncpreemptoff=1, MEMORY_PROFILE: {own:?}")));
    bench.finish(command.env("PATH", tools::path()).output().unwrap()).exits(0);

    let ran = profile(&bench, &bench.write("scenario.yaml", working("gomemory", "")), &[]).quiet();
    let ours =
        hottest(&ran.first(), "gomemory").into_iter().take(5).map(|one| one["function"].as_str().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(ours), top_five(&own));
    assert_eq!(top_five(&ran.folder().join("profiles/step1-gomemory-pulumi-resource-gomemory.pb.gz")), top_five(&own));

    let page = crate::html::probe(&bench, PROBE, false);
    assert!(page["before"].as_f64() < Some(0.8) && page["after"].as_f64() > Some(0.98), "{page}");
    assert_eq!(page["matches"], serde_json::json!(["main.collatz"]));
}

#[test]
fn a_regression_in_a_node_provider_names_its_function_and_draws_the_difference() {
    let bench = Bench::new();
    let scenario = bench.write("scenario.yaml", working("memory", "").replace("count: 90", "count: 10"));
    let ran = profile(&bench, &scenario, &["--set", "work=400", "--against", "work=100", "--repeat", "3"]);
    let cause = &ran.result()["comparisons"][0]["causes"][0];
    assert!(cause["name"].as_str().is_some_and(|name| name.starts_with("checksum at ")), "{}", ran.stdout);
    assert_has(&bench.cli(&["report", "out", "--format", "html"]).exits(0).stdout, "red grew against the baseline");
}

#[test]
fn the_kubernetes_providers_time_in_check_is_named() {
    let bench = Bench::new();
    let ran = profile(&bench, &repository().join("scenarios/kubernetes/cert-manager-v1.17.2-crds.yaml"), &[]).quiet();
    let hottest = hottest(&ran.first(), "kubernetes");
    let check = hottest.iter().find(|one| one["function"].to_string().contains("(*kubeProvider).Check"));
    assert_has(&check.unwrap_or_else(|| panic!("{hottest:#?}"))["site"], "provider.go:");
    assert_has(&bench.cli(&["report", "out", "--format", "html"]).exits(0).stdout, "(*kubeProvider).Check");
}

#[track_caller]
fn assert_hottest(sdk: &Sdk, source: &str, function: &str, site: &str) {
    let bench = Bench::new();
    sdk.write(&bench, source, "limits: {spin: 60s}");
    let ran = profile(&bench, &bench.path("scenario.yaml"), &[]).quiet();
    let hottest = hottest(&ran.first(), "program");
    let found = hottest.iter().take(3).find(|one| one["function"] == function);
    assert_eq!(found.unwrap_or_else(|| panic!("{hottest:#?}"))["site"], site);
}

#[test]
fn a_programs_hottest_function_is_named_with_its_line() {
    let hash = r#"
function contentHash(seed) {
    for (let i = 0; i < 600000; i++) seed = require("crypto").createHash("sha256").update(seed).digest("hex");
}
contentHash("a");"#;
    assert_hottest(&NODE, hash, "contentHash", "index.js:1");
    let typed = format!("interface Unused {{\n    field: string;\n}}{}", hash.replace("(seed) {", "(seed: string) {"));
    assert_hottest(&TYPESCRIPT, &typed, "contentHash", "index.ts:4");
    let python = "def total():\n    for number in range(40_000_000): number * 2\ntotal()";
    assert_hottest(&PYTHON, python, "total", "__main__.py:2");
}

#[test]
fn a_watched_command_has_profiles_of_the_cli_and_the_provider_and_a_critical_path() {
    let project = crate::cli::Project::new();
    let item =
        |number| format!("  item{number}: {{type: 'reference:index:Thing', options: {{provider: '${{slow}}'}}}}\n");
    let provider = "  slow: {type: 'pulumi:providers:reference', properties: {cpu: 300ms}}\n";
    project.program(&format!("resources:\n{provider}{}", String::from_iter((0..4).map(item))));
    let run = project.stress("watch --profile --out out -- pulumi up --yes --skip-preview").exits(0).first();
    assert!(!hottest(&run, "reference").is_empty() && !hottest(&run, "pulumi").is_empty());
    assert_has(&run["time"]["critical_path"].to_string(), "reference:index:Thing::item");
}
