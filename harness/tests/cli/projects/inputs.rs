//! Files that are given to the wrong command, and event logs.

use super::*;

fn event(second: u64, name: &str, body: Value) -> String {
    format!("{}\n", json!({"sequence": 0, "timestamp": 1_700_000_000 + second, name: body}))
}

fn step(second: u64, name: &str, op: &str, resource: &str) -> String {
    let urn = format!("urn:pulumi:dev::app::cloud:index:Db::{resource}");
    event(second, name, json!({"metadata": {"op": op, "urn": urn, "old": null, "new": {"custom": true}}}))
}

#[test]
fn each_command_says_what_a_file_is_and_which_command_takes_it() {
    let bench = project("resources: {a: {type: 'cloud:index:Db'}}");
    bench.cli(&["run", "app", "--out", "results"]).exits(0);
    fs::remove_file(bench.path("results/scenario.yaml")).unwrap();
    bench.write("state.json", "{\n  \"version\": 3,\n  \"deployment\": {}\n}");
    bench.write("grpc.json", "{\"method\":\"/pulumirpc.ResourceProvider/Check\"}\n");
    bench.write("engine.log", event(0, "preludeEvent", json!({})));
    bench.write("app/Pulumi.dev.yaml", "config: {}");
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    std::io::copy(&mut fs::File::open(bench.path("state.json")).unwrap(), &mut packed).unwrap();
    bench.write("state.json.gz", packed.finish().unwrap());
    let cases: [(&[&str], &str); 11] = [
        (&["import", "state.json.gz"], "it is compressed with gzip; unpack it first"),
        (&["diagnose", "state.json.gz"], "is a stack export, not a gRPC log"),
        (
            &["run", "state.json"],
            "state.json is a stack export, not a scenario. To start from it, use `pulumi-stress run PROJECT --state",
        ),
        (&["diagnose", "state.json"], "is a stack export, not a gRPC log"),
        (&["validate", "grpc.json"], "use `pulumi-stress diagnose grpc.json`"),
        (&["import", "engine.log"], "is an engine event log, not a gRPC log"),
        (&["run", "results"], "use `pulumi-stress report results`"),
        (&["report", "app"], "app is a Pulumi project, not the results of a run"),
        (&["diagnose", "app"], "use `pulumi-stress run app`"),
        (&["run", "app", "--state", "grpc.json"], "is a gRPC log, not a stack export"),
        (&["run", "app/Pulumi.dev.yaml"], "use `pulumi-stress run app --stack NAME`"),
    ];
    for (args, advice) in cases {
        assert_has(&bench.cli(args).exits(2).stderr, advice);
    }
}

#[test]
fn a_project_may_hold_any_yaml_but_its_own_scenario_comes_first() {
    let bench = project("resources: {a: {type: 'cloud:index:Db'}}");
    bench.write("app/templates/pod.yaml", "name: {{ .Values.name }\n  - [");
    assert_has(&bench.cli(&["list", "app"]).exits(0).stdout, "1 resource; preview, up");
    fs::remove_dir_all(bench.path("app/templates")).unwrap();
    bench.write("app/hang.yaml", "version: 1\nprogram: {dir: .}\nsteps: [preview]");
    assert_has(&bench.cli(&["list", "app"]).exits(0).stdout, "hang (app/hang.yaml)");
    assert_has(&bench.cli(&["run", "app", "--stack", "dev"]).exits(2).stderr, "name its Pulumi.yaml");
}

#[test]
fn validate_refuses_the_programs_that_run_refuses() {
    let bench = Bench::new();
    for (file, complaint) in [
        ("name: app\nruntime: python", "has no __main__.py"),
        ("name: app\nruntime: nodejs\nmain: gone.js", "gone.js: cannot be the program"),
        ("name: app\nruntime: {name: nodejs, options: {nodeargs: '\"'}}", "open quote"),
        ("name: app", "needs a `runtime`"),
        ("- app", "expected a map"),
    ] {
        bench.write("app/Pulumi.yaml", file);
        ["validate", "run"]
            .iter()
            .for_each(|command| assert_has(&bench.cli(&[command, "app"]).exits(2).stderr, complaint));
    }
    // Such a scenario has always been valid, since it may be stored apart from its program.
    bench.write("apart/s.yaml", "version: 1\nprogram: {runtime: python}");
    assert_has(&bench.cli(&["validate", "apart"]).exits(0).stdout, "`run` will refuse it");
}

#[test]
fn an_event_log_shows_which_operations_never_ended() {
    let bench = Bench::new();
    let diagnose = |rest: &[String]| {
        let start = [event(0, "preludeEvent", json!({})), step(1, "resourcePreEvent", "create", "a")];
        bench.write("events.log", [&start[..], rest].concat().concat());
        bench.cli(&["diagnose", "events.log", "--out", "out"])
    };
    let (done, end) = (step(2, "resOutputsEvent", "create", "a"), event(90, "summaryEvent", json!({})));
    diagnose(&[done.clone(), end.clone()]).quiet();

    let ran = diagnose(&[
        step(1, "resourcePreEvent", "update", "b"),
        done.clone(),
        event(61, "stdoutEvent", json!({})),
        "{\"seq".into(),
    ]);
    assert_has(&ran.stdout, "1 line could not be read, from line 6");
    let finding = ran.exits(1).only("blocked");
    assert_has(&finding["message"], "cloud never responded to Update");
    assert_has(&finding["message"], "Db::b, for at least ");
    assert_has(&diagnose(&[done]).exits(1).only("blocked")["message"], "no resource's operation was in flight");

    let error = json!({"urn": "urn:pulumi:dev::app::cloud:index:Db::a", "severity": "error", "message": "quota\n"});
    let failed = [event(2, "diagnosticEvent", error), step(2, "resOpFailedEvent", "create", "a"), end];
    assert_has(&diagnose(&failed).exits(1).only("error")["message"], "quota");
}
