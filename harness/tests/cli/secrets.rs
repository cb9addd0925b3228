//! Canaries go in by every route, and everything that every command prints or writes is searched for them.
//!
//! A new route takes a `canary("name")` in one of the inputs here, and a new command takes a line.

use std::{fs, io::Read, path::Path, thread};

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::{Bench, Ran, assert_has, beside::Beside};

/// In every canary, so that a part of one is found too.
const MARK: &str = "Zq7xK4wJ";
const NUMBERS: [&str; 3] = ["73910001", "73920002", "73930003"];

fn canary(route: &str) -> String {
    format!("{MARK}-{route}-5e1f")
}

/// A text with a canary in place of each `@route@`.
fn planted(text: &str) -> String {
    text.split('@').enumerate().map(|(at, part)| if at % 2 == 1 { canary(part) } else { part.to_owned() }).collect()
}

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    // In base64, whichever of a group's three bytes a canary starts at.
    let encoded = [0, 1, 2].map(|skipped| BASE64_STANDARD.encode(&MARK[skipped..skipped + 6]));
    for sign in encoded.iter().map(String::as_str).chain([MARK]).chain(NUMBERS) {
        let line = text.lines().find(|line| line.contains(sign));
        assert!(line.is_none(), "a secret is in {place}:\n{}", line.unwrap_or_default());
    }
}

#[track_caller]
fn assert_all_clean(folder: &Path) {
    for entry in walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap) {
        let mut contents = fs::read(entry.path()).unwrap_or_default();
        if entry.path().extension().is_some_and(|extension| extension == "gz") {
            let packed = std::mem::take(&mut contents);
            flate2::read::GzDecoder::new(&*packed).read_to_end(&mut contents).unwrap();
        }
        assert_clean(entry.path().to_str().unwrap(), &format!("{entry:?}\n{}", String::from_utf8_lossy(&contents)));
    }
}

/// A folder of inputs. Commands write only below `out`.
struct Inputs(Bench);

impl Inputs {
    fn new(files: &[(&str, &str)]) -> Self {
        let bench = Bench::new();
        fs::create_dir(bench.path("out")).unwrap();
        files.iter().for_each(|(name, text)| _ = bench.write(name, planted(text)));
        Self(bench)
    }

    /// Runs a command, which must end with `code` and show no secret. Gives what it printed.
    #[track_caller]
    fn check(&self, code: i32, line: &str) -> String {
        let words = shlex::split(&planted(line)).unwrap();
        let mut command = self.0.command(&Vec::from_iter(words.iter().map(String::as_str)));
        command.env("INHERITED_TOKEN", canary("inherited"));
        let Ran { stdout, stderr, .. } = self.0.finish(command.output().unwrap()).exits(code);
        assert_clean(&format!("the output of `{line}`"), &format!("{stdout}{stderr}"));
        assert_all_clean(&self.0.path("out"));
        stdout + &stderr
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path(name)).unwrap()
    }
}

const MANIFEST: &str = "
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: @manifest@}
";

const SCENARIO: &str = "
version: 1
variables:
  declared: {fn::secret: @default@}
  used: @used-default@
  axis: {fn::secret: none}
  fault: error
matrix: {axis: [@matrix@]}
config: {token: {fn::secret: @stack-config@}}
providers:
  reference:
    command: ./plugin
    env: {MARKED: {fn::secret: @env@}, API_KEY: @env-unmarked@}
    inherit_env: [INHERITED_TOKEN]
    config:
      token: {fn::secret: @config@}
      faults:
        - {fault: leak-secret, into: log}
        - {fault: leak-secret, into: output}
        - {fault: leak-secret, into: answer}
        - {fault: '${fault}', resource: last*, message: 'no @config@, @manifest@, @schema@, @step@ or ${used}'}
  kubernetes: {builtin: echo}
resources:
  objects: {manifest: {path: manifest.yaml}}
  first:
    type: reference:index:Thing
    properties:
      password: @schema@
      tags: {@literal@: public}
      value:
        fn::secret:
          @key@: {fn::generate: {shape: string, bytes: 4KiB}}
          all: [@literal@, '${declared}', '${axis}', {fn::secret: '${used}'}, {fn::readFile: key.pem}]
  last:
    type: reference:index:Thing
    name: last-@literal@
    properties: {password: {fn::secret: @literal@}, tags: {copy: @literal@}}
    options: {dependsOn: ['${first}', '${objects}']}
limits: {message_bytes: 2KiB, stall: 1s}
steps: [preview, up: {set: {declared: @step@}}, destroy]
";

const SET: &str = "--set declared=@set@ --set used=@set-used@";

/// The provider prints its environment, and a value that becomes known as a secret only later.
fn scenario() -> Inputs {
    let key = "-----BEGIN KEY-----\n@file@\n-----END KEY-----\n";
    let inputs = Inputs::new(&[("s.yaml", SCENARIO), ("manifest.yaml", MANIFEST), ("key.pem", key)]);
    inputs.0.plugin("plugin", &format!("echo $MARKED $API_KEY $INHERITED_TOKEN {} >&2", canary("schema")));
    inputs
}

fn runs_and_reports() {
    let inputs = scenario();
    inputs.check(0, &format!("validate s.yaml {SET}"));
    inputs.check(0, &format!("list s.yaml {SET}"));
    let printed = inputs.check(1, &format!("run s.yaml {SET} --out out/error"));
    assert_has(&printed, "no [secret], [secret], [secret], [secret] or [secret]");
    assert_has(&printed, "last-[secret]");
    let printed = inputs.check(1, "run s.yaml --set fault=crash --out out/crash");
    assert_has(&printed, "[secret] [secret] [secret] [secret]");
    inputs.check(1, "run s.yaml --set fault=block --profile --out out/block");
    for format in ["html", "markdown", "junit", "trace"] {
        assert_has(&inputs.check(0, &format!("report out --format {format}")), "[secret]");
    }
    inputs.check(1, "compare out/error out/crash --out out/compare");
    inputs.check(0, "cleanup");
}

/// The program fails on an output that `echo` made up, so the summary also has YAML to paste.
fn project() {
    let program = "
name: shop
runtime: yaml
config:
  given: {type: string, secret: true}
  declared: {type: string, secret: true, default: @declared@}
variables:
  zone: {fn::invoke: {function: 'cloud:index:getZone', arguments: {key: {fn::secret: @argument@}}}}
resources:
  db:
    type: cloud:index:Db
    properties: {url: 'pg://${given}/${declared}', zone: '${zone}', key: {fn::secret: @literal@}}
outputs:
  part: {fn::select: [9, {fn::split: ['/', '${db.url}']}]}
";
    let inputs = Inputs::new(&[("app/Pulumi.yaml", program)]);
    inputs.check(1, "run app --config given=@given@ --config cloud:apiToken=@setting@ --profile --out out/project");
    assert_has(&inputs.read("out/project/scenario.yaml"), "shop:given");
    for format in ["html", "trace"] {
        inputs.check(0, &format!("report out --format {format}"));
    }
}

fn mistakes() {
    let in_the_line = SCENARIO.replace("    env: {", "    nev: {").replace("API_KEY: @env-unmarked@", "");
    let inputs = Inputs::new(&[
        ("line.yaml", &in_the_line),
        (
            "matrix.yaml",
            "version: 1\nvariables: {a: {fn::secret: x}}\nmatrix: {a: [@matrix@], b: []}\nparallel: '${a}'",
        ),
        ("broken.yaml", "version: 1\nconfig: {token: {fn::secret: \"@unclosed@}}\n"),
        ("manifest.yaml", &MANIFEST.replace("@manifest@}", "@manifest@, password: again}}")),
        ("objects.yaml", "version: 1\nresources: {objects: {manifest: {path: manifest.yaml}}}"),
    ]);
    for file in ["line", "matrix", "broken", "objects"] {
        assert_has(&inputs.check(2, &format!("validate {file}.yaml")), "[secret]");
    }
}

fn bisect_and_sweep() {
    let scenario = "
version: 1
variables: {token: {fn::secret: none}}
providers: {reference: {builtin: reference, config: {faults: [{fault: error, when: value}]}}}
resources: {a: {type: 'reference:index:Thing', properties: {value: '${token}'}}}
steps: [up]";
    let inputs = Inputs::new(&[("bad.yaml", scenario), ("good.yaml", &scenario.replace("when: value", "when: other"))]);
    assert_has(&inputs.check(0, "bisect bad.yaml --var token=@first@,@second@ --out out/bisect"), "token=[secret] #1");
    let numbers = NUMBERS.join(",");
    assert_has(&inputs.check(0, &format!("sweep good.yaml --var token={numbers} --out out/sweep")), "[secret] #3");
    inputs.check(1, &format!("sweep bad.yaml --var token={numbers} --out out/stopped"));
    inputs.check(2, "sweep good.yaml --var token=@first@,@second@");
}

/// The budget ends it after its first run, when it has tried no edit.
fn unfinished_shrink() {
    let inputs = scenario();
    let once = "[ -e ran ] && grep -q run-ended ran/runs/*/events.jsonl && exec sleep 60";
    std::os::unix::fs::symlink("out/shrunk", inputs.0.path("ran")).unwrap();
    inputs.0.plugin("plugin", &format!("cd {}; {once}", inputs.0.path("").display()));
    let line = planted(&format!("shrink s.yaml {SET} --out out/shrunk"));
    let mut command = inputs.0.command(&Vec::from_iter(line.split(' ')));
    let shrink = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    crate::support::wait_for("the first save", || inputs.0.path("out/shrunk/summary.md").exists().then_some(()));
    assert_all_clean(&inputs.0.path("out"));
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(shrink.id() as i32), nix::sys::signal::SIGINT).unwrap();
    let Ran { stdout, stderr, .. } = inputs.0.finish(shrink.wait_with_output().unwrap()).exits(130);
    assert_clean("the output of `shrink`", &(stdout + &stderr));
    assert_all_clean(&inputs.0.path("out"));
    assert_has(&inputs.read("out/shrunk/summary.md"), "has not been confirmed with these stand-ins");
    inputs.check(0, "validate out/shrunk/scenario.yaml");
}

fn provider_flags() {
    let inputs = Inputs::new(&[]);
    let flags = "--provider reference --type Thing --config token=@config@ --env API_KEY=@env@ --env OTHER=@env-token@ \
                 --env REGION=north-1 --input password=@input@ --input 'value={fn::secret: @input-marked@}'";
    inputs.check(0, &format!("init {flags} --out out/init"));
    assert_has(&inputs.read("out/init/scenario.yaml"), "north-1");
    let fault = r#"--config 'faults=[{"fault": "leak-secret", "into": "error"}]'"#;
    inputs.check(1, &format!("conform {flags} {fault} --out out/conform"));
    let fault = r#"--config 'faults=[{"fault": "crash", "method": "Check"}]'"#;
    inputs.check(1, &format!("fuzz {flags} {fault} --cases 1 --out out/fuzz"));
    assert_has(&inputs.read("out/fuzz/scenario.yaml"), "put the secret here");
}

/// The error comes first, and the secrets that it quotes are marked only later.
fn log() -> String {
    let secret = |text: &str| pulumi_stress_proto::special::secret(text.into());
    let call = |method: &str, name: &str, mut request: Value, ending: Value| {
        request["urn"] = format!("urn:pulumi:dev::shop::{name}").into();
        let mut entry = json!({"method": format!("/pulumirpc.ResourceProvider/{method}"), "request": request});
        entry.as_object_mut().unwrap().extend(ending.as_object().unwrap().clone());
        format!("{entry}\n")
    };
    let (thing, object) = ("reference:index:Thing::a-@marked@", "kubernetes:core/v1:Secret::db");
    let data = json!({"stringData": {"a": "@string-data@"}, "data": {"b": BASE64_STANDARD.encode(canary("data"))}});
    let manifest = json!({"yaml": MANIFEST, "url": "pg://me:@url@"});
    let inputs = json!({"password": secret("@marked@"), "tags": {"@marked@": "@data@ @setting@"}, "value": manifest});
    let error = json!({"errors": ["rpc error: code = Unknown desc = no @marked@, @setting@, @data@ or @old@"]});
    let old = json!({"id": "id-@marked@", "olds": {"password": secret("@old@"), "copy": "@old@"}, "news": inputs});
    let lines = [
        call("Check", object, json!({"news": data}), error.clone()),
        call(
            "CheckConfig",
            "pulumi:providers:reference::default",
            json!({"news": {"apiToken": "@setting@"}}),
            json!({"response": {}}),
        ),
        call("Check", thing, json!({"news": inputs}), json!({"response": {"inputs": inputs}})),
        call("Diff", thing, old, error),
    ];
    planted(&lines.concat()).replace("-url-5e1f", "-url-5e1f@db/shop")
}

fn logs() {
    let inputs = Inputs::new(&[]);
    inputs.0.write("grpc.log", log());
    assert_has(&inputs.check(1, "diagnose grpc.log --out out/diagnose"), "no [secret], [secret], [secret] or [secret]");
    for flag in ["keep-config", "anonymize", "apply"] {
        inputs.check(0, &format!("import grpc.log --{flag} --out out/{flag}"));
    }
    let script = "head -1 grpc.log >> $PULUMI_DEBUG_GRPC; until grep -q call-ended out/watch/runs/*/events.jsonl; do sleep 0.1; done; \
                  cat grpc.log >> $PULUMI_DEBUG_GRPC";
    inputs.0.write("cli.sh", script);
    let line = planted("watch --stall 5m --out out/watch -- sh cli.sh --config @argument@");
    let Ran { stdout, stderr, .. } = inputs.0.cli(&Vec::from_iter(line.split(' '))).exits(1);
    assert_clean("the output of `watch`", &(stdout + &stderr));
    assert_all_clean(&inputs.0.path("out"));
}

/// A state from `--show-secrets`, which also has each secret unmarked somewhere.
fn saved_state() {
    use pulumi_stress_proto::special::{SECRET, SIGNATURE};
    let secret = |text: &str| json!({SIGNATURE: SECRET, "plaintext": json!(text).to_string()});
    let urn = |rest: &str| format!("urn:pulumi:dev::shop::{rest}");
    let (provider, thing) = (urn("pulumi:providers:reference::default"), urn("reference:index:Thing::a-@input@"));
    let faults = json!([{"fault": "error", "method": "Diff", "message": "no @input@, @output@ or @setting@"}]);
    let resources = json!([
        {"urn": provider, "custom": true, "id": "p", "inputs": {"token": secret("@setting@"), "faults": faults.to_string()}},
        {
            "urn": thing, "custom": true, "id": "id-@output@", "provider": format!("{provider}::p"),
            "inputs": {"password": secret("@input@")}, "outputs": {"key": secret("@output@"), "copy": "@output@"},
            "initErrors": ["cannot use @input@"],
        },
    ]);
    let pending = json!([{"type": "updating", "resource": {"urn": thing}}]);
    let state = json!({"version": 3, "deployment": {"resources": resources, "pending_operations": pending}});
    let scenario = "version: 1\nstate: state.json\nproviders: {reference: {builtin: reference}}";
    let inputs = Inputs::new(&[("state.json", &state.to_string()), ("s.yaml", scenario)]);
    assert_has(&inputs.check(1, "run s.yaml --out out/run"), "no [secret], [secret] or [secret]");
    inputs.check(0, "import state.json --keep-config --out out/import");
    inputs.check(0, "shrink s.yaml --out out/shrink");
}

fn running_processes() {
    let inputs =
        Inputs::new(&[("up.sh", "TOKEN=@env@ sh -c ': > began; sleep 600; exit' --token=@flag@ @argument@\nexit")]);
    let mut beside = Beside::start(&inputs.0, inputs.0.shell(), "sh up.sh");
    beside.wait_for("the child", || inputs.0.path("began").exists().then_some(()));
    let pid = beside.pid_of("up.sh");
    beside.await_rest();
    let Ran { stdout, stderr, .. } = beside.inspect(&format!("{pid} --for 300ms")).exits(1);
    assert_clean("the output of `inspect`", &(stdout + &stderr));
    assert_all_clean(&inputs.0.path("out"));
}

/// After a stall, `watch` also saves the log as scenarios.
fn stalled_watch() {
    let inputs = Inputs::new(&[("cli.sh", "cat grpc.log >> $PULUMI_DEBUG_GRPC; sh -c 'sleep 600; exit' @argument@")]);
    let request =
        json!({"urn": "urn:pulumi:dev::shop::reference:index:Thing::b-@marked@", "properties": {"value": "@old@"}});
    let stuck =
        json!({"method": "/pulumirpc.ResourceProvider/Create", "progress": "request_started", "request": request});
    inputs.0.write("grpc.log", log() + &planted(&format!("{stuck}\n")));
    let printed = inputs.check(1, "watch --stall 1s --kill --keep-config --out out/watch -- sh cli.sh");
    ["b-[secret]", "saved as a scenario"].iter().for_each(|text| assert_has(&printed, text));
}

#[test]
fn no_secret_is_in_anything_that_any_command_prints_or_writes() {
    let parts = [
        runs_and_reports,
        project,
        mistakes,
        bisect_and_sweep,
        unfinished_shrink,
        provider_flags,
        logs,
        saved_state,
        running_processes,
        stalled_watch,
    ];
    thread::scope(|scope| parts.into_iter().for_each(|part| _ = scope.spawn(part)));
}
