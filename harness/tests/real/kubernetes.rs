//! The real Kubernetes provider on real manifests: in render mode, and against a real API server.

use std::{fs, path::Path, process::Command};

use serde_json::Value;

use crate::{
    support::{BINARY, Bench, Ran, repository},
    tools,
};

/// Runs `scenario` through `command`, which ends in the binary.
fn run_with(bench: &Bench, mut command: Command, scenario: &Path) -> Ran {
    tools::find("pulumi-resource-kubernetes");
    command.arg("run").arg(scenario).arg("--out").arg(bench.path("out")).env("PATH", tools::path());
    bench.finish(command.output().unwrap())
}

/// The result of a shipped scenario, which must have passed without a finding.
#[track_caller]
fn shipped(name: &str) -> Value {
    let scenario = repository().join("scenarios/kubernetes").join(name);
    run_with(&Bench::new(), Command::new(BINARY), &scenario).quiet().first()
}

#[track_caller]
fn assert_life(run: &Value, resources: u64, depth: u64) {
    let methods = &run["methods"];
    assert_eq!(run["resources"], resources);
    assert_eq!(methods["Create"]["max_depth"], depth);
    // A preview and a Create each, no Update in the second `up`, and a Delete.
    assert_eq!(methods["Create"]["calls"], resources * 2);
    assert_eq!(methods["Update"], Value::Null);
    assert_eq!(methods["Delete"]["calls"], resources);
}

#[test]
fn cert_manager_v1_8_0_is_six_resources_at_depth_38() {
    let run = shipped("cert-manager-crds.yaml");
    assert_life(&run, 6, 38);
    let provider = run["processes"].as_array().unwrap().iter().find(|process| process["role"] == "provider").unwrap();
    assert!(provider["cpu_seconds"].as_f64().unwrap() > 0.0 && provider["peak_rss_bytes"].as_u64().unwrap() > 0);
}

#[test]
fn cert_manager_v1_17_2_passes() {
    assert_life(&shipped("cert-manager-v1.17.2-crds.yaml"), 6, 38);
}

#[test]
fn the_aws_load_balancer_controller_passes() {
    assert_life(&shipped("aws-load-balancer-controller.yaml"), 13, 20);
}

#[test]
fn the_spark_operator_crds_pass() {
    assert_life(&shipped("spark-operator-crds.yaml"), 2, 29);
}

#[test]
fn the_argo_workflows_crd_passes() {
    assert_life(&shipped("argo-workflows-crd.yaml"), 1, 37);
}

#[test]
fn every_other_manifest_of_the_mirror_passes() {
    use sha2::{Digest, Sha256};
    let texts = |folder: &Path| {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let manifests = paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
        manifests.map(|path| (fs::read_to_string(&path).unwrap(), path)).collect::<Vec<_>>()
    };
    let (scenarios, manifests) = (texts(&repository().join("scenarios/kubernetes")), texts(&tools::mirror()));
    assert!(!manifests.is_empty(), "the mirror has no manifest");
    for (text, path) in manifests {
        let hash = hex::encode(Sha256::digest(text));
        if scenarios.iter().any(|(scenario, _)| scenario.contains(&hash)) {
            continue;
        }
        let bench = Bench::new();
        let scenario = format!(
            "version: 1
providers:
  kubernetes:
    config: {{renderYamlToDirectory: '${{tmp}}/rendered'}}
resources:
  objects:
    manifest: {{path: {path:?}}}"
        );
        let run = run_with(&bench, Command::new(BINARY), &bench.write("scenario.yaml", scenario)).quiet().first();
        assert_ne!(run["resources"], 0, "{path:?}");
        assert_eq!(run["methods"]["Delete"]["calls"], run["resources"], "{path:?}");
    }
}

#[test]
fn a_config_file_and_a_local_chart_are_constructed() {
    let run = shipped("components/components.yaml");
    assert_eq!((&run["resources"], &run["methods"]["Construct"]["calls"]), (&4.into(), &8.into()));
    assert_eq!(run["steps"][3]["changes"]["replace"], 1, "{}", run["steps"]);
    assert_eq!(run["methods"]["Delete"]["calls"], 5);
}

#[test]
fn cert_manager_passes_on_a_real_api_server() {
    let mut command = Command::new(repository().join("tools/cluster.sh"));
    command.args(["run", BINARY]);
    let run =
        run_with(&Bench::new(), command, &repository().join("scenarios/kubernetes/cluster/cert-manager-crds.yaml"))
            .quiet()
            .first();
    assert_life(&run, 6, 38);
    assert_eq!(run["methods"]["Read"]["calls"], 6);
}

#[test]
#[ignore = "needs a second build of the provider: run `make test-emulated`"]
fn the_arm64_build_passes_cert_manager() {
    let is_emulated = !cfg!(target_arch = "aarch64");
    let folder = tools::folder().join(if is_emulated { "arm64/bin" } else { "bin" });
    assert!(folder.join("pulumi-resource-kubernetes").exists(), "the arm64 build is missing: run `make test-emulated`");
    let (bench, scenario) = (Bench::new(), repository().join("scenarios/kubernetes/cert-manager-crds.yaml"));
    let mut command = bench.command(&["run", scenario.to_str().unwrap(), "--out", "out"]);
    command.env("PATH", format!("{}:{}", folder.display(), tools::path().display()));
    let run = bench.finish(command.output().unwrap()).quiet().first();
    assert_life(&run, 6, 38);
    assert!(run["target"].as_str().unwrap().starts_with("aarch64-"));
    assert_eq!(run["emulated"], is_emulated);
}
