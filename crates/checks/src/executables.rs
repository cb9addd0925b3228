//! Which executable of a provider's tree a finding is about.

use indexmap::IndexMap;
use model::{
    Finding, Kind,
    result::Measure,
    timeline::{EngineEvent, History, ProcessId, ProcessUsage, WorkloadEvent},
};

/// Adds where the measure has grown, for a provider with several executables. `load` is an index into the history's.
pub fn explain_growth(finding: &mut Finding, history: &History, (load, process): (usize, ProcessId), measure: Measure) {
    let amount = |holdings: &ProcessUsage| match measure {
        Measure::Memory => Some(holdings.rss_bytes as f64),
        Measure::Threads => Some(holdings.threads.into()),
        Measure::Descriptors => Some(holdings.descriptors.into()),
        _ => None,
    };
    let mut spans: IndexMap<&str, [f64; 2]> = IndexMap::new();
    for fact in history.workload.all() {
        if let WorkloadEvent::ExecutableHeld { load: at, process: id, executable, from, to } = fact
            && (*at, *id) == (load, process)
            && let Some((from, to)) = amount(from).zip(amount(to))
        {
            spans.entry(executable).or_insert([from, to])[1] = to;
        }
    }
    spans.sort_by(|_, [a, b], _, [c, d]| (d - c).total_cmp(&(b - a)));
    for (at, (name, span)) in spans.into_iter().enumerate() {
        let [from, to] = span.map(|value| measure.amount(value));
        finding.add_line(format!("  {} {name}: from {from} to {to}", if at == 0 { "most of it in" } else { "in" }));
    }
}

/// Once a provider's own plugin has died, the errors that it returns follow from that.
pub fn drop_consequences(history: &History, found: &mut Vec<Finding>) {
    for fact in history.engine.judged() {
        if let EngineEvent::ChildDied { process, .. } = fact {
            found.retain(|finding| {
                finding.kind != Kind::Error || finding.process.as_deref() != Some(history.name_of(*process))
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use model::timeline::EventKind;

    use super::*;
    use crate::{growth::tests::loaded, invented::*};

    #[test]
    fn growth_names_the_executable_that_has_most_of_it() {
        let (mut run, process) = loaded(20_000, [8.0; 2]);
        for (executable, to) in [("bridge", 51), ("child", 240)] {
            let [from, to] =
                [50, to].map(|mebibytes| ProcessUsage { rss_bytes: mebibytes * MIB, ..ProcessUsage::default() });
            run.record(EventKind::Workload(WorkloadEvent::ExecutableHeld {
                load: 0,
                process,
                executable: executable.into(),
                from,
                to,
            }));
        }
        assert_says(&only(run.findings()), "most of it in child: from 50 MiB to 240 MiB\n  in bridge");
    }
}
