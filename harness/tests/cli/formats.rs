//! What users have stored keeps opening, and what a later release stores is refused.

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::support::{Bench, assert_has, repository};

fn versions() -> Vec<PathBuf> {
    let all = fs::read_dir(repository().join("harness/tests/formats")).unwrap();
    let versions: Vec<_> = all.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!versions.is_empty());
    versions
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Fails unless `now` has all that `stored` has. It may have more keys.
#[track_caller]
fn assert_whole(stored: &Value, now: &Value, path: &str) {
    match (stored, now) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().for_each(|(key, value)| assert_whole(value, &now[key], &format!("{path}.{key}")));
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).for_each(|(item, other)| assert_whole(item, other, &format!("{path}[]")));
        }
        _ => assert_eq!(stored, now, "at {path}"),
    }
}

#[test]
fn stored_scenarios_are_valid_and_do_the_same_work_as_their_baseline() {
    for version in versions() {
        let [scenarios, baseline] = ["scenarios", "baseline"].map(|name| version.join(name).display().to_string());
        let bench = Bench::new();
        bench.cli(&["validate", &scenarios]).exits(0);
        let ran = bench.cli(&["run", &format!("{scenarios}/everything.yaml"), "--out", "out"]).exits(0);
        let before = read(version.join("baseline/result.json"))["runs"][0].take();
        assert_eq!(ran.first()["resources"], before["resources"]);
        for (step, earlier) in ran.first()["steps"].as_array().unwrap().iter().zip(before["steps"].as_array().unwrap())
        {
            assert_eq!((&step["name"], &step["changes"]), (&earlier["name"], &earlier["changes"]));
        }
        let run = version.join("run").display().to_string();
        let mut compared = bench.cli(&["compare", &baseline, &run, "--out", "out"]).exits(0).result();
        let stored = read(version.join("run/result.json"))["comparisons"].take();
        // A later release may compare more metrics. Each that was stored must still be there, with the same values.
        let names = |comparisons: &Value| {
            Vec::from_iter(comparisons[0]["metrics"].as_array().unwrap().iter().map(|it| it["metric"].clone()))
        };
        let stored_names = names(&stored);
        compared["comparisons"][0]["metrics"].as_array_mut().unwrap().retain(|it| stored_names.contains(&it["metric"]));
        assert!(!stored_names.is_empty());
        assert_eq!(names(&compared["comparisons"]), stored_names);
        assert_whole(&stored, &compared["comparisons"], "comparisons");
    }
}

#[test]
fn stored_results_open_whole_and_make_every_report() {
    for version in versions() {
        for folder in ["run", "baseline", "faults", "sweep"].map(|name| version.join(name)) {
            let stored = read(folder.join("result.json"));
            let opened: pulumi_stress::Results = serde_json::from_value(stored.clone()).unwrap();
            assert_whole(&stored, &serde_json::to_value(opened).unwrap(), "result");
            for format in ["html", "markdown", "junit"] {
                let report = Bench::new().cli(&["report", folder.to_str().unwrap(), "--format", format]).exits(0);
                assert_has(&report.stdout, stored["runs"][0]["scenario"].as_str().unwrap());
            }
        }
    }
}

#[test]
fn stored_events_give_the_result_that_was_stored_with_them() {
    for folder in versions().iter().flat_map(|version| [version.join("run"), version.join("faults")]) {
        for mut stored in read(folder.join("result.json"))["runs"].as_array().unwrap().iter().cloned() {
            let bench = Bench::new();
            let events = folder.join(stored["folder"].take().as_str().unwrap()).join("events.jsonl");
            bench.write("killed/run/events.jsonl", fs::read(events).unwrap());
            // A run that never finished is judged anew from its events.
            let mut blank = stored.clone();
            blank["findings"] = Value::Array(Vec::new());
            blank["methods"] = Value::Object(Default::default());
            blank["processes"] = Value::Array(Vec::new());
            (blank["unfinished"], blank["folder"]) = (true.into(), "run".into());
            bench.write("killed/result.json", serde_json::json!({"format": 1, "runs": [blank]}).to_string());
            let mut judged = bench.cli(&["compare", "killed", "killed", "--out", "out"]).exits(0).first();
            judged["folder"].take();
            assert_whole(&stored, &judged, "run");
        }
    }
}

#[test]
fn a_newer_format_is_refused() {
    let bench = Bench::new();
    bench.write("next.yaml", "version: 2\nwishes: {}\n");
    assert_has(&bench.cli(&["validate", "next.yaml"]).exits(2).stderr, "upgrade");

    bench.write("next/result.json", r#"{"format": 2, "runs": "of another shape"}"#);
    bench.write("now.yaml", "{version: 1, resources: {none: {type: 'a:b:C', count: 0}}}");
    for command in [&["report", "next"][..], &["compare", "next", "next"], &["run", "now.yaml", "--baseline", "next"]] {
        assert_has(&bench.cli(command).exits(2).stderr, "has format 2, but this pulumi-stress reads up to 1");
    }

    let ran = bench.cli(&["run", "now.yaml", "--out", "out"]).exits(0);
    fs::write(ran.folder().join("events.jsonl"), "{\"event\": \"begun\", \"format\": 2}\n").unwrap();
    assert_has(&bench.cli(&["report", "out", "--format", "html"]).stdout, "has format 2, but");
}
