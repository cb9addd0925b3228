//! What is never deleted: protected and retained resources, what protected ones need, and what the run did not create.

use std::{
    fs,
    process::Stdio,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use prost::Message;
use pulumi_stress_proto::rpc::{resource_monitor_client::ResourceMonitorClient, *};

use crate::{
    state::called,
    support::{Bench, Ran, assert_has, wait_for},
};

/// Only `app` and `last` may ever be deleted. The others are in the folder `cloud`, which outlives the run.
fn scenario(faults: &str, steps: &str) -> String {
    format!(
        "version: 1
variables: {{v: 1}}
providers: {{reference: {{builtin: reference, config: {{stateDir: '${{dir}}/cloud', faults: {faults}}}}}}}
resources:
  account: {{type: 'reference:index:Thing'}}
  network: {{type: 'reference:index:Thing', options: {{parent: '${{account}}'}}}}
  database: {{type: 'reference:index:Thing', properties: {{value: '${{network.uid}}'}}, options: {{protect: true}}}}
  backup: {{type: 'reference:index:Thing', options: {{retainOnDelete: true}}}}
  app: {{type: 'reference:index:Thing', options: {{dependsOn: ['${{database}}', '${{backup}}']}}}}
  last: {{type: 'reference:index:Thing', options: {{dependsOn: ['${{app}}']}}}}
steps: {steps}
limits: {{stall: 10m, deadline: 10m}}"
    )
}

fn existing(bench: &Bench) -> usize {
    fs::read_dir(bench.path("cloud")).unwrap().count()
}

fn left_behind(ran: &Ran) -> Vec<String> {
    let name = |left: &serde_json::Value| left["urn"].as_str().unwrap().rsplit("::").next().unwrap().to_owned();
    let mut names: Vec<_> = ran.first()["left_behind"].as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

const KEPT: [&str; 4] = ["account", "backup", "database", "network"];

#[test]
fn destroy_and_conform_keep_them_and_list_them() {
    for steps in ["[up, destroy]", "[conform]"] {
        let bench = Bench::new();
        let ran = bench.run(&scenario("[]", steps)).quiet();
        assert_eq!((called(&ran, "Delete"), existing(&bench)), (vec!["last".into(), "app".into()], 4), "{steps}");
        assert_eq!(left_behind(&ran), KEPT);
        assert_has(&ran.stdout, "protected resources were not deleted, nor 2 resources that they need");
    }
}

#[test]
fn a_clean_up_keeps_them_and_leaves_nothing_for_cleanup() {
    let bench = Bench::new();
    let ran = bench.run(&scenario("[{fault: error, resource: last}]", "[up]")).exits(1);
    assert_eq!(ran.only("error")["method"], "Create");
    assert_eq!((called(&ran, "Delete"), left_behind(&ran)), (vec!["app".into()], KEPT.map(String::from).into()));
    assert_has(&bench.cli(&["cleanup"]).exits(0).stdout, "No run that is over");
}

fn kill_during_create(bench: &Bench, scenario: &str, name: &str) {
    bench.write("scenario.yaml", scenario);
    let mut run = bench.command(&["run", "scenario.yaml", "--out", "killed"]).stdout(Stdio::null()).spawn().unwrap();
    wait_for("the Create", || {
        let journal = fs::read(fs::read_dir(bench.path("state/pulumi-stress")).ok()?.next()?.ok()?.path()).ok()?;
        String::from_utf8_lossy(&journal).contains(&format!("::{name}")).then_some(())
    });
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn cleanup_after_a_kill_keeps_them() {
    let bench = Bench::new();
    kill_during_create(&bench, &scenario("[{fault: block, resource: last}]", "[up]"), "last");
    let ran = bench.cli(&["cleanup", "--out", "out"]).quiet();
    assert_eq!((called(&ran, "Delete"), existing(&bench)), (vec!["app".into()], 4));
    assert_has(&bench.cli(&["cleanup"]).exits(0).stdout, "No run that is over");
}

#[test]
fn loads_and_faults_delete_only_copies_of_them() {
    for step in [
        "load: {method: cycle, calls: 12}",
        "load: {method: Update, calls: 12}",
        "fault: {kind: slow-engine, method: Delete}",
    ] {
        let bench = Bench::new();
        let ran = bench.run(&scenario("[]", &format!("[{{{step}}}]"))).quiet();
        assert_eq!((left_behind(&ran), existing(&bench)), (KEPT.map(String::from).into(), 4), "{step}");
    }
}

#[test]
fn a_protected_resource_whose_create_got_no_response_keeps_what_it_needs() {
    let faults = "[{fault: block, resource: database}]";
    let killed = Bench::new();
    kill_during_create(&killed, &scenario(faults, "[up]"), "database");
    assert_eq!(called(&killed.cli(&["cleanup", "--out", "out"]).exits(0), "Delete"), [""; 0]);

    let crashed = Bench::new().run(&scenario("[{fault: crash, resource: database}]", "[up]")).exits(1);
    assert_eq!(called(&crashed, "Delete"), [""; 0]);
    assert!(["account", "database", "network"].iter().all(|name| left_behind(&crashed).contains(&name.to_string())));

    // An error response says that nothing was made.
    let refused = Bench::new().run(&scenario("[{fault: error, resource: database}]", "[up]")).exits(1);
    assert_eq!(called(&refused, "Delete"), ["network", "account"]);
}

/// Registers a component with `network`, a protected `database` that needs it, and `cache`.
async fn construct(request: ConstructRequest) -> ConstructResponse {
    let channel = tonic::transport::Endpoint::new(format!("http://{}", request.monitor_endpoint)).unwrap();
    let mut monitor = ResourceMonitorClient::new(channel.connect_lazy());
    let whole = RegisterResourceRequest {
        r#type: request.r#type,
        name: request.name.clone(),
        parent: request.parent,
        ..Default::default()
    };
    let (urn, mut dependencies) = (monitor.register_resource(whole).await.unwrap().into_inner().urn, Vec::new());
    for part in ["network", "database", "cache"] {
        let child = RegisterResourceRequest {
            r#type: format!("a:b:{part}"),
            name: format!("{}-{part}", request.name),
            parent: urn.clone(),
            custom: true,
            protect: Some(part == "database"),
            dependencies,
            ..Default::default()
        };
        dependencies = vec![monitor.register_resource(child).await.unwrap().into_inner().urn];
    }
    ConstructResponse { urn, ..Default::default() }
}

/// None resets the stream.
async fn response(method: &str, request: Bytes, id: Option<&str>) -> Option<Vec<u8>> {
    let schema = r#"{"name": "a", "resources": {"a:b:Site": {"isComponent": true}}}"#.into();
    Some(match method {
        "Handshake" => ProviderHandshakeResponse { accept_secrets: true, ..Default::default() }.encode_to_vec(),
        "GetSchema" => GetSchemaResponse { schema }.encode_to_vec(),
        "Construct" => construct(Message::decode(request).unwrap()).await.encode_to_vec(),
        "Create" => CreateResponse { id: id?.into(), ..Default::default() }.encode_to_vec(),
        "Read" => ReadResponse { id: id?.into(), properties: Some(Bytes::new()), ..Default::default() }.encode_to_vec(),
        _ => Vec::new(),
    })
}

/// A provider in this process whose Create returns `id`, or else resets its stream. Gives its port, and the types of
/// the resources that it has deleted.
fn serve(id: Option<&'static str>) -> (u16, Arc<Mutex<Vec<String>>>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (port, deleted) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<String>>>::default());
    let seen = deleted.clone();
    let handle = move |request: http::Request<h2::RecvStream>, mut respond: h2::server::SendResponse<Bytes>| {
        let seen = seen.clone();
        async move {
            let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
            let (mut body, mut received) = (request.into_body(), Vec::new());
            while let Some(Ok(chunk)) = body.data().await {
                body.flow_control().release_capacity(chunk.len()).unwrap();
                received.extend(chunk);
            }
            let request = Bytes::from(received).slice(5..);
            if method == "Delete" {
                seen.lock().unwrap().push(DeleteRequest::decode(request.clone()).unwrap().r#type);
            }
            let Some(message) = response(&method, request, id).await else {
                return respond.send_reset(h2::Reason::INTERNAL_ERROR);
            };
            let head = http::Response::builder().header("content-type", "application/grpc").body(()).unwrap();
            let mut stream = respond.send_response(head, false).unwrap();
            let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
            stream.send_data(Bytes::from(frame), false).unwrap();
            let status = (http::HeaderName::from_static("grpc-status"), http::HeaderValue::from(0));
            stream.send_trailers([status].into_iter().collect()).unwrap();
        }
    };
    let serving = async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        loop {
            let (socket, handle) = (listener.accept().await.unwrap().0, handle.clone());
            socket.set_nodelay(true).unwrap();
            tokio::spawn(async move {
                let mut connection = h2::server::handshake(socket).await.unwrap();
                while let Some(Ok((request, respond))) = connection.accept().await {
                    tokio::spawn(handle(request, respond));
                }
            });
        }
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serving)
    });
    (port, deleted)
}

#[test]
fn fuzz_keeps_what_a_component_protects() {
    let ((port, deleted), bench) = (serve(Some("id")), Bench::new());
    // The first 50 cases are only previewed.
    let script = format!("echo {port}; exec sleep 600");
    let flags =
        ["fuzz", "--provider", "a", "--cases", "53", "--time", "10m", "--out", "out", "--", "sh", "-c", &script];
    let ran = bench.cli(&flags).exits(0);
    let deleted = deleted.lock().unwrap();
    assert!(!deleted.is_empty() && deleted.iter().all(|token| token == "a:b:cache"), "{deleted:?}");
    for part in ["network", "database"] {
        assert!(left_behind(&ran).iter().any(|name| name.ends_with(part)), "{}", ran.stdout);
    }
}

#[test]
fn a_clean_up_keeps_a_resource_that_has_the_id_of_a_protected_one() {
    let (port, deleted) = serve(Some("the-only-one"));
    let ran = Bench::new().run(&format!(
        "version: 1
providers: {{a: {{attach: {port}}}}}
resources:
  guarded: {{type: 'a:b:C', options: {{protect: true}}}}
  same: {{type: 'a:b:C'}}
  other: {{type: 'a:b:D'}}
  missing: {{type: 'a:b:D', options: {{import: gone, dependsOn: ['${{guarded}}', '${{same}}', '${{other}}']}}}}
steps: [up]"
    ));
    ran.exits(1);
    assert_eq!(*deleted.lock().unwrap(), ["a:b:D"]);
}

#[test]
fn a_create_whose_stream_was_reset_is_listed() {
    let (port, _) = serve(None);
    let scenario = format!(
        "{{version: 1, providers: {{a: {{attach: {port}}}}}, resources: {{b: {{type: 'a:b:C'}}}}, steps: [up]}}"
    );
    let ran = Bench::new().run(&scenario).exits(1);
    assert_eq!(ran.only("error")["method"], "Create");
    assert_eq!(left_behind(&ran), ["b"]);
}

#[test]
fn a_copy_that_gets_the_id_of_a_protected_resource_is_not_deleted() {
    let (port, deleted) = serve(Some("the-only-one"));
    let ran = Bench::new().run(&format!(
        "version: 1
providers: {{a: {{attach: {port}}}}}
resources: {{b: {{type: 'a:b:C', options: {{protect: true}}}}}}
steps: [up, load: {{method: cycle, calls: 3, concurrency: 1}}]"
    ));
    assert_has(&ran.exits(1).only("error")["message"], "which a load must not change or delete");
    assert!(deleted.lock().unwrap().is_empty());
}
