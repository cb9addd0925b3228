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
    missing.map(note).chain(mostly_unseen(history)).collect()
}

/// A profiler that gets little CPU itself may not even see a process while that runs.
fn mostly_unseen(history: &History) -> impl Iterator<Item = String> {
    let is_profiled = history.processes.values().any(|process| !process.profiles.is_empty());
    let mut times = IndexMap::<_, (Micros, Micros)>::new();
    for process in history.processes.values().filter(|_| is_profiled) {
        let (used, seen) = times.entry(&process.name).or_default();
        *used += process.executables.iter().map(|usage| usage.cpu_us).sum::<Micros>();
        *seen += process.profiles.iter().map(|profile| profile.total.cpu_us).sum::<Micros>();
    }
    let unseen = times.into_iter().filter(|(_, (used, seen))| *used >= LEAST_CPU + seen * 2);
    unseen.map(|(name, (used, seen))| {
        let lacking = units::time(used - seen);
        format!(
            "the profile of {name} lacks {lacking} of CPU time: the profiler could not keep up, as on a busy machine"
        )
    })
}

#[cfg(test)]
mod tests {
    use model::timeline::{EventKind, ExecutableUsage, ProfilePart, ProfileRecord};
    use stacks::Weight;

    use super::*;
    use crate::invented::*;

    #[test]
    fn a_profile_that_lacks_most_of_the_cpu_time_gets_a_note() {
        let notes_at = |cpu_us| {
            let mut run = Invented::new();
            let process = run.provider("aws");
            let used = ExecutableUsage { name: "aws".into(), cpu_us: 2 * SECOND, peak_rss_bytes: 0 };
            run.history.processes.get_mut(&process).unwrap().executables.push(used);
            let part = ProfilePart { executable: "aws".into(), step: 0, startup: false, file: None };
            let (total, language) = (Weight { samples: 1, cpu_us }, Language::Go);
            let profile = ProfileRecord { process, part, total, language, functions: Vec::new(), unreadable: None };
            notes(&run.record(EventKind::Profile(Box::new(profile))).history)
        };
        assert!(notes_at(0)[0].starts_with("the profile of aws lacks 2 s of CPU time"), "{:?}", notes_at(0));
        assert_eq!(notes_at(1_900_000), [""; 0]);
    }
}
