//! Reading a manifest, the engine's cost for each resource, and a round trip.
//!
//! The last two run whole scenarios on `echo`, and count the harness's own CPU time, which a busy machine changes less
//! than the clock.

use std::{env, fs, hint::black_box, process::ExitCode, time::Duration};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group};
use pulumi_stress::{Role, Run, bench, cli};
use pulumi_stress_benches::CERT_MANAGER_V1_8_0;
use serde_json::{Value, json};

const RESOURCES: u64 = 2_000;
const CALLS: u64 = 5_000;

fn manifests(criterion: &mut Criterion) {
    let generated: Vec<_> = (0..6).map(|index| bench::generated_crd(index, 38, 40_000)).collect();
    let mut texts = vec![("generated", bench::manifest_text(&generated))];
    texts.extend(bench::mirrored_text(CERT_MANAGER_V1_8_0).map(|text| ("cert-manager-v1.8.0", text)));
    let mut group = criterion.benchmark_group("manifest");
    for (name, text) in texts {
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| bench::manifest_objects(black_box(&text)).unwrap()));
    }
}

/// Each case is a name, the properties and count of the resources, and the steps.
fn scenarios(criterion: &mut Criterion, group: &str, elements: u64, cases: [(&str, Value, u64, Value); 2]) {
    let mut group = criterion.benchmark_group(group);
    group.sample_size(10).sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(elements));
    for (name, properties, count, steps) in cases {
        let folder = tempfile::tempdir().unwrap();
        let (file, providers) = (folder.path().join("scenario.json"), json!({ "echo": { "builtin": "echo" } }));
        let resources = json!({ "items": { "type": "echo:index:Item", "count": count, "properties": properties } });
        let scenario = json!({ "version": 1, "providers": providers, "resources": resources, "steps": steps });
        fs::write(&file, scenario.to_string()).unwrap();
        let own_cpu = |_| {
            let results = Run::new(&file).executable(env::current_exe().unwrap()).execute().unwrap();
            assert!(results.passed(), "{results}");
            let own = results.runs[0].processes.iter().find(|process| process.role == Role::Harness);
            Duration::from_secs_f64(own.and_then(|own| own.cpu_seconds).unwrap())
        };
        group.bench_function(name, |bencher| bencher.iter_custom(|runs| (0..runs).map(own_cpu).sum()));
    }
}

fn resources(criterion: &mut Criterion) {
    let case = |name, steps| (name, json!({ "value": "item-${index}" }), RESOURCES, steps);
    let cases = [case("up", json!(["up"])), case("life", json!(["preview", "up", "up", "destroy"]))];
    scenarios(criterion, "engine", RESOURCES, cases);
}

fn round_trips(criterion: &mut Criterion) {
    let case = |name, value| (name, json!({ "value": value }), 1, json!([{ "load": { "calls": CALLS } }]));
    let crd = json!({ "fn::generate": { "shape": "crd", "depth": 38, "bytes": 72_000 } });
    scenarios(criterion, "round-trip", CALLS, [case("small", json!("a")), case("crd", crd)]);
}

criterion_group!(benches, manifests, resources, round_trips);

fn main() -> ExitCode {
    // `cargo bench` builds no other executable, so this one is `echo` too.
    if env::args().nth(1).is_some_and(|command| command == "provider") {
        return cli::main();
    }
    benches();
    Criterion::default().configure_from_args().final_summary();
    ExitCode::SUCCESS
}
