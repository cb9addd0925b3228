//! `sweep`, `shrink` and `bisect` on the public reports.

use std::fs;

use crate::support::{Bench, repository};

fn reported(name: &str) -> String {
    repository().join("scenarios/reported").join(name).display().to_string()
}

#[test]
fn sweep_says_that_the_cert_manager_spin_comes_from_depth_and_not_from_bytes() {
    let bench = Bench::new();
    let sweep = |values: &str| {
        bench.cli(&["sweep", &reported("cert-manager-spin/sweep.yaml"), "--var", values, "--out", "out"]).exits(0)
    };
    let ran = sweep("depth=8,12,14,16,17");
    assert_eq!(ran.result()["growth"], "exponential", "{}", ran.stdout);
    let ran = sweep("bytes=1KiB,2KiB,4KiB,8KiB,16KiB,32KiB");
    assert!(["constant", "linear"].contains(&ran.result()["growth"].as_str().unwrap()), "{}", ran.stdout);
}

#[test]
fn shrink_takes_the_cert_manager_manifest_below_2_kb_and_it_still_spins() {
    let bench = Bench::new();
    bench.cli(&["shrink", &reported("cert-manager-spin/reported.yaml"), "--budget", "20m", "--out", "small"]).exits(0);
    let manifest = fs::read_to_string(bench.path("small/manifest.yaml")).unwrap();
    assert!(manifest.len() < 2000, "{manifest}");
    bench.cli(&["run", "small/scenario.yaml", "--out", "out"]).exits(0).only("spin");
}

#[test]
fn bisect_finds_the_release_that_fixed_the_spark_operators_status() {
    let values = "kubernetes=3.20.3,3.21.2,3.21.3,3.21.99";
    let bench = Bench::new();
    let ran = bench
        .cli(&[
            "bisect",
            &reported("spark-status/reported.yaml"),
            "--set",
            "source=manifest",
            "--var",
            values,
            "--out",
            "out",
        ])
        .exits(0);
    assert_eq!(ran.result()["first_fixed"], "3.21.3", "{}", ran.stdout);
}
