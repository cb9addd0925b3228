//! Providers that break every rule of good manners each get one right finding, and the run ends.

use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has};

/// Runs one `up` of one resource. `$HARNESS` is the binary, so that a script can become the reference provider.
fn run(bench: &Bench, mut provider: Value, limits: Value) -> Ran {
    provider["env"]["HARNESS"] = crate::support::BINARY.into();
    let scenario = json!({
        "version": 1,
        "providers": {"reference": provider},
        "resources": {"thing": {"type": "reference:index:Thing", "properties": {"value": "hello"}}},
        "steps": ["up"],
        "limits": limits,
    });
    bench.run(&scenario.to_string())
}

fn script(text: &str) -> Value {
    // A scenario writes a dollar sign that starts no variable twice.
    json!({"command": ["sh", "-c", text.replace("${", "$${"), "provider"]})
}

fn faulty(fault: Value) -> Value {
    json!({"builtin": "reference", "config": {"faults": [fault]}})
}

/// The message of the only finding.
#[track_caller]
fn finding(kind: &str, provider: Value, limits: Value) -> Value {
    let mut finding = run(&Bench::new(), provider, limits).exits(1).only(kind);
    assert_eq!(finding["process"], "reference");
    finding["message"].take()
}

const SERVE: &str = r#""$HARNESS" provider "$@""#;

#[test]
fn a_provider_that_never_prints_a_port_is_blocked() {
    assert_has(&finding("blocked", script("read line"), json!({"start": "1s"})), "port");
}

#[test]
fn a_garbage_port_is_quoted() {
    for garbage in ["Listening on 8080", "70000", "0"] {
        let provider = script(&format!("echo '{garbage}'; read line"));
        assert_has(&finding("error", provider, json!({"start": "4s"})), garbage);
    }
}

#[test]
fn a_port_that_nobody_listens_on_is_an_error() {
    // The near end of a connection holds its port, and accepts nobody.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let held = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let provider = script(&format!("echo {}; read line", held.local_addr().unwrap().port()));
    assert_has(&finding("error", provider, json!({"start": "4s"})), "does not listen");
}

#[test]
fn an_exit_before_handshake_is_a_crash_with_its_last_words() {
    let message = finding("crash", script("echo 'no licence file' >&2; exit 7"), json!({}));
    assert_has(&message, "7");
    assert_has(&message, "no licence file");
    finding("crash", script("exit 0"), json!({}));
    let dying = json!([{"fault": "crash", "method": "Handshake"}]).to_string();
    assert_has(
        &finding("crash", json!({"builtin": "reference", "env": {"REFERENCE_FAULTS": dying}}), json!({})),
        "Handshake",
    );
}

/// A script that prints the port of a server which sends `greeting` and then nothing more.
fn impostor(greeting: &'static [u8]) -> Value {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = std::io::Write::write_all(&mut stream, greeting);
            _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    script(&format!("echo {port}; read line"))
}

#[test]
fn a_server_that_is_not_grpc_is_an_error() {
    let provider = impostor(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
    assert_has(&finding("error", provider, json!({"start": "6s"})), "gRPC");
}

#[test]
fn a_server_that_never_speaks_is_blocked() {
    finding("blocked", impostor(b""), json!({"start": "3s", "stall": "1s"}));
}

#[test]
fn a_corrupt_answer_is_an_error() {
    assert_has(&finding("error", faulty(json!({"fault": "corrupt-answer"})), json!({})), "Create");
}

#[test]
fn an_answer_over_the_limit_is_too_large() {
    finding(
        "message-size",
        faulty(json!({"fault": "large-answer", "bytes": "2MiB"})),
        json!({"message_bytes": "1MiB"}),
    );
}

#[test]
fn huge_trailers_give_a_short_error() {
    for bytes in ["20KiB", "1MiB"] {
        let message = finding("error", faulty(json!({"fault": "huge-trailers", "bytes": bytes})), json!({}));
        assert!(message.as_str().unwrap().len() < 64 << 10);
    }
}

/// The run passed, and neither the harness nor its files grew with the flood.
#[track_caller]
fn assert_unmoved(ran: Ran) {
    let ran = ran.quiet();
    let run = ran.first();
    let harness = run["processes"].as_array().unwrap().iter().find(|process| process["role"] == "harness").unwrap();
    assert!(harness["peak_rss_bytes"].as_u64().unwrap() < 300 << 20, "{harness}");
    assert!(ran.folder().join("events.jsonl").metadata().unwrap().len() < 4 << 20);
    assert!(ran.stdout.len() + ran.stderr.len() < 64 << 10);
}

#[test]
fn gigabytes_of_output_are_drained() {
    let provider = script(&format!("dd if=/dev/zero bs=1048576 count=2048 >&2; exec {SERVE}"));
    assert_unmoved(run(&Bench::new(), provider, json!({"start": "2m"})));
    assert_unmoved(run(&Bench::new(), faulty(json!({"fault": "flood-output"})), json!({})));
}

#[test]
fn a_flood_of_logs_is_not_kept() {
    assert_unmoved(run(&Bench::new(), faulty(json!({"fault": "flood-log", "count": 3000})), json!({"spin": "1m"})));
}

#[test]
fn invalid_utf8_and_terminal_escapes_stay_harmless_text() {
    let bench = Bench::new();
    let provider = script(r"printf 'bad \377\376 \033[2J\033]0;title\007 \033[31mbytes\r' >&2; exit 1");
    let ran = run(&bench, provider, json!({})).exits(1);
    let message = ran.only("crash")["message"].take();
    assert_has(&message, "bad \u{fffd}\u{fffd}");
    let shown = format!("{}{}{}", ran.stdout, ran.stderr, message.as_str().unwrap());
    assert!(!shown.contains(['\x1b', '\x07', '\r']), "{shown:?}");
}

#[test]
fn a_stopped_process_is_blocked_and_said_to_be_stopped() {
    assert_has(&finding("blocked", script("kill -STOP $$"), json!({"start": "1s"})), "stopped");
}

#[test]
fn a_crash_is_seen_while_children_hold_the_pipes() {
    let mut provider = script(&format!("sleep 600 & exec {SERVE}"));
    provider["config"] = json!({"faults": [{"fault": "crash", "message": "out of luck"}]});
    let bench = Bench::new();
    let ran = run(&bench, provider, json!({"exit": "1s"})).exits(1);
    let crash = ran.first()["findings"][0].take();
    assert_eq!((&crash["kind"], &crash["method"]), (&json!("crash"), &json!("Create")));
    assert_has(&crash["message"], "out of luck");
    assert!(ran.kinds()[1..].iter().all(|kind| kind == "orphan"), "{}", ran.stdout);
}

#[test]
fn a_burst_of_children_that_end_is_no_fault() {
    let burst = "i=0; while [ $i -lt 300 ]; do sleep 0 & i=$((i + 1)); done; wait";
    run(&Bench::new(), script(&format!("{burst}; exec {SERVE}")), json!({})).quiet();
}

#[test]
fn a_burst_of_children_that_stay_is_one_finding() {
    let burst = "i=0; while [ $i -lt 100 ]; do sleep 600 & i=$((i + 1)); done";
    assert_has(&finding("orphan", script(&format!("{burst}; exec {SERVE}")), json!({"exit": "2s"})), "sleep 600");
}
