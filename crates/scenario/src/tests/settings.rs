use std::time::Duration;

use serde_json::json;

use model::spec::ProviderSource;

use super::{quantity::parse_duration, *};

const ONE: &str = "resources: {a: {type: a:b:C}}";

#[test]
fn variables_fill_in_any_setting_and_versions_keep_their_zeros() {
    let body = r#"
variables: {python: 3.10, sdk: "pulumi==${python}.1", n: 2, wait: 3s, kinds: [spin], none: ~, token: {fn::secret: hush}}
providers:
  a: {version: 4.20, command: node "my provider.js", config: {out: "${tmp}/x"}, env: {N: "${n}", T: "${token}"}}
  b: {builtin: echo, invokes: {"b:c:d": {n: "${n}"}}}
  c:
program: {runtime: python, python: "${python}", packages: ["${sdk}"], main: "${none}"}
parallel: ${n}
limits: {stall: "${wait}", message_bytes: "${n}MiB"}
expect: ${kinds}
answers: [{method: Create, delay: "${n}ms"}]
"#;
    let plan = scenario(body).plan(&bindings(1, &["n=4", "token=other"])).unwrap();
    let Stack { providers, program: Some(program), .. } = &*plan.steps[0].stack else { panic!() };
    assert_eq!((program.python.as_deref(), &program.main), (Some("3.10"), &None));
    assert_eq!(program.packages, ["pulumi==3.10.1"]);
    assert_eq!(providers["a"].version.as_deref(), Some("4.20"));
    assert_eq!(providers["a"].source, ProviderSource::Command(vec!["node".into(), "my provider.js".into()]));
    assert_eq!(providers["a"].config["out"], "/scratch/x");
    assert_eq!(json!(providers["a"].environment.set), json!({"N": "4", "T": "other"}));
    assert_eq!(providers["a"].environment.secrets, ["other"]);
    assert_eq!(providers["b"].source, ProviderSource::Echo(json!({"invokes": {"b:c:d": {"n": 4}}, "components": {}})));
    assert_eq!(providers["c"].source, ProviderSource::Lookup);
    assert_eq!((plan.parallel, plan.limits.message_bytes), (4, 4 << 20));
    assert_eq!([plan.limits.stall, plan.limits.spin], [Duration::from_secs(3); 2]);
    assert_eq!((plan.expect[0].to_string(), plan.answers[0].delay), ("spin".to_owned(), Duration::from_millis(4)));
    assert_eq!(json!(plan.variables), json!({"python": "3.10", "n": 4, "wait": "3s", "token": "[secret]"}));
}

#[test]
fn what_a_step_sets_holds_for_later_steps() {
    let plan = plan(
        "variables: {n: 1, twice: '${n}${n}'}\nresources: {a: {type: a:b:C, count: '${twice}'}}\n\
         steps: [up, {preview: {set: {n: 2}}}, up, {destroy: }]",
    );
    let counts: Vec<_> = plan.steps.iter().map(|step| step.stack.declarations[0].count).collect();
    assert_eq!(counts, [11, 22, 22, 22]);
    assert!(Arc::ptr_eq(&plan.steps[1].stack, &plan.steps[3].stack));
}

#[test]
fn values_from_the_command_line_are_typed_only_where_nothing_is_lost() {
    let texts =
        ["12", "1.5", "true", "3.10", "007", "1e3", "", "null", "a: b", "x #y", "[a, 3.10]", "'1'", "${a}", "[", "-"];
    let values =
        json!([12, 1.5, true, "3.10", "007", "1e3", "", "null", "a: b", "x #y", ["a", "3.10"], "1", "${a}", "[", "-"]);
    assert_eq!(json!(texts.map(parse_value)), values);
    assert_eq!(parse_assignment("sdk=pulumi==3"), Ok(("sdk".to_owned(), "pulumi==3".into())));
    assert!(parse_assignment("sdk").is_err() && parse_assignment("=1").is_err());
}

#[test]
fn sizes_and_durations_take_their_usual_spellings() {
    let sizes =
        ["4096", "4KiB", "4 kib", "4Ki", "4kB", "1.5MB", "4096 B", "2 bytes"].map(|text| parse_bytes(text).unwrap());
    assert_eq!(sizes, [4096, 4096, 4096, 4096, 4000, 1_500_000, 4096, 2]);
    let times =
        ["0", "250ms", "1.5s", "1m30s", "2 minutes", "1M", "1h"].map(|text| parse_duration(text).unwrap().as_millis());
    assert_eq!(times, [0, 250, 1_500, 90_000, 120_000, 60_000, 3_600_000]);
    assert!(["", "-1KiB", "1,5MB", "1.5", "nanKiB"].iter().all(|text| parse_bytes(text).is_err()));
    assert!(["", "30", "-1s", "soon", "1000years"].iter().all(|text| parse_duration(text).is_err()));
}

#[test]
fn a_rewritten_scenario_means_the_same() {
    let body =
        "variables: {v: 3.10}\nresources: {a: {type: a:b:C, properties: {ratio: 0.50, text: '$${x} ${v}', on: 'no'}}}";
    let text = yaml::to_string(&scenario(body).document());
    let again = Scenario::parse("again.yaml", &text, Path::new(".")).unwrap().plan(&bindings(1, &[])).unwrap();
    assert_eq!(
        inputs(&resources(&again.steps[0].stack, false)[0]),
        json!({"ratio": 0.5, "text": "${x} 3.10", "on": "no"})
    );
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let cases = [
        ("parallel: ${a.id}", "must be known before the run starts"),
        ("parallel: ${index}", "`index` is only known"),
        ("parallel: {fn::secret: 1}", "a secret cannot be used here"),
        ("variables: {x: '${y}', y: '${x}'}", "x -> y -> x"),
        ("variables: {x: {fn::readFile: absent}}", "cannot read absent"),
        ("variables: {x: {fn::select: [2, [a]]}}", "beyond the list's 1 item"),
        ("variables: {tmp: 1}", "`tmp` is built in"),
        ("providers: {a: {builtin: echo, attach: 1}}", "`attach` cannot be used together with `builtin`"),
        ("providers: {a: {attach: 70000}}", "expected 65535 at most"),
        ("providers: {a: {invokes: {}}}", "only `builtin: echo` takes `invokes`"),
        ("program: {dir: absent, runtime: go}", "there is no folder"),
        ("program: {dir: .}", "needs `runtime`"),
        ("steps: []", "there are no steps"),
        ("steps: [{up: , set: {}}]", "indent a step's options"),
        ("limits: {stall: 0}", "longer than zero"),
        ("answers: [{method: create, delay: 1s}]", "did you mean `Create`?"),
        ("answers: [{urn: a}]", "this rule has no effect"),
        ("expect: [{kind: spin, when: {x: 1}}]", "unknown variable `x`"),
    ];
    cases.iter().for_each(|(line, part)| assert_refused(&format!("{ONE}\n{line}"), part));
    assert_refused("", "there is nothing to run");
    assert_refused(
        "resources: {a: {type: a:b:C}, b: {type: a:b:C, options: {provider: '${a}'}}}",
        "pulumi:providers:PACKAGE",
    );
}

/// The manual is the reference, so every key must be in it.
#[test]
fn the_manual_names_every_key_and_function() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/scenarios.md")).unwrap();
    let keys = [
        file::Provider::KEYS,
        file::Resource::KEYS,
        file::Manifest::KEYS,
        crate::options::OptionKeys::KEYS,
        file::Limits::KEYS,
    ];
    for key in keys.concat().iter().chain(&function::Function::NAMES) {
        assert!(manual.contains(&format!("`{key}`")), "{key}");
    }
}
