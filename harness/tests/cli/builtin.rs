//! The built-in providers as plugins, spoken to directly.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    process::{Child, Command, Stdio},
};

use bytes::Bytes;
use nix::{sys::signal, unistd::Pid};
use pulumi_stress_proto::{
    Bag, detail,
    rpc::{resource_provider_client::ResourceProviderClient, *},
    special,
};
use serde_json::{Value, json};
use tonic::{Code, Status, transport::Endpoint};

use crate::support::{BINARY, Bench, assert_has};

const URN: &str = "urn:pulumi:dev::test::reference:index:Thing::a";

struct Plugin {
    child: Child,
    client: ResourceProviderClient<tonic::transport::Channel>,
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn bag(value: &Value) -> Option<Bytes> {
    Bag::from_value(value).field()
}

fn tree(field: Option<Bytes>) -> Value {
    Bag::from(field).decode().unwrap().into()
}

impl Plugin {
    fn start(bench: &Bench, mut command: Command) -> Self {
        let mut child = command.env("HOME", bench.path("")).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let channel = Endpoint::from_shared(format!("http://127.0.0.1:{port}")).unwrap().connect_lazy();
        Self { child, client: ResourceProviderClient::new(channel) }
    }

    async fn reference(bench: &Bench, config: Value) -> Self {
        let mut plugin = Self::start(bench, bench.command(&["provider"]));
        plugin.client.configure(ConfigureRequest { args: bag(&config), ..Default::default() }).await.unwrap();
        plugin
    }

    async fn faulty(bench: &Bench, faults: Value) -> Self {
        Self::reference(bench, json!({"faults": faults.to_string()})).await
    }

    async fn check(&mut self, olds: &Value, news: &Value, seed: &'static [u8]) -> Result<Value, Status> {
        let (olds, news, random_seed) = (bag(olds), bag(news), seed.into());
        let request = CheckRequest { urn: URN.into(), olds, news, random_seed, ..Default::default() };
        Ok(tree(self.client.check(request).await?.into_inner().inputs))
    }

    async fn diff(&mut self, olds: &Value, news: &Value) -> DiffResponse {
        let request = DiffRequest { urn: URN.into(), old_inputs: bag(olds), news: bag(news), ..Default::default() };
        self.client.diff(request).await.unwrap().into_inner()
    }

    async fn create(&mut self, inputs: &Value, preview: bool) -> Result<(String, Value), Status> {
        let request = CreateRequest { urn: URN.into(), properties: bag(inputs), preview, ..Default::default() };
        let answer = self.client.create(request).await?.into_inner();
        Ok((answer.id, tree(answer.properties)))
    }

    async fn read(&mut self, id: &str) -> ReadResponse {
        let request = ReadRequest { urn: URN.into(), id: id.into(), ..Default::default() };
        self.client.read(request).await.unwrap().into_inner()
    }

    async fn delete(&mut self, id: &str) {
        self.client.delete(DeleteRequest { urn: URN.into(), id: id.into(), ..Default::default() }).await.unwrap();
    }

    fn interrupt(&self) {
        signal::kill(Pid::from_raw(self.child.id() as i32), signal::SIGINT).unwrap();
    }
}

#[tokio::test]
async fn a_thing_keeps_its_promises_from_one_process_to_the_next() {
    let (bench, none) = (Bench::new(), json!({}));
    let mut first = Plugin::reference(&bench, none.clone()).await;
    let given = json!({"value": [1, {"a": null}], "password": "plain", "key": "k", "deleteBeforeReplace": true});
    let inputs = first.check(&none, &given, b"one").await.unwrap();
    assert_eq!(inputs["password"], special::secret("plain".into()));
    assert_eq!(first.check(&none, &given, b"one").await.unwrap(), inputs);
    assert_ne!(first.check(&none, &given, b"two").await.unwrap()["name"], inputs["name"]);
    assert_eq!(first.check(&inputs, &given, b"two").await.unwrap(), inputs);

    let (no_id, mut previewed) = first.create(&inputs, true).await.unwrap();
    let (id, outputs) = first.create(&inputs, false).await.unwrap();
    assert!(no_id.is_empty() && special::is_unknown(&previewed["uid"]));
    previewed["uid"] = outputs["uid"].clone();
    assert_eq!(previewed, outputs);

    let mut second = Plugin::reference(&bench, none).await;
    let read = second.read(&id).await;
    assert_eq!((tree(read.inputs), tree(read.properties)), (inputs.clone(), outputs));
    assert_eq!(second.diff(&inputs, &inputs).await.changes(), DiffChanges::DiffNone);
    let replacement = second.diff(&json!({"key": "other"}), &inputs).await;
    assert!(replacement.replaces == ["key"] && replacement.delete_before_replace);
    second.delete(&id).await;
    assert_eq!(second.read(&id).await.id, "");
}

#[tokio::test]
async fn a_seeded_thing_can_be_read_until_it_drifts_and_vanishes() {
    let bench = Bench::new();
    let faults = json!([{"fault": "drift", "after": 1, "times": 1}, {"fault": "vanish", "after": 3}]);
    let mut plugin = Plugin::reference(&bench, json!({"existing": {"old": {"value": 1}}, "faults": faults})).await;
    for value in [json!(1), json!("drifted"), json!("drifted")] {
        assert_eq!(tree(plugin.read("old").await.inputs), json!({"value": value, "name": "old"}));
    }
    assert_eq!(plugin.read("old").await.id, "");
}

#[tokio::test]
async fn each_promise_breaks_on_request() {
    let (bench, none) = (Bench::new(), json!({}));
    let names = "unstable-check fail-on-unknown perpetual-diff wrong-preview unknown-output still-there broken-import";
    let mut plugin = Plugin::faulty(&bench, names.split(' ').map(|fault| json!({"fault": fault})).collect()).await;
    assert_ne!(plugin.check(&none, &none, b"one").await.unwrap(), plugin.check(&none, &none, b"one").await.unwrap());
    assert!(plugin.check(&none, &json!({"value": [special::unknown()]}), b"one").await.is_err());
    assert_eq!(plugin.diff(&none, &none).await.diffs, ["value"]);
    let ((_, previewed), (id, outputs)) =
        (plugin.create(&none, true).await.unwrap(), plugin.create(&none, false).await.unwrap());
    assert_ne!(previewed["revision"], outputs["revision"]);
    assert!(special::is_unknown(&outputs["uid"]));
    plugin.delete(&id).await;
    let read = plugin.read(&id).await;
    assert_eq!((read.id, read.inputs), (id, None));

    let faults =
        json!([{"fault": "no-id"}, {"fault": "leak-secret", "into": "error"}, {"fault": "crash-on-ill-typed"}]);
    let mut plugin = Plugin::faulty(&bench, faults).await;
    assert_eq!(plugin.create(&none, false).await.unwrap().0, "");
    assert_has(
        plugin.create(&json!({"a": special::secret("hidden".into())}), false).await.unwrap_err().message(),
        "hidden",
    );
    assert!(plugin.check(&none, &json!({"replicas": "many"}), b"one").await.is_err());
    assert_eq!(plugin.child.wait().unwrap().code(), Some(2));
}

#[tokio::test]
async fn a_partial_failure_leaves_a_resource() {
    let bench = Bench::new();
    let mut plugin = Plugin::faulty(&bench, json!([{"fault": "partial-failure"}])).await;
    let failure = plugin.create(&json!({}), false).await.unwrap_err();
    let id = detail::<ErrorResourceInitFailed>(&failure).unwrap().id;
    assert_eq!(plugin.read(&id).await.id, id);
}

#[tokio::test]
async fn it_serves_under_a_plugins_name_with_pulumis_flags_and_dies_on_sigint() {
    let bench = Bench::new();
    std::os::unix::fs::symlink(BINARY, bench.path("pulumi-resource-reference")).unwrap();
    let mut command = Command::new(bench.path("pulumi-resource-reference"));
    command.args(["--logtostderr", "-v=9", "--tracing", "file:trace", "127.0.0.1:1"]);
    command.env("REFERENCE_FAULTS", r#"[{"fault": "no-handshake"}]"#);
    let mut plugin = Plugin::start(&bench, command);
    let refusal = plugin.client.handshake(ProviderHandshakeRequest::default()).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Unimplemented);
    plugin.interrupt();
    assert_eq!(plugin.child.wait().unwrap().signal(), Some(libc::SIGINT));
}

#[tokio::test]
async fn keep_alive_still_answers_after_sigint() {
    let bench = Bench::new();
    let mut plugin = Plugin::faulty(&bench, json!([{"fault": "keep-alive"}])).await;
    plugin.interrupt();
    plugin.client.get_plugin_info(()).await.unwrap();
    // A signal may arrive after the response. Had the first been fatal, the process would still have died of it.
    signal::kill(Pid::from_raw(plugin.child.id() as i32), signal::SIGTERM).unwrap();
    assert_eq!(plugin.child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[tokio::test]
async fn echo_answers_with_what_is_canned_decoded_or_given() {
    let bench = Bench::new();
    bench.write("canned.json", r#"{"invokes": {"aws:index:region": {"name": "moon"}}}"#);
    let mut plugin = Plugin::start(&bench, bench.command(&["provider", "--echo", "--canned", "canned.json"]));
    let arguments = json!({"text": "apiVersion: v1\nkind: Pod\n---\nnot: an object\n"});
    for (token, result) in [
        ("aws:index:region", json!({"name": "moon"})),
        ("kubernetes:yaml:decode", json!({"result": [{"apiVersion": "v1", "kind": "Pod"}]})),
        ("aws:index:other", arguments.clone()),
    ] {
        let request = InvokeRequest { tok: token.into(), args: bag(&arguments), preview: false };
        assert_eq!(tree(plugin.client.invoke(request).await.unwrap().into_inner().r#return), result);
    }
    assert_eq!(plugin.create(&arguments, false).await.unwrap(), (URN.into(), arguments));
}

#[test]
fn bad_faults_and_bad_canned_answers_are_refused_with_their_cause() {
    let bench = Bench::new();
    let output = bench.command(&["provider"]).env("REFERENCE_FAULTS", r#"[{"fault": "spinn"}]"#).output().unwrap();
    assert_has(&bench.finish(output).exits(2).stderr, "REFERENCE_FAULTS: unknown variant `spinn`");
    bench.write("canned.json", r#"{"invoke": {}}"#);
    let ran = bench.cli(&["provider", "--echo", "--canned", "canned.json"]).exits(2);
    assert_has(&ran.stderr, "canned.json: unknown field `invoke`");
}
