//! The `load` and `fault` steps, `growth` and `budget`, on the reference provider.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bench, EMULATED, Ran, assert_has};

/// Two Things on a reference provider with this `config`. `rest` has the steps.
fn scenario(config: &str, rest: &str) -> String {
    format!(
        "version: 1
variables: {{revision: 1}}
providers:
  reference:
    builtin: reference
    config: {{stateDir: '${{dir}}/cloud', {config}}}
resources:
  things:
    type: reference:index:Thing
    count: 2
    properties: {{value: 'r${{revision}}'}}
{rest}"
    )
}

fn run(bench: &Bench, faults: &str, rest: &str) -> Ran {
    bench.run(&scenario(&format!("faults: [{faults}]"), rest))
}

fn objects(bench: &Bench) -> usize {
    fs::read_dir(bench.path("cloud")).unwrap().count()
}

fn calls<const N: usize>(ran: &Ran, methods: [&str; N]) -> [u64; N] {
    let run = ran.first();
    methods.map(|method| run["methods"][method]["calls"].as_u64().unwrap_or(0))
}

fn stages(ran: &Ran) -> Vec<Value> {
    ran.first()["loads"][0]["stages"].as_array().unwrap().clone()
}

/// The findings that the events alone give, as after a kill.
fn replayed(bench: &Bench, ran: &Ran) -> Value {
    let mut result = ran.result();
    result["runs"][0]["unfinished"] = true.into();
    result["runs"][0]["findings"] = json!([]);
    bench.write("out/result.json", result.to_string());
    let report = bench.cli(&["report", "out", "--format", "markdown"]);
    (report.stdout + &report.stderr).into()
}

#[test]
fn a_load_without_an_up_makes_exactly_its_calls_and_a_small_log() {
    let bench = Bench::new();
    let ran = run(&bench, "", "steps: [load: {method: Check, concurrency: 8, calls: 3000}]").quiet();
    assert_eq!(calls(&ran, ["Check", "Create"]), [3000, 0]);
    assert_eq!(stages(&ran)[0]["methods"]["Check"]["calls"], 3000);
    assert!(ran.events().iter().filter(|event| event["event"] == "call-started").count() < 20);
    assert_has(&ran.stdout, "the real engine sends them one at a time");
    assert_has(&ran.stdout, "reference per 1,000 calls: memory");
}

#[test]
fn a_mix_keeps_its_weights_and_removes_what_it_needed() {
    let bench = Bench::new();
    let ran = run(&bench, "", "steps: [load: {mix: {Check: 3, Diff: 1, Read: 1, GetSchema: 1}, calls: 60}]").quiet();
    let methods = &stages(&ran)[0]["methods"];
    assert_eq!(["Check", "Diff", "Read", "GetSchema"].map(|method| &methods[method]["calls"]), [30, 10, 10, 10]);
    assert_eq!((calls(&ran, ["Create", "Delete"]), objects(&bench)), ([2, 2], 0));
    assert_has(&ran.stdout, "growth of reference: not measured");
}

#[test]
fn cycles_use_objects_of_their_own_and_leave_the_stack_as_it_was() {
    let bench = Bench::new();
    let ran =
        run(&bench, "", "steps: [up, load: {method: cycle, concurrency: 5, calls: 40, update: {revision: 2}}, up]");
    let ran = ran.quiet();
    assert_eq!((calls(&ran, ["Create", "Update", "Delete"]), objects(&bench)), ([42, 40, 40], 2));
    assert_eq!(ran.first()["steps"][2]["changes"], json!({"same": 2}));
    assert_eq!(ran.first()["notes"], Value::Null);
}

#[test]
fn every_method_can_be_loaded() {
    let methods = ["Create", "Update", "Delete", "Invoke", "Construct", "GetPluginInfo", "CheckConfig", "DiffConfig"];
    let steps: Vec<_> = methods.iter().map(|method| format!("load: {{method: {method}, calls: 12}}")).collect();
    let more = "  group:
    type: reference:index:Group
    properties:
      size: 2
      value: {fn::invoke: {function: 'reference:index:echo', arguments: {a: 1}}}";
    let bench = Bench::new();
    let result = run(&bench, "", &format!("{more}\nsteps: [{}]", steps.join(", "))).quiet().first();
    for (index, method) in methods.iter().enumerate() {
        assert_eq!(result["loads"][index]["stages"][0]["methods"][method]["calls"], 12, "{method}");
    }
    assert_eq!(objects(&bench), 0);
}

#[test]
fn each_step_of_a_load_is_reported_apart_from_the_warm_up() {
    let ran = run(&Bench::new(), "", "steps: [load: {concurrency: [1, 4, {from: 2, to: 6}], calls: 20, warmup: 7}]");
    let told = |stage: &Value| json!([stage["warmup"], stage["concurrency"], stage["calls"]]);
    assert_eq!(
        Value::from_iter(stages(&ran.quiet()).iter().map(told)),
        json!([[true, [1.0, 1.0], 7], [false, [1.0, 1.0], 20], [false, [4.0, 4.0], 20], [false, [2.0, 6.0], 20]])
    );
}

#[test]
fn an_open_loop_counts_the_time_that_a_call_waited_for_its_turn() {
    let ran = Bench::new().run(&scenario("latency: 50ms", "steps: [load: {rate: 1000, concurrency: 1, calls: 12}]"));
    let timing = &stages(&ran.quiet())[0]["methods"]["Check"];
    // The last was due after 11 ms, and went after eleven others.
    let (latency, service) = (timing["latency_ms"]["max"].as_f64().unwrap(), &timing["service_ms"]["p50"]);
    assert!(latency >= 580.0 && latency > service.as_f64().unwrap() * 4.0, "{timing}");
}

#[test]
fn a_rate_that_cannot_be_met_ends_on_time_and_says_what_went_unsent() {
    let ran =
        Bench::new().run(&scenario("latency: 100ms", "steps: [load: {rate: 1000, concurrency: 1, duration: 300ms}]"));
    let (ran, number) = (ran.quiet(), |value: &Value| value.as_u64().unwrap());
    let stage = &stages(&ran)[0];
    assert!(number(&stage["calls"]) <= 4 && number(&stage["calls"]) + number(&stage["unsent"]) == 300, "{stage}");
    assert_has(&ran.stdout, "went unsent");
}

#[test]
fn each_kind_of_leak_is_one_finding_that_names_it() {
    // A rise is judged against the first floor, which includes an emulator's own memory.
    let leak_memory = if EMULATED { "leak-memory, bytes: 680KiB" } else { "leak-memory, bytes: 64KiB" };
    for (fault, grows) in [
        (leak_memory, "memory: +"),
        ("leak-descriptor", "descriptors: +"),
        ("leak-thread", "threads: +"),
        ("leak-connection", "connections: +"),
    ] {
        let fault = format!("{{fault: {fault}, method: Check}}");
        let found =
            run(&Bench::new(), &fault, "steps: [load: {calls: 700}]\nbudget: {error_rate: 1}").exits(1).only("growth");
        assert_has(&found["message"], grows);
        assert_eq!([&found["process"], &found["method"]], ["reference", "Check"]);
        if let Some((_, rate)) = found["message"].as_str().unwrap().split_once("memory: +") {
            // The allocator first uses what it holds already, so resident memory follows the leak only roughly.
            let measured: f64 = rate.split_once(" MiB per 1,000").unwrap().0.parse().unwrap();
            let leaked = if EMULATED { 680.0 } else { 64.0 } * 1000.0 / 1024.0;
            assert!((0.7..1.3).contains(&(measured / leaked)), "{found}");
        }
    }
}

#[test]
fn a_cache_that_fills_up_is_no_leak() {
    run(&Bench::new(), "{fault: leak-memory, method: Check, bytes: 64KiB, times: 700}", "steps: [load: {calls: 1200}]")
        .quiet();
}

#[test]
fn calls_that_cost_ever_more_are_growth() {
    const STEP_US: u64 = 20;
    let (bench, fault) = (Bench::new(), format!("{{fault: slowing, method: Check, for: {STEP_US}us}}"));
    let ran = run(&bench, &fault, "steps: [load: {calls: 512, concurrency: 4}]");
    // Other work on the machine adds to what a call costs, and in bursts that could hide any climb. So the measured CPU
    // time must include all that was planted, and the verdict is taken from the planted part alone.
    let mut events = ran.events();
    let stage = events.iter_mut().rfind(|event| event["phase"] == "stage").unwrap();
    let points = stage["series"][0]["points"].as_array_mut().unwrap();
    let planted = |point: &Value| (1..=point["calls"].as_u64().unwrap()).sum::<u64>() * STEP_US;
    let last = points.last().unwrap();
    assert!(last["calls"] == 512 && last["cpu_us"].as_u64().unwrap() > planted(last) * 9 / 10, "{last}");
    points.iter_mut().for_each(|point| point["cpu_us"] = planted(point).into());
    fs::write(ran.folder().join("events.jsonl"), String::from_iter(events.iter().map(|event| format!("{event}\n"))))
        .unwrap();
    assert_has(&replayed(&bench, &ran), "CPU per call: +");
}

#[test]
fn work_that_outlives_the_last_call_is_a_spin() {
    let ran =
        run(&Bench::new(), "{fault: background-spin, method: Check}", "steps: [load: {calls: 9}]\nlimits: {spin: 2s}");
    assert_has(&ran.exits(1).only("spin")["message"], "no call is in flight");
}

#[test]
fn failed_calls_are_an_error_unless_the_budget_allows_them() {
    let (fault, steps) = ("{fault: error, method: Check, times: 250, message: busy}", "steps: [load: {calls: 1000}]");
    let bench = Bench::new();
    let ran = run(&bench, fault, steps).exits(1);
    assert_has(&ran.only("error")["message"], "busy\nin 250 of 1,000 calls");
    assert_has(&replayed(&bench, &ran), "in 250 of 1,000 calls");
    run(&Bench::new(), fault, &format!("{steps}\nbudget: {{error_rate: 25%}}")).quiet();
    let found = run(&Bench::new(), fault, &format!("{steps}\nbudget: {{error_rate: 0.2}}")).exits(1).only("budget");
    assert_has(&found["message"], "the error rate is 25% at concurrency 8, over the budget of 20%");
}

#[test]
fn what_a_failed_cycle_leaves_is_deleted_or_listed() {
    let (bench, steps) = (Bench::new(), "steps: [load: {method: cycle, calls: 30, concurrency: 3}]");
    run(&bench, "{fault: partial-failure, times: 4}, {fault: error, method: Delete, times: 3}", steps).exits(1);
    assert_eq!(objects(&bench), 0);
    let ran = run(&bench, "{fault: error, method: Delete}", steps).exits(1);
    assert_eq!((ran.first()["left_behind"].as_array().unwrap().len(), objects(&bench)), (3, 3));
}

#[test]
fn a_crash_under_load_is_one_finding_and_keeps_the_figures() {
    let ran =
        run(&Bench::new(), "{fault: crash, method: Check, after: 50}", "steps: [load: {concurrency: 1}]").exits(1);
    assert_eq!((&ran.only("crash")["method"], &stages(&ran)[0]["calls"]), (&json!("Check"), &json!(50)));
}

#[test]
fn each_limit_of_a_budget_is_held_to() {
    let budget = |limits: &str| {
        Bench::new().run(&scenario("latency: 5ms, cpu: 20ms", &format!("steps: [up]\nbudget: {limits}")))
    };
    budget("{startup: 5m, cpu: 5m, memory: 4GiB, latency: {Create: {p99: 5m}}}").quiet();
    let ran = budget(
        "{error_rate: 1%, startup: 1us, cpu: 10ms, memory: 1KiB, latency: {Create: {p50: 1ms}, Read: {max: 1s}}}",
    )
    .exits(1);
    assert_eq!(ran.kinds(), ["budget"; 6]);
    for part in ["start-up time of reference", "CPU time of", "peak memory of", "p50 latency of Create", "not measured"]
    {
        assert_has(&ran.stdout, part);
    }
}

#[test]
fn mistakes_in_a_load_have_a_place() {
    for (rest, told) in [
        ("steps: [load: {method: Chek}]", "did you mean `Check`"),
        ("steps: [load: {method: Configure}]", "cannot be repeated"),
        ("steps: [load: {mix: {Check: 0}}]", "above zero"),
        ("steps: [load: {concurrency: [1, 0]}]", "from 1 to"),
        ("steps: [load: {rate: 5, concurrency: [1, 2]}]", "the most calls in flight"),
        ("steps: [load: {calls: 0}]", "send nothing"),
        ("limits: {deadline: 5m}\nsteps: [load: {duration: 1h}]", "the load alone takes 60 min"),
        ("steps: [fault: {kind: drop, within: 1s}]", "does not take `within`"),
        ("budget: {error_rate: 5}", "from 0 to 1"),
        ("budget: {latency: {Crate: {p99: 1s}}}", "did you mean `Create`"),
    ] {
        let ran = run(&Bench::new(), "", rest).exits(2);
        assert_has(&ran.stderr, told);
        assert_has(&ran.stderr, "scenario.yaml:12:");
    }
}

#[test]
fn a_provider_must_end_its_calls_on_cancel() {
    let bench = Bench::new();
    let ran = run(&bench, "{fault: slow, for: 1h}", "steps: [fault: {kind: cancel, within: 1m}]").quiet();
    assert_eq!((&ran.first()["notes"], &ran.first()["left_behind"]), (&Value::Null, &Value::Null));
    let ran = run(&bench, "{fault: ignore-cancel}", "steps: [fault: {kind: cancel, within: 300ms}]").exits(1);
    assert_eq!(ran.only("cancel-ignored")["method"], "Create");
    assert_eq!(ran.first()["left_behind"].as_array().unwrap().len(), 2);
}

#[test]
fn a_create_must_keep_to_its_timeout() {
    let steps = |within| format!("steps: [fault: {{kind: timeout, timeout: 100ms, within: {within}}}]");
    assert_eq!(run(&Bench::new(), "{fault: slow, for: 1h}", &steps("1m")).quiet().first()["notes"], Value::Null);
    let found = run(&Bench::new(), "{fault: ignore-cancel}", &steps("200ms")).exits(1).only("contract");
    assert_has(&found["message"], "200 ms after its `timeout` of 100 ms");
}

#[test]
fn a_provider_must_outlive_a_lost_call_and_stop_working_on_it() {
    for kind in ["drop", "disconnect"] {
        let steps = format!("steps: [fault: {{kind: {kind}, method: Update, after: 1s}}]\nlimits: {{spin: 2s}}");
        let bench = Bench::new();
        run(&bench, "{fault: slow, method: Update, for: 1h}", &steps).quiet();
        assert_eq!(objects(&bench), 0);
        run(&bench, "{fault: spin, method: Update, times: 1}", &steps).exits(1).only("spin");
    }
}

#[test]
fn a_slow_or_missing_engine_reaches_a_provider_that_logs() {
    let logs = "{fault: flood-log, count: 2}";
    let slowed = run(&Bench::new(), logs, "steps: [fault: {kind: slow-engine, delay: 200ms}]").quiet().first();
    assert!(slowed["methods"]["Create"]["latency_ms"]["p50"].as_f64().unwrap() >= 200.0);
    let ran = run(&Bench::new(), logs, "steps: [fault: no-engine]").quiet();
    assert!(!ran.events().iter().any(|event| event["event"] == "log"));
}

#[test]
fn a_provider_must_exit_once_its_engine_has_died() {
    run(&Bench::new(), "", "steps: [fault: {kind: engine-dies, within: 60s}]").quiet();
    let bench = Bench::new();
    // Without the engine's address, the provider has no way to notice.
    bench.plugin("plugin", "set --");
    let scenario = "{version: 1, providers: {acme: {command: ./plugin}}, resources: {a: {type: 'acme:index:Thing'}},
        steps: [fault: {kind: engine-dies, within: 200ms}]}";
    assert_has(&bench.run(scenario).exits(1).only("keep-alive")["message"], "after its engine died");
}
