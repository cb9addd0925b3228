//! What profiles add to findings, and what they could not cover.

use indexmap::IndexMap;
use model::{
    Finding, Kind, Micros,
    result::{HotFunction, ProcessResult, Unit},
    timeline::History,
    units,
};
use stacks::Language;

/// Less CPU time than this may well fall between two samples.
const LEAST_CPU: Micros = 300_000;
const LEAST_SHARE: f64 = 0.1;

/// Adds the hottest functions of its process to a spin.
pub fn explain_spin(history: &History, finding: &mut Finding) {
    let halt =
        history.halts.first().filter(|_| finding.kind == Kind::Spin && finding.severity == model::Severity::Error);
    let Some(step) = halt.and_then(|halt| history.steps.iter().rposition(|step| step.started <= halt.at)) else {
        return;
    };
    let launches = history.processes.values().filter(|process| Some(&process.name) == finding.process.as_ref());
    let hottest = HotFunction::all(launches.flat_map(|launch| &launch.profiles).filter(|one| one.part.step == step));
    let hottest = Vec::from_iter(hottest.iter().filter(|function| function.share >= LEAST_SHARE));
    let line = |function: &&HotFunction| format!("{:.0}% {}", function.share * 100.0, function.name());
    finding.add_list("CPU time in this step", hottest.iter().map(line));
}

/// The functions that account for the rise in a process's CPU time between two runs: "parse at a.py:3: 2 ms to 4 s".
pub fn growing_functions(low: &ProcessResult, high: &ProcessResult) -> Vec<String> {
    let rise = high.cpu_seconds.unwrap_or(0.0) - low.cpu_seconds.unwrap_or(0.0);
    let grown = high.hottest.iter().filter_map(|function| {
        let before = low.hottest.iter().find(|other| other.identity() == function.identity());
        let (before, after) = (before.map_or(0.0, |before| before.cpu_seconds), function.cpu_seconds);
        let [from, to] = [before, after].map(|seconds| Unit::Seconds.show(seconds));
        (after - before >= rise * LEAST_SHARE).then(|| format!("{}: from {from} to {to}", function.name()))
    });
    grown.collect()
}

pub fn notes(history: &History) -> Vec<String> {
    let mut unsampled = IndexMap::new();
    for process in history.processes.values() {
        for one in process.profiles.iter().filter(|one| one.total.samples == 0) {
            let why = match (&one.unreadable, one.language) {
                (Some((why, pid)), language) => why.advice(*pid, language),
                (None, Language::Node) => "Node saves its samples as it exits, and it was killed".into(),
                (None, _) => "no sample found it running".into(),
            };
            unsampled.entry((&process.name, &one.part.executable)).or_insert((0, why)).0 += one.total.cpu_us;
        }
    }
    let missing = unsampled.into_iter().filter(|(_, (cpu, _))| *cpu >= LEAST_CPU);
    let note = |((process, executable), (cpu, why))| {
        format!("the profile of {process} lacks {} of CPU time in {executable}: {why}", units::time(cpu))
    };
    missing.map(note).collect()
}
