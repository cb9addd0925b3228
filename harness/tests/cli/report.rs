//! `report`, in each format.

use serde_json::{Value, json};

use crate::{
    compare::{finding, invented, save},
    support::{Bench, assert_has},
};

fn report(bench: &Bench, folder: &str, format: &str) -> String {
    bench.cli(&["report", folder, "--format", format]).exits(0).stdout
}

fn failed(scenario: &str, message: &str) -> Value {
    let mut run = invented(scenario, 1.0);
    (run["findings"], run["verdict"]) = (json!([finding("crash", message)]), "fail".into());
    run
}

#[test]
fn junit_has_a_case_for_each_run_and_tells_failures_from_runs_that_could_not_tell() {
    let bench = Bench::new();
    let mut unsure = invented("unsure", 1.0);
    (unsure["verdict"], unsure["reason"]) = ("inconclusive".into(), "no such plugin".into());
    save(&bench, "all/a", &[invented("good", 1.0), failed("bad", "mine died\nits last words")]);
    save(&bench, "all/b", &[unsure]);
    let xml = report(&bench, "all", "junit");
    assert_eq!(xml.matches("<testcase ").count(), 3);
    assert_has(&xml, r#"<failure message="mine died" type="crash">"#);
    assert_has(&xml, "its last words");
    assert_has(&xml, r#"<error message="no such plugin" type="inconclusive">"#);
}

#[test]
fn markdown_puts_failures_first_and_explains_them() {
    let bench = Bench::new();
    save(&bench, "out", &[invented("good", 1.2), failed("bad", "mine died")]);
    let expected = "\
## ❌ pulumi-stress: fail

2 runs: 1 passed, 1 failed.

- bad on x86_64-unknown-linux-gnu: crash: mine died

**Next steps**

- To find the smallest scenario that still shows this, use \\`pulumi-stress shrink\\`.

| scenario | target | result | time | CPU | peak memory | largest message |
|---|---|---|--:|--:|--:|--:|
| bad | x86_64-unknown-linux-gnu | ❌ fail: crash | - | 1 s | 153 MiB | 9.8 KiB |
| good | x86_64-unknown-linux-gnu | ✅ pass | - | 1.2 s | 153 MiB | 9.8 KiB |

### bad on x86_64-unknown-linux-gnu

Seed 1:

```text
crash: mine died
```
";
    assert_eq!(report(&bench, "out", "markdown"), expected);
}

#[test]
fn names_and_output_stay_text() {
    let bench = Bench::new();
    let text = "<script>x</script> | [a](http://b) @c ]]> \u{1b}[31m\u{7}\u{ffff}";
    let mut run = failed(text, &format!("{text}\n```\n# heading"));
    (run["variables"], run["target"], run["processes"][0]["name"]) = (json!({text: text}), text.into(), text.into());
    run["methods"][text] = run["methods"]["Create"].clone();
    save(&bench, "out", &[run]);
    let [html, xml, markdown] = ["html", "junit", "markdown"].map(|format| report(&bench, "out", format));
    assert!(!html.contains("<script") && !xml.contains("<script") && !xml.contains('\u{ffff}'));
    assert!([&html, &xml, &markdown].iter().all(|report| !report.contains(['\u{1b}', '\u{7}'])));
    let (outside, inside) = markdown.split_once("````text\n").unwrap();
    assert_has(outside, r"&lt;script&gt;x&lt;/script&gt; \| \[a\](http\://b) @&#8203;c");
    assert!(!outside.contains("<script") && inside.ends_with("# heading\n````\n"), "{markdown}");
}

#[test]
fn several_nights_make_a_trend_in_the_order_of_their_dates() {
    let bench = Bench::new();
    for (folder, day, cpu) in [("a", 3, 3.0), ("b", 1, 1.0), ("c", 2, 2.0)] {
        let mut run = invented("things", cpu);
        run["started"] = format!("2026-03-0{day}T02:17:00Z").into();
        save(&bench, &format!("nights/{folder}"), &[run]);
    }
    let markdown = report(&bench, "nights", "markdown");
    let rows: Vec<_> = markdown.lines().filter(|line| line.starts_with("| 2026")).map(|line| &line[..37]).collect();
    assert_eq!(rows, [1, 2, 3].map(|day| format!("| 2026-03-0{day} 02:17 | pass | - | {day} s |")));
    assert_has(&report(&bench, "nights", "html"), r#"d="M0 67L500 33L1000 0h0""#);
}

#[test]
fn targets_stand_side_by_side_with_their_comparison() {
    let bench = Bench::new();
    let runs = |depth: u32| {
        ["x86_64", "aarch64"].map(|arch| {
            let mut run = invented("things", 1.0);
            (run["variables"], run["target"]) = (json!({"arch": arch}), format!("{arch}-unknown-linux-gnu").into());
            (run["emulated"], run["methods"]["Create"]["max_depth"]) = ((arch == "aarch64").into(), depth.into());
            run
        })
    };
    save(&bench, "base", &runs(5));
    save(&bench, "new", &runs(6));
    bench.cli(&["compare", "base", "new", "--out", "out"]).exits(1);
    let html = report(&bench, "out", "html");
    assert_eq!(html.matches(r#"<th scope="row">"#).count(), 1);
    assert_has(&html, r#"x86_64-unknown-linux-gnu</th><th scope="col">aarch64-unknown-linux-gnu, emulated</th>"#);
    assert_has(&html, "<td>Create request depth</td><td>regression</td>");
}

#[test]
fn a_stall_is_drawn_from_the_events_and_a_report_does_without_them() {
    let bench = Bench::new();
    let ran = bench.run(
        "
version: 1
providers: {reference: {builtin: reference, config: {faults: [{fault: block, resource: stuck}]}}}
resources: {stuck: {type: 'reference:index:Thing', properties: {value: {blob: {fn::generate: {shape: string, bytes: 9KiB}}}}}}
steps: [up]
limits: {stall: 1s, exit: 200ms}
",
    );
    let html = report(&bench, "out", "html");
    for part in ["blocked: no progress for", "stuck got no response", "<code>value.blob</code>", "Check latency"] {
        assert_has(&html, part);
    }
    std::fs::remove_dir_all(ran.folder()).unwrap();
    let html = report(&bench, "out", "html");
    assert_has(&html, "No timeline: its events were not kept");
    assert_has(&html, "<strong>blocked:</strong>");
}

#[test]
fn a_load_and_what_a_bisection_found_are_shown() {
    let bench = Bench::new();
    let mut result = bench
        .run(
            "{version: 1, providers: {a: {builtin: echo}}, resources: {one: {type: 'a:b:C'}},
              steps: [{load: {method: Check, concurrency: 2, calls: 200}}]}",
        )
        .exits(0)
        .result();
    result["first_bad"] = "4.2.0".into();
    bench.write("out/result.json", result.to_string());
    for format in ["html", "markdown"] {
        let text = report(&bench, "out", format);
        assert_has(&text, "harness busy");
        assert_has(&text, "the first bad value is 4.2.0");
    }
}

#[test]
fn evidence_comes_only_from_the_runs_own_folder() {
    let bench = Bench::new();
    let mut run = failed("bad", "mine died");
    let outside = bench.write("private.txt", "not for the page");
    bench.write("out/runs/1/stacks.txt", "main.work()");
    std::os::unix::fs::symlink(&outside, bench.path("out/runs/1/link.txt")).unwrap();
    run["findings"][0]["evidence"] = json!(["stacks.txt", "../../../private.txt", outside, "link.txt"]);
    run["folder"] = "runs/1".into();
    save(&bench, "out", &[run]);
    let html = report(&bench, "out", "html");
    assert!(html.contains("main.work()") && !html.contains("not for the page"));
}
