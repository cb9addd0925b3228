//! `validate`, `list` and `schema`.

use std::fs;

use serde_json::Value;

use crate::support::{Bench, assert_has, repository};

const SOUND: &str = "version: 1\nresources: {a: {type: a:b:C}}\n";

/// What `validate` says of a scenario that it refuses.
#[track_caller]
fn refusal(scenario: impl AsRef<[u8]>) -> String {
    let bench = Bench::new();
    bench.write("s.yaml", scenario);
    bench.cli(&["validate", "s.yaml"]).exits(2).stderr
}

#[test]
fn a_mistake_is_underlined_but_no_secret_beside_it_or_in_it_is_quoted() {
    let bench = Bench::new();
    let scenario = "version: 1
providers: {p: {config: {token: {fn::secret: first-hidden}}, buildin: echo}}
resources:
  a:
    type: p:index:T
    properties:
      key:
        fn::secret: second-hidden-${nam}
";
    bench.write("s.yaml", scenario);
    let errors = bench.cli(&["validate", "s.yaml"]).exits(2).stderr;
    assert_has(&errors, &format!("{{fn::secret: [secret]}}}}, buildin: echo}}}}\n  | {}^^^^^^^\n", " ".repeat(57)));
    assert_has(&errors, "`nam`");
    bench.write("s.yaml", "version: 1\nconfig: {token: {fn::secret: \"third-hidden}}\n");
    let errors = errors + &bench.cli(&["validate", "s.yaml"]).exits(2).stderr;
    assert!(!errors.contains("hidden"), "{errors}");
}

#[test]
fn reports_every_mistake_at_once_each_at_its_place() {
    let stderr = refusal(
        r#"version: 1
variables: {maps: 3}
resources:
  one:
    typ: a:b:C
  two:
    type: a:b:C
    count: ${map}
  three:
    type: a:b:C
    properties: {x: "é ${thre.id}"}
    options: {dependsOn: [one], parent: "${four}"}
  four: {type: a:b:C, options: {dependsOn: "${three}"}}
limits: {stall: 5}
expect: [spinn]
"#,
    );
    let headings: Vec<_> = stderr.lines().filter_map(|line| line.strip_prefix("error: s.yaml:")).collect();
    let expected = [
        "5:5: unknown key `typ`",
        "8:12: unknown variable or resource `map`",
        "9:3: `three` depends on itself: three -> four -> three",
        "11:24: unknown variable or resource `thre`",
        "12:27: expected a resource, but found text",
        "14:17: expected a duration with its unit, such as 5s or 5ms, but found `5`",
        "15:10: unknown kind `spinn`",
    ];
    assert_eq!(headings, expected);
    assert_has(&stderr, "5 |     typ: a:b:C\n  |     ^^^\n");
    ["type", "maps", "three", "spin"].iter().for_each(|meant| assert_has(&stderr, &format!("did you mean `{meant}`?")));
}

#[test]
fn says_what_a_file_is_when_it_is_no_scenario() {
    assert_has(&refusal("# nothing\n"), "s.yaml:1:1: the file is empty");
    assert_has(&refusal("apiVersion: v1\nkind: Pod\n"), "this is a Kubernetes manifest");
    assert_has(&refusal("version: 2\nnovelty: 1\n"), "s.yaml:1:10: this scenario has version 2");
    assert_has(&refusal("version: 1\nresources:\n\ta: 1\n"), "indent with spaces");
    assert_has(&refusal("version:\u{a0}1\nname: a\n"), "line 1 has a no-break space");
    assert_has(
        &refusal("version: 1\nconfig:\n\u{a0}\u{a0}a: 1\n"),
        "s.yaml:3:1: this is indented with no-break spaces",
    );
    assert_has(&refusal("```yaml\nversion: 1\n```\n"), "remove the Markdown fence");
    assert_has(&refusal("// note\n{\"version\": 1}\n"), "a comment starts with `#`");
    assert_has(&refusal("version: 1\nexpect: [${kind}]\n"), "put quotes around");
    assert_has(&refusal(b"version: 1\nname: caf\xe9\n"), "line 2 is not UTF-8");
    assert_has(&Bench::new().cli(&["validate", "absent.yaml"]).exits(2).stderr, "cannot read absent.yaml");
}

#[test]
fn a_scenarios_text_cannot_drive_the_terminal() {
    let bench = Bench::new();
    bench.write("a.yaml", format!("{SOUND}name: \"\\e]0;title\\a\"\n"));
    bench.write("b.yaml", format!("{SOUND}\"\\e[2J\": 1\n"));
    let ran = bench.cli(&["list", "."]).exits(2);
    assert_has(&ran.stdout, "a.yaml");
    assert!(!(ran.stdout + &ran.stderr).contains(['\x1b', '\x07']));
}

#[test]
fn refuses_what_passes_a_limit() {
    let doubling = |value: fn(usize) -> String| {
        let lines: String = (1..60).map(|n| format!("  v{n}: {}\n", value(n))).collect();
        format!("{SOUND}variables:\n  v0: &v0 '\"'\n{lines}")
    };
    assert_has(&refusal(doubling(|n| format!("&v{n} [*v{0}, *v{0}]", n - 1))), "aliases expand past the limit");
    assert_has(&refusal(format!("{SOUND}x-deep: {}", "[".repeat(100_000))), "deeper than the limit of 2,500 levels");
    let axes: String = (0..70).map(|n| format!("  a{n}: [1, 2]\n")).collect();
    assert_has(&refusal(format!("{SOUND}matrix:\n{axes}")), "limit of 10,000 cells");
    assert_has(&refusal("version: 1\nresources: {a: {type: a:b:C, count: 1e12}}"), "limit of 1,000,000 resources");
    let generated = |arguments| refusal(format!("{SOUND}variables: {{x: {{fn::generate: {arguments}}}}}"));
    assert_has(&generated("{shape: string, bytes: 100GiB}"), "past the limit of 1 GiB");
    assert_has(&generated("{shape: nested, depth: 4001}"), "limit of 4,000");
    assert_has(&refusal(doubling(|n| format!("${{v{0}}}${{v{0}}}", n - 1))), "past the limit of 1 GiB");
    assert_has(&refusal(doubling(|n| format!("{{fn::toJSON: '${{v{}}}'}}", n - 1))), "past the limit of 1 GiB");

    let bench = Bench::new();
    fs::File::create(bench.path("huge.yaml")).unwrap().set_len(1 << 30).unwrap();
    assert_has(&bench.cli(&["validate", "huge.yaml"]).exits(2).stderr, "larger than the limit of 64 MiB");
}

#[test]
fn finds_the_scenarios_in_a_folder_and_nothing_else() {
    let bench = Bench::new();
    for scenario in ["b.yml", "a/café au lait.yaml", "node_modules/x/s.yaml", "out/scenario.yaml", ".git/s.yaml"] {
        bench.write(&format!("all/{scenario}"), SOUND);
    }
    bench.write("all/c.json", r#"{"version": 1, "resources": {"a": {"type": "a:b:C"}}}"#);
    bench.write("all/out/result.json", "{}");
    bench.write("all/Pulumi.yaml", "name: x\nruntime: yaml\nresources: {}\n");
    bench.write("all/crds.yaml", "kind: List\napiVersion: v1\n");
    bench.write("all/values.yaml", "resources: {limits: {cpu: 1}}\n");
    bench.write("all/package.json", r#"{"name": "x", "version": "1.0.0", "description": ""}"#);
    bench.write("all/chart/Chart.yaml", "name: x\n");
    bench.write("all/chart/templates/a.yaml", "{{- if .Values.a }}\na: [\n");
    let stdout = bench.cli(&["validate", "all", "all/b.yml"]).exits(0).stdout;
    assert_eq!(stdout, "all/a/café au lait.yaml: valid, 1 run\nall/b.yml: valid, 1 run\nall/c.json: valid, 1 run\n");

    bench.write("all/syntax.yaml", "version: 1\nresources: [\n");
    bench.write("all/typo.yaml", "version: 1\nresorces: {}\n");
    bench.write("all/unversioned.yaml", "resources: {a: {type: a:b:C}}\n");
    let stderr = bench.cli(&["validate", "all"]).exits(2).stderr;
    ["syntax.yaml:", "typo.yaml:2:1", "unversioned.yaml:1:1"].iter().for_each(|place| assert_has(&stderr, place));
    assert_has(&bench.cli(&["validate", "all/chart/templates", "all/out/result.json"]).exits(2).stderr, "a.yaml:");
    fs::create_dir(bench.path("empty")).unwrap();
    assert_has(&bench.cli(&["list", "empty"]).exits(2).stderr, "there is no scenario file in empty");
}

#[test]
fn lists_each_run_without_showing_secrets() {
    let bench = Bench::new();
    bench.write(
        "s.yaml",
        "version: 1\ndescription: Many things\nvariables: {token: {fn::secret: a}}\nmatrix: {n: [1, 100000]}\n\
         resources: {a: {type: a:b:C, count: '${n}'}}\nsteps: [up]\nexpect: [{kind: spin, when: {n: 1}}]\n",
    );
    let lines =
        "s (s.yaml)\n  Many things\n  - n=1; 1 resource; up; expects spin\n  - n=100000; 100,000 resources; up\n";
    assert_eq!(bench.cli(&["list", "s.yaml"]).exits(0).stdout, lines);
    let pinned = bench.cli(&["list", "s.yaml", "--set", "n=2", "--set", "token=hush"]).exits(0).stdout;
    assert!(pinned.ends_with("things\n  - n=2 token=[secret]; 2 resources; up\n"), "{pinned}");
    assert_has(&bench.cli(&["list", "s.yaml", "--set", "m=2"]).exits(2).stderr, "no scenario declares");
}

#[test]
fn the_schema_describes_every_key() {
    let schema: Value = serde_json::from_str(&Bench::new().cli(&["schema"]).exits(0).stdout).unwrap();
    let limits = &schema["properties"]["limits"]["anyOf"][0];
    assert_eq!(limits["additionalProperties"], false);
    assert_has(&limits["properties"]["stall"]["description"], "idle without progress");
    assert_has(&schema["properties"]["expect"].to_string(), "promise-leak");
}

#[test]
fn the_manuals_and_the_repositorys_scenarios_are_valid() {
    let bench = Bench::new();
    bench.write("crds.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}");
    let manual = fs::read_to_string(repository().join("docs/scenarios.md")).unwrap();
    let examples = manual.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let count = examples.enumerate().map(|(number, example)| bench.write(&format!("{number}.yaml"), example)).count();
    assert_eq!(bench.cli(&["validate", "."]).exits(0).stdout.lines().count(), count);
    bench.cli(&["validate", repository().join("scenarios").to_str().unwrap()]).exits(0);
}
