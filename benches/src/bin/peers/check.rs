//! Each client's own CPU time for one Check.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, anyhow, ensure};
use prost::Message;
use pulumi_stress_benches::CERT_MANAGER_V1_8_0;
use pulumi_stress_proto::{Bag, DESCRIPTORS, rpc::CheckRequest};
use serde_json::{Value, json};

use crate::{
    Row, measure,
    provider::{self, CONFIG_MAP, Provider},
};

const CONCURRENCY: u64 = 8;

pub fn small(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let object = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "a" } });
    compare("a ConfigMap", CONFIG_MAP, &object, 20_000, rounds, [1.0 / 4.0, 1.3])
}

pub fn crd(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let objects = pulumi_stress::bench::mirrored_manifest(CERT_MANAGER_V1_8_0);
    let objects = objects.map_err(|cause| anyhow!("cannot read cert-manager's CRDs: {cause}"))?;
    let largest =
        objects.iter().max_by_key(|object| Bag::from_value(object).bytes().len()).context("there is no CRD")?;
    let token = "kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition";
    compare("a CRD", token, largest, 400, rounds, [1.0 / 30.0, 1.3])
}

/// `targets` are for ghz and for bare tonic.
fn compare(
    what: &str,
    token: &str,
    object: &Value,
    calls: u64,
    rounds: usize,
    targets: [f64; 2],
) -> anyhow::Result<Vec<Row>> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let request = CheckRequest {
        urn: format!("urn:pulumi:stress::peers::{token}::{name}"),
        name: name.into(),
        r#type: token.into(),
        olds: Bag::default().field(),
        old_outputs: Bag::default().field(),
        news: Bag::from_value(object).field(),
        random_seed: vec![1; 32].into(),
    };
    let folder = tempfile::tempdir()?;
    let (message, descriptors) = (folder.path().join("request"), folder.path().join("descriptors"));
    fs::write(&message, request.encode_to_vec())?;
    fs::write(&descriptors, DESCRIPTORS)?;
    let provider = Provider::start()?;
    provider.configure()?;

    let ours = |calls: u64| {
        let load = json!([{ "load": { "method": "Check", "concurrency": CONCURRENCY, "calls": calls } }]);
        let scenario = provider::scenario(json!({ "object": { "manifest": { "path": "object.json" } } }), load);
        Ok(measure::ours(&scenario, &[("object.json", object)])?.cost.cpu)
    };
    let ghz = |calls: u64| {
        let mut ghz = Command::new("ghz");
        ghz.args(["--insecure", "--call", "pulumirpc.ResourceProvider/Check", "--timeout", "0"]);
        ghz.arg("--protoset").arg(&descriptors).arg("--binary-file").arg(&message);
        ghz.args(["-c", &CONCURRENCY.to_string(), "-n", &calls.to_string(), &format!("127.0.0.1:{}", provider.port)]);
        let (cost, report) = measure::command(&mut ghz)?;
        let report = String::from_utf8_lossy(&report);
        let is_whole = |line: &str| line.split_whitespace().take(2).eq(["[OK]", &calls.to_string()]);
        ensure!(report.lines().any(is_whole), "some of ghz's calls failed:\n{report}");
        Ok(cost.cpu)
    };
    let bare = |calls: u64| {
        let mut bare = Command::new(env::current_exe()?);
        bare.args(["bare", &provider.port.to_string()]).arg(&message).arg(calls.to_string());
        Ok(measure::command(&mut bare)?.0.cpu)
    };
    // A run of a few calls is taken off, so that nobody pays for starting.
    let each = |cpu: &dyn Fn(u64) -> anyhow::Result<f64>| {
        anyhow::Ok((cpu(calls + CONCURRENCY)? - cpu(CONCURRENCY)?) * 1e6 / calls as f64)
    };
    let [ours, ghz, bare] = measure::medians(rounds, || Ok([each(&ours)?, each(&ghz)?, each(&bare)?]))?;
    let row = |((name, other), target): ((&str, f64), f64)| {
        let work = format!("CPU per Check of {what}, {} bytes", request.encoded_len());
        let (figure, ours, other) = (ours / other, format!("{ours:.1} µs"), format!("{name}: {other:.1} µs"));
        Row { work, ours, other, figure, target }
    };
    Ok([("ghz", ghz), ("bare tonic", bare)].into_iter().zip(targets).map(row).collect())
}

/// A client that measures nothing and decodes no property bag, on one thread.
pub fn bare(port: u16, message: &Path, calls: u64) -> anyhow::Result<()> {
    let request = CheckRequest::decode(&fs::read(message)?[..])?;
    provider::block_on(async {
        let (client, mut workers) = (provider::client(port).await?, tokio::task::JoinSet::new());
        for _ in 0..CONCURRENCY {
            let (mut client, request) = (client.clone(), request.clone());
            workers.spawn(async move {
                for _ in 0..calls / CONCURRENCY {
                    client.check(request.clone()).await?;
                }
                anyhow::Ok(())
            });
        }
        workers.join_all().await.into_iter().collect()
    })
}
