//! Finds where, in a list of values, a finding comes or goes.

use std::cell::Cell;

use model::{Error, Finding, Severity, result::RunResult};
use scenario::{Scenario, Variables};
use serde_json::Value;

use super::{forgive_missing, main_finding};
use crate::sources::run::Runner;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Good,
    Bad,
    /// It does not install, or fails in another way.
    Skipped,
}

/// Indices into the values.
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// `before` and `after` differ, and all between them were skipped.
    Change {
        before: usize,
        after: usize,
        fixed: bool,
    },
    /// The first and the last value that could be tested agree.
    Same {
        first: usize,
        bad: bool,
    },
    AllSkipped,
}

pub struct Request<'a> {
    pub scenario: &'a Scenario,
    pub variables: Variables,
    pub variable: &'a str,
    pub values: &'a [Value],
    pub seed: u64,
    /// A value is good only after this many runs without the finding.
    pub repeat: u32,
}

/// Adds the runs, `first_bad` and `first_fixed` to the runner's results. `each` hears of every value that is tried.
pub fn bisect(
    runner: &mut Runner,
    request: &Request,
    mut each: impl FnMut(&Value, Outcome, &RunResult) -> Result<(), Error>,
) -> Result<Answer, Error> {
    let (mut sought, passed_over) = (None::<Finding>, Cell::new(false));
    let mut test = |index: usize, any_fault: bool| {
        let value = &request.values[index];
        let mut variables = request.variables.clone();
        variables.insert(request.variable.to_owned(), value.clone());
        for round in 1..=request.repeat {
            if runner.interrupts.happened() {
                break;
            }
            runner.run(request.scenario, &variables, request.seed.wrapping_add(u64::from(round - 1)))?;
            let run = runner.folder.results.runs.last_mut().expect("it has just been added");
            let found = main_finding(run).filter(|found| any_fault || found.expected || !never_started(run, found));
            passed_over.set(passed_over.get() || found.is_none() && main_finding(run).is_some());
            sought = sought.take().or(found.cloned());
            let outcome = classify(run, sought.as_ref());
            if outcome != Outcome::Good || round == request.repeat {
                return each(value, outcome, run).map(|()| outcome);
            }
        }
        Ok(Outcome::Skipped)
    };
    let mut answer = search(request.values.len(), |index| test(index, false))?;
    // A version that does not start is the fault only if there is no other.
    if passed_over.get() && matches!(answer, Answer::Same { bad: false, .. } | Answer::AllSkipped) {
        answer = search(request.values.len(), |index| test(index, true))?;
    }
    if !runner.interrupts.happened() {
        let (results, value) = (&mut runner.folder.results, |index: usize| request.values[index].clone());
        let first_tested = || results.runs.iter().find(|run| run.findings.iter().any(|finding| finding.expected));
        let earliest_bad = first_tested().and_then(|run| run.variables.get(request.variable)).cloned();
        (results.first_bad, results.first_fixed) = match answer {
            Answer::Change { after, fixed: false, .. } => (Some(value(after)), None),
            Answer::Change { after, fixed: true, .. } => (earliest_bad, Some(value(after))),
            Answer::Same { first, bad: true } => (Some(value(first)), None),
            Answer::Same { .. } | Answer::AllSkipped => (Some(Value::Null), None),
        };
    }
    Ok(answer)
}

fn never_started(run: &RunResult, finding: &Finding) -> bool {
    run.processes.iter().any(|process| Some(&process.name) == finding.process.as_ref() && process.startup_ms.is_none())
}

/// Lines move from one version to the next, so only the kind and the process, and the scenario's `expect`, must match.
fn classify(run: &mut RunResult, sought: Option<&Finding>) -> Outcome {
    for finding in &mut run.findings {
        finding.expected |= sought.is_some_and(|sought| {
            !sought.expected && (sought.kind, &sought.process) == (finding.kind, &finding.process)
        });
    }
    forgive_missing(run);
    if run.findings.iter().any(|finding| finding.expected) {
        Outcome::Bad
    } else if run.reason.is_some() || run.findings.iter().any(|finding| finding.severity == Severity::Error) {
        Outcome::Skipped
    } else {
        Outcome::Good
    }
}

fn search(count: usize, mut test: impl FnMut(usize) -> Result<Outcome, Error>) -> Result<Answer, Error> {
    let mut open: std::collections::VecDeque<_> = (0..count).collect();
    let mut first_testable = |next: &mut dyn FnMut() -> Option<usize>| -> Result<_, Error> {
        while let Some(index) = next() {
            match test(index)? {
                Outcome::Skipped => {}
                outcome => return Ok(Some((index, outcome == Outcome::Bad))),
            }
        }
        Ok(None)
    };
    let Some((mut before, starts_bad)) = first_testable(&mut || open.pop_front())? else {
        return Ok(Answer::AllSkipped);
    };
    let Some((mut after, _)) = first_testable(&mut || open.pop_back())?.filter(|(_, bad)| *bad != starts_bad) else {
        return Ok(Answer::Same { first: before, bad: starts_bad });
    };
    while let Some((index, bad)) = first_testable(&mut || open.remove(open.len() / 2))? {
        *(if bad == starts_bad { &mut before } else { &mut after }) = index;
        open.retain(|index| (before..after).contains(index));
    }
    Ok(Answer::Change { before, after, fixed: starts_bad })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer for values that are good, bad or skipped, and how many were tried.
    fn searched(values: &str) -> (Answer, usize) {
        let mut tried = 0;
        let outcomes = [(b'g', Outcome::Good), (b'b', Outcome::Bad), (b's', Outcome::Skipped)];
        let answer = search(values.len(), |index| {
            tried += 1;
            Ok(outcomes.iter().find(|(letter, _)| *letter == values.as_bytes()[index]).unwrap().1)
        });
        (answer.unwrap(), tried)
    }

    #[test]
    fn finds_the_change_either_way_in_few_runs() {
        assert_eq!(searched("gggggggggggbbbbbbb"), (Answer::Change { before: 10, after: 11, fixed: false }, 6));
        assert_eq!(searched("bbg").0, Answer::Change { before: 1, after: 2, fixed: true });
    }

    #[test]
    fn steps_around_what_cannot_be_tested() {
        assert_eq!(searched("sggssbbs").0, Answer::Change { before: 2, after: 5, fixed: false });
        assert_eq!(searched("sbb").0, Answer::Same { first: 1, bad: true });
        assert_eq!(searched("ss").0, Answer::AllSkipped);
    }
}
