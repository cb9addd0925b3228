//! The public API.

use pulumi_stress::{Error, Kind, Run};

use crate::support::{BINARY, Bench, assert_has};

#[test]
fn a_test_gets_the_findings_of_a_scenario() {
    let bench = Bench::new();
    let scenario = bench.write(
        "scenario.yaml",
        "
version: 1
variables: {depth: 5}
providers: {any: {builtin: echo}}
resources: {a: {type: 'any:index:Thing', properties: {value: {inner: {}}}}}
limits: {depth: '${depth}'}",
    );
    let run = || Run::new(&scenario).executable(BINARY);
    assert!(run().execute().unwrap().passed());
    let results = run().set("depth", "2").seed(9).out(bench.path("out")).execute().unwrap();
    assert_eq!((results.passed(), results.runs[0].seed, results.runs[0].findings[0].kind), (false, 9, Kind::Depth));
    assert_has(&results.to_string(), "property: value.inner");
    assert!(bench.path("out/result.json").exists());
    assert!(matches!(run().set("width", "2").execute(), Err(Error::BadInput(_))));
}
