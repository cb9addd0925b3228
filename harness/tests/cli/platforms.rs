//! What holds on every architecture, and what happens to a provider built for another.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use prost::Message;
use pulumi_stress_proto::rpc::{
    resource_provider_server::{ResourceProvider, ResourceProviderServer},
    *,
};
use sha2::{Digest, Sha256};
use tonic::{Request, Response, Result, transport::server::TcpIncoming};

use crate::support::{BINARY, Bench, EMULATED, assert_has};

/// Accepts everything, and keeps each Check and Create request.
#[derive(Clone, Default)]
struct Listener(Arc<Mutex<Vec<Vec<u8>>>>);

impl Listener {
    fn keep<T: Message>(&self, request: Request<T>) -> T {
        self.0.lock().unwrap().push(request.get_ref().encode_to_vec());
        request.into_inner()
    }
}

#[tonic::async_trait]
impl ResourceProvider for Listener {
    async fn attach(&self, _: Request<PluginAttach>) -> Result<Response<()>> {
        Ok(Response::new(()))
    }

    async fn get_plugin_info(&self, _: Request<()>) -> Result<Response<PluginInfo>> {
        Ok(Response::new(PluginInfo::default()))
    }

    async fn configure(&self, _: Request<ConfigureRequest>) -> Result<Response<ConfigureResponse>> {
        Ok(Response::new(ConfigureResponse { accept_secrets: true, ..Default::default() }))
    }

    async fn check(&self, request: Request<CheckRequest>) -> Result<Response<CheckResponse>> {
        Ok(Response::new(CheckResponse { inputs: self.keep(request).news, ..Default::default() }))
    }

    async fn create(&self, mut request: Request<CreateRequest>) -> Result<Response<CreateResponse>> {
        // The system picks the engine's port.
        request.get_mut().resource_status_address.clear();
        let properties = self.keep(request).properties;
        Ok(Response::new(CreateResponse { id: "id".into(), properties, ..Default::default() }))
    }
}

const SEEDED: &str = "
version: 1
name: seeded
providers: {any: {attach: PORT}}
resources:
  things:
    type: any:index:Thing
    count: 3
    properties:
      name: thing-${index}
      numbers: [0.1, -3, 1e300, 9007199254740993]
      token: {fn::secret: not-a-real-token}
      string: {fn::generate: {shape: string, bytes: 1KiB}}
      nested: {fn::generate: {shape: nested, depth: 20}}
      wide: {fn::generate: {shape: wide, keys: 50}}
      crd: {fn::generate: {shape: crd, depth: 38, bytes: 40KiB}}
steps: [up]
";

fn digest_of_requests(seed: &str) -> String {
    let (runtime, listener) = (tokio::runtime::Runtime::new().unwrap(), Listener::default());
    let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) }).unwrap();
    let bench = Bench::new();
    bench.write("scenario.yaml", SEEDED.replace("PORT", &incoming.local_addr().unwrap().port().to_string()));
    let service = ResourceProviderServer::new(listener.clone());
    runtime.spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
    let run = bench.cli(&["run", "scenario.yaml", "--seed", seed, "--out", "out"]).quiet().first();
    // The provider is in the process that started the harness, whose other work is not the provider's.
    assert!(run["processes"][0]["cpu_seconds"].is_null());
    assert_has(&run["notes"][0], "not measured");
    let mut requests = listener.0.lock().unwrap().clone();
    assert_eq!(requests.len(), 6);
    // They are sent in parallel.
    requests.sort();
    hex::encode(Sha256::digest(requests.concat()))
}

/// `make test` and `make test-aarch64` both check this one digest. If it changes, so has the meaning of users' seeds.
#[test]
fn a_seed_gives_the_same_requests_on_every_architecture() {
    let pinned = "bb6b3c180279598e73232f708f0b7dde42475ed910945eb0112654aef5da5abf";
    assert_eq!(digest_of_requests("7"), pinned);
    assert_ne!(digest_of_requests("8"), pinned);
}

const ONE_THING: &str = "
version: 1
providers: {reference: {SOURCE}}
resources: {thing: {type: reference:index:Thing}}
steps: [up]
limits: {spin: 7s}
";

#[test]
fn a_built_in_provider_has_the_target_of_the_harness() {
    let run = Bench::new().run(&ONE_THING.replace("SOURCE", "builtin: reference")).quiet().first();
    assert!(run["target"].as_str().unwrap().starts_with(std::env::consts::ARCH));
    assert_eq!(run["emulated"], EMULATED);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has qemu-user")]
fn a_foreign_provider_goes_through_qemu_with_longer_limits() {
    let (arch, machine) = if cfg!(target_arch = "aarch64") { ("x86_64", 62) } else { ("aarch64", 183) };
    let bench = Bench::new();
    let header = [&b"\x7fELF\x02\x01"[..], &[0; 12], &[machine, 0]].concat();
    let qemu = format!("#!/bin/sh\necho \"$@\" > emulated\nfor last; do :; done\nexec '{BINARY}' provider \"$last\"\n");
    bench.write_executable("bin/foreign", header);
    bench.write_executable(&format!("bin/qemu-{arch}"), qemu);
    bench.write("scenario.yaml", ONE_THING.replace("SOURCE", "command: [foreign, --flag]"));
    let path = format!("{}:{}", bench.path("bin").display(), std::env::var("PATH").unwrap());
    let output = bench.command(&["run", "scenario.yaml", "--out", "out"]).env("PATH", path).output();
    let ran = bench.finish(output.unwrap()).quiet();
    assert_eq!(ran.first()["target"], format!("{arch}-unknown-linux-gnu"));
    assert_eq!(ran.first()["emulated"], true);
    assert_eq!(ran.events()[0]["limits"]["spin"]["secs"], 70);
    assert!(fs::read_to_string(bench.path("emulated")).unwrap().contains("bin/foreign --flag 127.0.0.1:"));
}
