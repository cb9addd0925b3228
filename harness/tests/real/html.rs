//! The HTML report in headless Chromium.

use std::{fs, process::Command};

use serde_json::Value;

use crate::support::{Bench, assert_has};

const SCENARIO: &str = r#"
version: 1
name: <img src=x onerror="document.title='ran'"> and-a-long-name-without-any-space-to-break-at-0123456789-0123456789
providers: {reference: {builtin: reference, config: {faults: [{fault: spin, method: Create, resource: things-2}]}}}
resources:
  things:
    type: reference:index:Thing
    count: 4
    properties: {value: {"</code><script>document.title='ran'</script>": {fn::generate: {shape: crd, bytes: 9KiB}}}}
steps: [preview, up]
limits: {spin: 2s}
expect: [spin]
"#;

/// The report forbids scripts, so this page holds it in a frame of a phone's width, and measures it from outside.
const PROBE: &str = r#"<!doctype html><iframe src="report.html" style="width:360px;height:800px;border:0"></iframe><pre></pre>
<script>
onload = () => {
  const page = frames[0].document, style = getComputedStyle(page.body);
  const box = (selector) => page.querySelector(selector)?.getBoundingClientRect();
  const brightness = (colour) => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 3, 0);
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    named: page.querySelector("h2").textContent.includes("<img src=x"),
    foreign: page.querySelectorAll("script, img, link, iframe, [src], a:not([href^='#'])").length,
    elements: page.querySelectorAll("*").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    paper: brightness(style.backgroundColor),
    ink: brightness(style.color),
    stall: box(".stall"), mark: box(".mark"), cpu: box(".tall"),
  });
};
</script>"#;

/// Makes the report of `out`, and says how Chromium lays it out.
fn measure(bench: &Bench, is_dark: bool) -> Value {
    probe(bench, PROBE, is_dark)
}

/// Opens the report of `out` within `page`, and gives the JSON that that leaves in its `pre`.
pub fn probe(bench: &Bench, page: &str, is_dark: bool) -> Value {
    bench.write("report.html", bench.cli(&["report", "out", "--format", "html"]).exits(0).stdout);
    let browser =
        ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(|name| which::which(name).ok());
    let mut command = Command::new(browser.expect("Chromium is missing: install the package chromium"));
    command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    command.args(["--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"]);
    // Chromium does not start as root with its sandbox on.
    command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    command.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)));
    command.arg(format!("--user-data-dir={}", bench.path("profile").display()));
    let ran = bench.finish(command.arg(bench.write("probe.html", page)).output().unwrap()).exits(0);
    let json = ran.stdout.split_once("<pre>").and_then(|(_, rest)| rest.split_once("</pre>")).map(|(json, _)| json);
    serde_json::from_str(json.unwrap_or_default()).unwrap_or_else(|_| panic!("{}\n{}", ran.stdout, ran.stderr))
}

#[test]
fn a_spin_reads_on_a_phone_by_day_and_by_night_and_its_names_stay_text() {
    let bench = Bench::new();
    bench.run(SCENARIO).exits(0);
    for is_dark in [false, true] {
        let page = measure(&bench, is_dark);
        let number = |pointer: &str| page.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("{page}"));
        assert_eq!((&page["title"], &page["named"]), (&"pulumi-stress: pass".into(), &true.into()));
        assert_eq!([number("/foreign"), number("/overflow")], [0.0; 2], "{page}");
        assert!((number("/ink") - number("/paper")) * if is_dark { 1.0 } else { -1.0 } > 150.0, "{page}");
        // The shading ends with the unanswered call, and reaches over the CPU's plot.
        assert!((number("/stall/right") - number("/mark/right")).abs() < 2.0 && number("/stall/width") > 5.0, "{page}");
        assert!(
            number("/stall/top") < number("/mark/top") && number("/stall/bottom") > number("/cpu/bottom"),
            "{page}"
        );
    }
}

#[test]
fn a_hundred_thousand_calls_make_a_small_page() {
    let bench = Bench::new();
    let ran = bench.run(
        "{version: 1, providers: {a: {builtin: echo}}, resources: {one: {type: 'a:b:C'}},
          steps: [{load: {method: Check, concurrency: 32, calls: 100000}}], limits: {deadline: 15m}}",
    );
    assert!(ran.exits(0).first()["methods"]["Check"]["calls"].as_u64().unwrap() >= 100_000);
    let page = measure(&bench, false);
    assert!(page["elements"].as_u64().unwrap() < 1_000, "{page}");
    let html = fs::read_to_string(bench.path("report.html")).unwrap();
    assert!(html.len() < 100 << 10, "{} bytes", html.len());
    assert_has(&html, "Check: up to ");
}
