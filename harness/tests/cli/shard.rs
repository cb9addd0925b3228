//! `run --shard`, and merging what the shards leave.

use serde_json::Value;

use crate::support::{Bench, assert_has};

fn bench() -> Bench {
    let bench = Bench::new();
    let scenario = |sizes: &str| {
        format!(
            "{{version: 1, matrix: {{size: {sizes}}}, steps: [preview], providers: {{a: {{builtin: echo}}}},
              resources: {{things: {{type: 'a:b:C', count: '${{size}}'}}}}}}"
        )
    };
    bench.write("one.yaml", scenario("[1, 2, 3]"));
    bench.write("two.yaml", scenario("[1, 2]"));
    bench
}

/// Runs a shard into `shards/INDEX`, and names its runs.
fn shard(bench: &Bench, files: [&str; 2], shard: &str) -> Vec<String> {
    let out = format!("shards/{}", &shard[..1]);
    bench.cli(&["run", files[0], files[1], "--shard", shard, "--out", &out]).exits(0);
    let result: Value = serde_json::from_slice(&std::fs::read(bench.path(&out).join("result.json")).unwrap()).unwrap();
    let name = |run: &Value| format!("{}{}", run["scenario"].as_str().unwrap(), run["variables"]["size"]);
    result["runs"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn shards_share_out_every_run_once_whatever_the_order_of_the_arguments() {
    let bench = bench();
    assert_eq!(shard(&bench, ["one.yaml", "two.yaml"], "1/2"), ["one1", "one3", "two2"]);
    assert_eq!(shard(&bench, ["two.yaml", "one.yaml"], "2/2"), ["one2", "two1"]);
    assert_has(&bench.cli(&["report", "shards"]).exits(0).stdout, "5 runs: 5 passed");
}

#[test]
fn a_missing_shard_shows_in_every_format_and_in_the_exit_code() {
    let bench = bench();
    shard(&bench, ["one.yaml", "two.yaml"], "1/3");
    shard(&bench, ["one.yaml", "two.yaml"], "3/3");
    for format in ["markdown", "junit", "html"] {
        let ran = bench.cli(&["report", "shards/1", "shards/3", "--format", format]).exits(3);
        assert_has(&ran.stdout.replace("&#x2f;", "/"), "shard 2/3 is missing");
        assert_has(&ran.stderr, "shard 2/3 is missing");
    }
    assert_has(&bench.cli(&["compare", "shards", "shards", "--out", "out"]).exits(3).stdout, "shard 2/3 is missing");
}

#[test]
fn a_shard_that_stopped_early_is_noticed() {
    let bench = bench();
    let mut result = bench.cli(&["run", "two.yaml", "--shard", "1/1", "--out", "out"]).exits(0).result();
    result["runs"].as_array_mut().unwrap().pop();
    bench.write("out/result.json", result.to_string());
    assert_has(&bench.cli(&["report", "out"]).exits(3).stderr, "shard 1/1 ended after 1 of 2 runs");
}

#[test]
fn a_shard_is_judged_only_on_its_own_part_of_a_baseline() {
    let bench = bench();
    bench.cli(&["run", "one.yaml", "two.yaml", "--out", "base"]).exits(0);
    let ran = bench.cli(&["run", "one.yaml", "two.yaml", "--shard", "2/2", "--baseline", "base", "--out", "out"]);
    assert_has(&ran.exits(0).stdout, "Not run by this command: 3 cells");

    bench.write("one.yaml", std::fs::read(bench.path("two.yaml")).unwrap());
    assert_has(
        &bench.cli(&["run", "one.yaml", "--baseline", "base", "--out", "out"]).exits(3).stdout,
        "VANISHED one (size=3)",
    );
}

#[test]
fn a_shard_may_be_empty_but_must_exist() {
    let bench = bench();
    assert_eq!(shard(&bench, ["one.yaml", "two.yaml"], "9/9"), [""; 0]);
    for bad in ["0/2", "3/2", "1/0", "2", "a/b"] {
        assert_has(&bench.cli(&["run", "one.yaml", "--shard", bad]).exits(2).stderr, "such as 2/4");
    }
}
