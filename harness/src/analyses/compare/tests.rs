//! The statistics on invented runs, where the truth is known.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::*;

const POLICY: Policy = Policy { min_effect: 0.1, tolerance: 0.02, interleaved: false };

static RUN: LazyLock<RunResult> = LazyLock::new(|| {
    let sizes = json!({"max": 100, "total": 10_000});
    let run = json!({
        "scenario": "", "variables": {}, "seed": 1, "target": "t", "emulated": false, "verdict": "pass",
        "resources": 100, "findings": [], "processes": [{"name": "p", "role": "provider"}],
        "methods": {"Create": {"calls": 100, "errors": 0, "max_depth": 1, "request_bytes": sizes,
            "response_bytes": sizes, "latency_ms": {"p50": 20.0, "p99": 90.0, "max": 99.0}}},
    });
    serde_json::from_value(run).unwrap()
});

/// Five runs of each cell. CPU, memory and latency scatter by `noise`, a standard deviation of their logarithms.
fn side(random: &mut ChaCha8Rng, cells: usize, noise: f64, cpu_of_first: f64) -> Vec<RunResult> {
    // Box and Muller's way to a normal distribution.
    let mut scatter = || {
        let [radius, angle] = [(); 2].map(|()| 1.0 - random.random::<f64>());
        (noise * (-2.0 * radius.ln()).sqrt() * (std::f64::consts::TAU * angle).cos()).exp()
    };
    let run = |number: usize| {
        let mut run = RUN.clone();
        run.scenario = (number / 5).to_string();
        run.methods.get_mut("Create").unwrap().latency_ms.p50 *= scatter();
        run.processes[0].cpu_seconds = Some(scatter() * if number < 5 { cpu_of_first } else { 1.0 });
        run.processes[0].peak_rss_bytes = Some((1e8 * scatter()) as u64);
        run
    };
    (0..cells * 5).map(run).collect()
}

/// Of 100 comparisons, how many find a regression.
fn alarms(cells: usize, noise: f64, cpu: f64) -> usize {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let is_alarm = |_: &usize| {
        let (base, new) = (side(random, cells, noise, 1.0), side(random, cells, noise, cpu));
        compare(&Vec::from_iter(&base), &new, &POLICY).0.iter().any(|cell| cell.outcome == Outcome::Regression)
    };
    (0..100).filter(is_alarm).count()
}

#[test]
fn noise_alone_rarely_raises_an_alarm_however_many_cells_there_are() {
    assert_eq!(alarms(1, 0.03, 1.0), 0);
    for cells in [1, 6] {
        let alarms = alarms(cells, 0.2, 1.0);
        assert!(alarms <= 4, "{alarms} of 100 with {cells} cells");
    }
}

#[test]
fn five_runs_a_side_catch_half_as_much_again() {
    for (cells, noise) in [(1, 0.1), (6, 0.07)] {
        let alarms = alarms(cells, noise, 1.5);
        assert!(alarms >= 95, "{alarms} of 100 with {cells} cells");
    }
}

#[test]
fn a_certain_change_below_the_minimum_effect_is_no_regression() {
    assert_eq!(alarms(1, 0.001, 1.08), 0);
}

#[test]
fn latency_that_waiting_for_a_cpu_explains_is_inconclusive_unless_the_runs_took_turns() {
    let outcome = |waiting: f64, interleaved: bool| {
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        let (base, mut new) = (side(random, 1, 0.01, 1.0), side(random, 1, 0.01, 1.0));
        for run in &mut new {
            run.methods.get_mut("Create").unwrap().latency_ms.p50 *= 2.0;
            run.processes[0].cpu_wait_share = Some(waiting);
        }
        compare(&Vec::from_iter(&base), &new, &Policy { interleaved, ..POLICY }).0[0].outcome
    };
    assert_eq!(outcome(0.1, false), Outcome::Regression);
    assert_eq!(outcome(0.5, false), Outcome::Inconclusive);
    assert_eq!(outcome(0.5, true), Outcome::Regression);
}

/// For each comparison: the new file, or else the baseline's, and whether it has both sides. A run is a scenario's name,
/// its file and that file's digest.
fn paired(base: &[[&str; 3]], new: &[[&str; 3]]) -> Vec<(String, bool)> {
    let run = |&[scenario, path, digest]: &[&str; 3]| {
        let mut run = RUN.clone();
        run.scenario = scenario.into();
        run.file = (!path.is_empty()).then(|| model::ScenarioFile { path: path.into(), digest: digest.into() });
        run
    };
    let [base, new] = [base, new].map(|side| Vec::from_iter(side.iter().map(run)));
    let (all, _) = compare(&Vec::from_iter(&base), &new, &POLICY);
    all.into_iter().map(|one| (one.file.unwrap_or_default(), one.base_runs == 1 && one.new_runs == 1)).collect()
}

#[test]
fn files_that_share_a_name_pair_up_only_with_themselves_or_with_a_baseline_that_names_no_file() {
    let (a, b) = (["s", "a/s.yaml", "1"], ["s", "b/s.yaml", "2"]);
    let both = |is_paired| vec![("a/s.yaml".to_owned(), is_paired), ("b/s.yaml".to_owned(), is_paired)];
    assert_eq!(paired(&[b, ["s", "a/s.yaml", "edited"]], &[a, b]), both(true));
    assert_eq!(paired(&[b], &[a]), both(false));
    assert_eq!(paired(&[["s", "", ""]], &[a, b]), both(true));
}

#[test]
fn a_file_that_has_moved_keeps_its_baseline_if_its_text_or_its_own_name_shows_which_it_is() {
    let moved = vec![("new/s.yaml".to_owned(), true)];
    assert_eq!(paired(&[["s", "old/s.yaml", "1"]], &[["s", "new/s.yaml", "1"]]), moved);
    assert_eq!(paired(&[["crds", "old/s.yaml", "1"]], &[["crds", "new/s.yaml", "2"]]), moved);
}
