//! `sweep`, `bisect` and `shrink`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, assert_has};

fn on_reference(config: &str, rest: &str) -> String {
    format!("version: 1\nproviders: {{reference: {{builtin: reference, config: {config}}}}}\n{rest}")
}

#[test]
fn sweep_names_a_quadratic_cost_and_holds_it_against_the_scenarios_limit() {
    let bench = Bench::new();
    // The fault burns CPU time, not wall time, so the costs are the same on a busy machine.
    let things = "variables: {n: 1}\nresources: {a: {type: 'reference:index:Thing', count: '${n}'}}\nsteps: [preview]\nscaling: linear";
    bench.write("s.yaml", on_reference("{faults: [{fault: slowing, method: Check, for: 10ms}]}", things));
    let ran = bench.cli(&["sweep", "s.yaml", "--var", "n=16,2,4,8", "--out", "out"]).exits(1);
    let result = ran.result();
    assert_eq!(result["growth"], "quadratic", "{}", ran.stdout);
    let highest = result["runs"].as_array().unwrap().iter().rfind(|run| run["variables"]["n"] == 16).unwrap();
    assert_eq!(highest["findings"][0]["kind"], "scaling");
    assert_has(&ran.stdout, "████");
}

#[test]
fn sweep_stops_at_a_limit_and_says_unclear_for_too_few_values() {
    let bench = Bench::new();
    let deep = "variables: {n: 1}\nresources: {a: {type: 'reference:index:Thing', properties: {value: {fn::generate: {shape: nested, depth: '${n}'}}}}}";
    bench.write("s.yaml", on_reference("{}", &format!("{deep}\nsteps: [preview]\nlimits: {{depth: 6}}")));
    let result = bench.cli(&["sweep", "s.yaml", "--var", "n=4,8,16,32", "--out", "out"]).exits(1).result();
    assert_eq!((&result["growth"], &result["sweep"]["stopped_at"]), (&json!("unclear"), &json!(8)));
    assert!(result["runs"].as_array().unwrap().iter().all(|run| run["variables"]["n"].as_u64() <= Some(8)));
    assert_has(&bench.cli(&["sweep", "s.yaml", "--var", "n=4,many"]).exits(2).stderr, "\"many\" is neither a number");
    assert_has(&bench.cli(&["sweep", "s.yaml", "--var", "m=4,8"]).exits(2).stderr, "no variable of that name");
}

#[test]
fn bisect_finds_the_version_that_broke_or_fixed_it_and_skips_what_is_missing() {
    let bench = Bench::new();
    for (version, faults) in
        [("1.8", ""), ("1.9", ""), ("1.11", r#"{"fault": "crash"}"#), ("1.12", r#"{"fault": "crash"}"#)]
    {
        bench.plugin(&format!("v{version}"), &format!("export REFERENCE_FAULTS='[{faults}]'"));
    }
    let rest = "providers: {reference: {command: ['./v${v}']}}\nresources: {a: {type: 'reference:index:Thing'}}\nsteps: [up, destroy]";
    bench.write("s.yaml", format!("version: 1\nvariables: {{v: '1.8'}}\n{rest}"));
    let bisect = |values: &str| bench.cli(&["bisect", "s.yaml", "--var", &format!("v={values}"), "--out", "out"]);
    let ran = bisect("1.8,1.9,1.10,1.11,1.12").exits(0);
    assert_eq!(ran.result()["first_bad"].to_string().trim_matches('"'), "1.11");
    assert_has(&ran.stdout, "It may also be v=1.10, which could not be tested");
    assert_has(&bisect("1.12,1.11,1.9,1.8").exits(0).stdout, "Fixed in v=1.9");
    bench.plugin("v1.7", "exit 1");
    assert_has(&bisect("1.7,1.8,1.9,1.11").exits(0).stdout, "First bad: v=1.11");
    assert_has(&bisect("1.7,1.8,1.9").exits(0).stdout, "Fixed in v=1.8");
    assert_eq!(bisect("1.8,1.9").exits(1).result()["first_bad"], Value::Null);
}

const MANIFEST: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: innocent}
data: {a: b}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: guilty, labels: {team: red}}
data: {one: '1', two: '2'}
immutable: true
";

#[test]
fn shrink_leaves_a_folder_that_reproduces_by_itself() {
    let bench = Bench::new();
    bench.write("elsewhere/objects.yaml", MANIFEST);
    bench.write("mine/s.yaml", "
version: 1
providers:
  kubernetes: {builtin: reference, config: {token: {fn::secret: open-sesame}, faults: [{fault: crash, when: immutable}]}}
resources:
  idle: {type: 'kubernetes:core/v1:Secret', count: 5}
  objects: {manifest: {path: ../elsewhere/objects.yaml}}");
    let ran = bench.cli(&["shrink", "mine/s.yaml", "--out", "out"]).exits(0);
    assert_eq!(ran.only("crash")["method"], "Create");
    let read = |name: &str| fs::read_to_string(bench.path(name)).unwrap();
    let left: String = read("out/manifests/objects.yaml").split_whitespace().collect();
    assert_eq!(left, "apiVersion:v1kind:ConfigMapmetadata:name:guiltyimmutable:true");
    let scenario = read("out/scenario.yaml");
    assert!(["idle", "preview", "open-sesame"].iter().all(|gone| !scenario.contains(gone)), "{scenario}");
    assert_has(&read("out/summary.md"), "immutable: true");
    assert_eq!(read("elsewhere/objects.yaml"), MANIFEST);

    fs::remove_dir_all(bench.path("elsewhere")).unwrap();
    fs::rename(bench.path("out"), bench.path("moved")).unwrap();
    bench.cli(&["run", "moved/scenario.yaml", "--out", "out"]).exits(1).only("crash");
}

#[test]
fn shrink_copes_with_a_fault_that_shows_every_other_time() {
    let bench = Bench::new();
    let flip = bench.path("flip").display().to_string();
    let fault = r#"[{"fault": "error", "method": "Check", "when": "tags"}]"#;
    bench.plugin(
        "plugin",
        &format!("if [ -e '{flip}' ]; then rm '{flip}'; export REFERENCE_FAULTS='{fault}'; else : > '{flip}'; fi"),
    );
    let resources = "{a: {type: 'reference:index:Thing', count: 4, properties: {tags: {}, value: idle}}}";
    bench.write(
        "s.yaml",
        format!(
            "version: 1\nproviders: {{reference: {{command: [./plugin]}}}}\nresources: {resources}\nsteps: [preview]"
        ),
    );
    bench.cli(&["shrink", "s.yaml", "--out", "out"]).exits(0).only("error");
    let scenario = fs::read_to_string(bench.path("out/scenario.yaml")).unwrap();
    assert!(scenario.contains("tags") && !scenario.contains("idle") && !scenario.contains("count"), "{scenario}");
}

#[test]
fn shrink_out_of_time_leaves_its_best_and_never_overwrites_a_users_file() {
    let bench = Bench::new();
    let rest = "resources: {a: {type: 'reference:index:Thing', count: 3}}\nsteps: [up]\nlimits: {stall: 3s}";
    bench.write("s.yaml", on_reference("{faults: [{fault: block}]}", rest));
    let ran = bench.cli(&["shrink", "s.yaml", "--budget", "2s", "--out", "out"]).exits(0);
    assert_has(&ran.stdout, "there may be more to take away");
    bench.cli(&["validate", "out/scenario.yaml"]).exits(0);

    let theirs = bench.write("theirs/scenario.yaml", "mine");
    bench.write("s.yaml", on_reference("{faults: [{fault: error}]}", rest));
    assert_has(&bench.cli(&["shrink", "s.yaml", "--out", "theirs"]).exits(2).stderr, "would be overwritten");
    assert_eq!(fs::read_to_string(theirs).unwrap(), "mine");
}
