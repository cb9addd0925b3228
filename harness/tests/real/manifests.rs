//! Manifests and generated CRDs, as Kubernetes itself reads them.

use std::{fs, process::Stdio};

use pulumi_stress_proto::{
    Bag, MAX_MESSAGE_BYTES,
    rpc::{InvokeRequest, resource_provider_client::ResourceProviderClient},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};
use tonic::transport::Endpoint;

use crate::{
    support::{BINARY, Bench, repository},
    tools,
};

/// What a provider makes of each text, or None where it refuses one. It is never configured, so it seeks no cluster.
async fn decoded(command: &mut Command, texts: &[String]) -> Vec<Option<Value>> {
    let home = Bench::new();
    let command = command.env_clear().env("HOME", home.path("")).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let port = BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
    let channel = Endpoint::from_shared(format!("http://127.0.0.1:{port}")).unwrap().connect().await.unwrap();
    let mut client = ResourceProviderClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let mut results = Vec::new();
    for text in texts {
        let args = Bag::from_value(&json!({ "text": text })).field();
        let answer = client.invoke(InvokeRequest { tok: "kubernetes:yaml:decode".into(), args, ..Default::default() });
        results.push(answer.await.ok().map(|answer| Bag::from(answer.into_inner().r#return).decode().unwrap().into()));
    }
    results
}

/// Gives how many of `texts` both accept.
async fn assert_read_alike(texts: &[String]) -> usize {
    let ours = decoded(Command::new(BINARY).args(["provider", "--echo"]), texts).await;
    let theirs = decoded(&mut Command::new(tools::find("pulumi-resource-kubernetes")), texts).await;
    let clipped = |text: String| text.chars().take(300).collect::<String>();
    let differing = texts.iter().zip(ours.iter().zip(&theirs)).filter(|(_, (ours, theirs))| ours != theirs);
    let lines: Vec<_> =
        differing.map(|(text, both)| clipped(format!("{:?}: {}", clipped(text.clone()), json!(both)))).collect();
    assert!(lines.is_empty(), "ours and theirs differ:\n{}", lines.join("\n"));
    ours.iter().flatten().count()
}

#[tokio::test]
async fn every_manifest_of_the_mirror_is_read_as_kubernetes_reads_it() {
    let paths = fs::read_dir(tools::mirror()).unwrap().map(|entry| entry.unwrap().path());
    let manifests = paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    let texts: Vec<_> = manifests.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert!(!texts.is_empty());
    assert_eq!(assert_read_alike(&texts).await, texts.len());
}

#[tokio::test]
async fn odd_scalars_keys_and_layouts_are_read_as_kubernetes_reads_them() {
    let words = "y Y yes YES yEs on Off n no true TRUE tRUE ~ null NULL = 0 -0 +1 007 0755 -0755 089 0o17 0O17 0x1F 0X1f 0x -0x10 \
        0b11 -0b11 0b2 1_000 1__0 _1 1_ 0_7 1e3 1E3 1e+3 1.e3 1e 1.5 1.50 1. .5 -.5 +.5 ._5 .5_0 . .. 1e6 1e-5 123456.0 0.1e1 1e400 \
        9007199254740993 9223372036854775807 123456789012345678901234 inf nan +inf Infinity 1:30 1,000 \
        2024-01-02 2024-01-02T03:04:05Z 2024-1-2 1.2.3 100m 1Gi 3.10 +-1 --1 a:b http://a:80/b?c=d";
    let layouts = [
        "x: .inf",
        "x: .nan",
        "x: [~, {a: ~}]",
        "x: !!str 1",
        "x: !!float 1",
        "x: !!int '12'",
        "x: !!int a",
        "x: !!binary aGk=",
        "x: !custom 12",
        "x: 1\nx: 2",
        "a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nx: {p: 0, <<: [*a, *b], r: 0}",
        "x: {'<<': 1}",
        "x: {<<: 1}",
        "x:\n  a: 'one\n\ntwo\n'",
        "x:\n  a: [\n  1,\n]",
        "x: |\n  no final line break",
        "x: >+\n  a\n  b\n\n   c\n\n",
        "x: \"a\"#comment",
        "x: \"\\x41\\u00e9\\U0001F600\\e\\_\"",
        "x:\ttab",
        "x:\r\n  - |\r\n    a\r\n    b\r\n",
        "x: 1\n...\n---\n# empty\n---\nkind: NoVersion",
        "x: {{ .Values.x }}",
    ];
    let bodies = words.split(' ').flat_map(|word| [format!("x: {word}"), format!("x:\n  {word}: 1")]);
    let mut texts: Vec<_> =
        bodies.chain(layouts.map(String::from)).map(|body| format!("apiVersion: v1\nkind: A\n{body}")).collect();
    texts.push("{\"apiVersion\":\t\"v1\", \"kind\": \"A\", \"x\": \"\\ud83d\\ude00\"}\n".repeat(2));
    assert!(assert_read_alike(&texts).await > texts.len() * 3 / 4);
}

#[test]
fn a_real_api_server_accepts_generated_crds() {
    let bench = Bench::new();
    let scenario = bench.write(
        "scenario.yaml",
        "
version: 1
providers: {kubernetes: {inherit_env: [KUBECONFIG], config: {context: pulumi-stress}}}
resources:
  crds:
    type: kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition
    count: 2
    properties: {fn::generate: {shape: crd, depth: '${depth}', bytes: 40kB}}
matrix: {depth: [9, 38]}
steps: [up, destroy]
",
    );
    let mut command = std::process::Command::new(repository().join("tools/cluster.sh"));
    command.args(["run", BINARY, "run"]).arg(scenario).arg("--out").arg(bench.path("out")).env("PATH", tools::path());
    let result = bench.finish(command.output().unwrap()).exits(0).result();
    let created: Vec<_> =
        result["runs"].as_array().unwrap().iter().map(|run| &run["methods"]["Create"]["calls"]).collect();
    assert_eq!(created, [2; 2]);
}
