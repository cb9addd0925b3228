//! Encoding and scanning CRD-shaped property bags, beside `prost_types::Struct` and a plain copy.
//!
//! Criterion reports each time. After it come the ratios that the harness promises, and a miss fails the run.

use std::{
    hint::black_box,
    process::ExitCode,
    time::{Duration, Instant},
};

use criterion::{BenchmarkGroup, Criterion, Throughput, measurement::WallTime};
use prost::Message;
use prost_types::Struct;
use pulumi_stress::bench;
use pulumi_stress_benches::CERT_MANAGER_V1_8_0;
use pulumi_stress_proto::Bag;
use serde_json::Value;

/// How many times faster than `prost_types::Struct` each must be.
const ENCODE_TARGET: f64 = 15.0;
const SCAN_TARGET: f64 = 10.0;

/// Benchmarks `work` on all of `inputs`, and gives its fastest pass, which other load on the machine distorts least.
/// Freeing the results is not timed.
fn measure<I, O>(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    inputs: &[I],
    work: fn(&I) -> O,
) -> Option<Duration> {
    let mut fastest: Option<Duration> = None;
    let mut pass = |_| {
        let began = Instant::now();
        let results = black_box(black_box(inputs).iter().map(work).collect::<Vec<_>>());
        let took = began.elapsed();
        drop(results);
        fastest = Some(fastest.map_or(took, |fastest| fastest.min(took)));
        took
    };
    group.bench_function(name, |bencher| bencher.iter_custom(|passes| (0..passes).map(&mut pass).sum()));
    fastest
}

/// Measures one set of objects, and says whether it met the targets.
fn compare(criterion: &mut Criterion, set: &str, objects: &[Value]) -> bool {
    let bags: Vec<_> = objects.iter().map(Bag::from_value).collect();
    let structs: Vec<_> = bags.iter().map(|bag| Struct::decode(&bag.bytes()[..]).unwrap()).collect();
    let bytes: usize = bags.iter().map(|bag| bag.bytes().len()).sum();
    let depth = bags.iter().map(|bag| bag.scan().unwrap().depth).max().unwrap_or_default();

    let group = &mut criterion.benchmark_group(set);
    group.throughput(Throughput::Bytes(bytes as u64));
    let encode = measure(group, "encode/bag", objects, Bag::from_value);
    let prost_encode = measure(group, "encode/prost", &structs, Struct::encode_to_vec);
    let scan = measure(group, "scan/bag", &bags, Bag::scan);
    let prost_decode = measure(group, "decode/prost", &bags, |bag| Struct::decode(&bag.bytes()[..]));
    measure(group, "decode/bag", &bags, Bag::decode);
    let copy = measure(group, "copy", &bags, |bag| bag.bytes().to_vec());

    println!("{set}: {} bags, {bytes} bytes, depth {depth}; fastest passes:", bags.len());
    let mut met = true;
    for (what, ours, theirs, target) in
        [("encode", encode, prost_encode, ENCODE_TARGET), ("scan", scan, prost_decode, SCAN_TARGET)]
    {
        // A filter on the command line may have left either out.
        let Some((ours, theirs)) = ours.zip(theirs) else { continue };
        let ratio = theirs.div_duration_f64(ours);
        println!("  {what}: {ours:.1?} against {theirs:.1?}, {ratio:.1} times faster (target: {target})");
        met &= ratio >= target;
    }
    copy.inspect(|copy| println!("  copy: {copy:.1?}\n"));
    // An unoptimised build, as under `cargo test`, only shows that the benchmarks run.
    met || cfg!(debug_assertions)
}

fn main() -> ExitCode {
    let seconds = Duration::from_secs;
    let mut criterion =
        Criterion::default().warm_up_time(seconds(1)).measurement_time(seconds(3)).configure_from_args();
    let generated: Vec<_> = (0..6).map(|index| bench::generated_crd(index, 38, 40_000)).collect();
    let mut met = compare(&mut criterion, "generated", &generated);
    match bench::mirrored_manifest(CERT_MANAGER_V1_8_0) {
        Ok(objects) => met &= compare(&mut criterion, "cert-manager-v1.8.0", &objects),
        Err(cause) => println!("cert-manager-v1.8.0 was not measured: {cause}"),
    }
    criterion.final_summary();
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
