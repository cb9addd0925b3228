//! What is never deleted: protected and retained resources, what protected ones need, and what the run did not create.

use std::{
    fs,
    process::Stdio,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use prost::Message;
use pulumi_stress_proto::rpc::CreateResponse;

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

#[test]
fn cleanup_after_a_kill_keeps_them() {
    let bench = Bench::new();
    bench.write("scenario.yaml", scenario("[{fault: block, resource: last}]", "[up]"));
    let mut run = bench.command(&["run", "scenario.yaml", "--out", "killed"]).stdout(Stdio::null()).spawn().unwrap();
    wait_for("the last Create", || {
        let journal = fs::read(fs::read_dir(bench.path("state/pulumi-stress")).ok()?.next()?.ok()?.path()).ok()?;
        journal.windows(6).any(|bytes| bytes == b"::last").then_some(())
    });
    run.kill().unwrap();
    run.wait().unwrap();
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

/// A provider in this process whose Create returns `id`, or else resets its stream. Gives its port, and its calls.
fn serve(id: Option<&'static str>) -> (u16, Arc<Mutex<Vec<String>>>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (port, calls) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<String>>>::default());
    let seen = calls.clone();
    let serving = async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        loop {
            let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
                seen.lock().unwrap().push(method.clone());
                let message = match (&*method, id) {
                    ("Create", None) => {
                        respond.send_reset(h2::Reason::INTERNAL_ERROR);
                        continue;
                    }
                    ("Create", Some(id)) => CreateResponse { id: id.into(), ..Default::default() }.encode_to_vec(),
                    _ => Vec::new(),
                };
                let head = http::Response::builder().header("content-type", "application/grpc").body(()).unwrap();
                let mut stream = respond.send_response(head, false).unwrap();
                let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
                stream.send_data(Bytes::from(frame), false).unwrap();
                let status = (http::HeaderName::from_static("grpc-status"), http::HeaderValue::from(0));
                stream.send_trailers([status].into_iter().collect()).unwrap();
                // Dropping the request before its body has come would reset the stream.
                let mut body = request.into_body();
                tokio::spawn(async move { while body.data().await.is_some_and(|chunk| chunk.is_ok()) {} });
            }
        }
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serving)
    });
    (port, calls)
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
    let (port, calls) = serve(Some("the-only-one"));
    let ran = Bench::new().run(&format!(
        "version: 1
providers: {{a: {{attach: {port}}}}}
resources: {{b: {{type: 'a:b:C', options: {{protect: true}}}}}}
steps: [up, load: {{method: cycle, calls: 3, concurrency: 1}}]"
    ));
    assert_has(&ran.exits(1).only("error")["message"], "which a load must not change or delete");
    assert!(!calls.lock().unwrap().contains(&"Delete".into()));
}
