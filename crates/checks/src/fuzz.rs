//! The search of a `fuzz` command as a whole. Each fault that it found has a run of its own.

use model::{
    Finding,
    text::clipped,
    timeline::{FuzzSummary, History, UnrepeatedFault},
    units,
};

/// "seen 3 times; to repeat it: …".
pub fn how_to_repeat(times: u64, scenario: &str, seed: u64) -> String {
    format!("seen {}; to repeat it: pulumi-stress run {scenario} --seed {seed}", units::counted(times, "time"))
}

pub fn findings(history: &History) -> Vec<Finding> {
    let finding = |UnrepeatedFault { finding, times, scenario }: &UnrepeatedFault| {
        let mut finding = finding.clone().with_files(Vec::new()).with_count(1);
        finding.add_line(how_to_repeat(*times, scenario, history.info.seed));
        finding.add_line("it may take several runs");
        finding
    };
    history.fuzz.iter().flat_map(|summary| &summary.unrepeated).map(finding).collect()
}

pub fn notes(history: &History) -> Vec<String> {
    let Some(FuzzSummary { types_tried, types, created, well_typed: [well_typed, accepted], slow_types, .. }) =
        &history.fuzz
    else {
        return Vec::new();
    };
    let share = (*well_typed > 0).then(|| {
        format!(
            "the provider accepted {} of {}",
            units::grouped(*accepted),
            units::counted(*well_typed, "well-typed case")
        )
    });
    let untested =
        (*created == 0).then(|| "not tested: the rules that need a created resource, since none was created".into());
    let slow = (!slow_types.is_empty()).then(|| {
        let types = Vec::from_iter(slow_types.iter().map(String::as_str)).join(", ");
        format!("too slow for more than previews: {types}; to create them too, pass a longer --timeout")
    });
    [format!("tried {types_tried} of {}", units::counted(*types, "type"))]
        .into_iter()
        .chain(share)
        .chain(slow)
        .chain(untested)
        .collect()
}

/// Whether the Pulumi CLI shows a fault when it runs the script `commands`. `is_shown` is None if it has no way to.
pub fn confirmation(commands: &str, is_shown: Option<bool>) -> String {
    match is_shown {
        Some(true) => format!("confirmed: the Pulumi CLI shows the fault too, with {commands}"),
        Some(false) => {
            format!("not confirmed: the Pulumi CLI does not show the fault with {commands}; see output.txt beside it")
        }
        None => format!(
            "not confirmed: the Pulumi CLI has no check for this kind of fault; see output.txt beside {commands}"
        ),
    }
}

pub fn why_inconclusive(history: &History) -> Option<String> {
    let summary = history.fuzz.as_ref().filter(|summary| summary.faults == 0)?;
    let reason = match summary {
        FuzzSummary { accepted: 0, .. } => "nothing was tested: the provider accepted no resource".into(),
        FuzzSummary { created: 0, creates_tried: tried @ 1.., .. } => {
            let tried = units::counted(*tried, "resource");
            format!("only previews were tested: the provider was asked to create {tried}, and created none")
        }
        _ => return None,
    };
    Some(
        summary
            .refusal
            .iter()
            .fold(reason, |reason, (method, why)| format!("{reason}\n{method} was refused: {}", clipped(why, 300))),
    )
}

#[cfg(test)]
mod tests {
    use model::{Kind, Verdict, result::RunResult, timeline::EventKind};

    use super::*;
    use crate::invented::*;

    fn judged(summary: FuzzSummary) -> RunResult {
        Invented::new().end_step(false).record(EventKind::Fuzz(Box::new(summary))).judge()
    }

    #[test]
    fn a_search_passes_only_if_what_it_tried_got_through() {
        let verdict = |accepted, creates_tried, created| {
            judged(FuzzSummary { accepted, creates_tried, created, ..FuzzSummary::default() }).verdict
        };
        assert_eq!([verdict(0, 0, 0), verdict(50, 30, 0)], [Verdict::Inconclusive; 2]);
        assert_eq!([verdict(50, 0, 0), verdict(50, 30, 1)], [Verdict::Pass; 2]);
    }

    #[test]
    fn a_fault_that_did_not_show_again_fails_the_search_itself() {
        let fault =
            UnrepeatedFault { finding: Finding::new(Kind::Crash, "aws died"), times: 2, scenario: "s.yaml".into() };
        let result = judged(FuzzSummary { faults: 1, unrepeated: vec![fault], ..FuzzSummary::default() });
        assert_eq!(result.verdict, Verdict::Fail);
        assert_says(&only(result.findings), "seen 2 times; to repeat it: pulumi-stress run s.yaml --seed 0");
    }
}
