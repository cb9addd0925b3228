//! Finds where, in a list of values, a finding comes or goes.

use std::collections::HashMap;

use checks::{
    identity::{self, Across},
    search::main_finding,
};
use model::{Error, Finding, Severity, result::RunResult};
use scenario::{Scenario, Variables};
use serde_json::Value;

use crate::{sources::run::Runner, store::Conclusion};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Good,
    Bad,
    /// It does not install, or fails in another way.
    Skipped,
}

/// Indices into the values.
#[derive(Debug, PartialEq)]
pub enum Boundary {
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

pub struct BisectRequest<'a> {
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
    request: &BisectRequest,
    mut each: impl FnMut(&Value, Mark, &RunResult) -> Result<(), Error>,
) -> Result<Boundary, Error> {
    let mut runs = Runs { runner, request, made: HashMap::new() };
    let goal = runs.goal()?;
    let (labels, mut earliest_bad) = (request.scenario.labels(request.variable, request.values), None);
    let boundary = search(request.values.len(), |index| {
        for round in 0..request.repeat {
            let Some(run) = runs.get(index, round)? else { break };
            let mark = goal.classify(&run);
            let run = goal.judge(run);
            runs.runner.folder.store(&run)?;
            earliest_bad = earliest_bad.or((mark == Mark::Bad).then_some(index));
            if mark != Mark::Good || round + 1 == request.repeat {
                return each(&labels[index], mark, &run).map(|()| mark);
            }
        }
        Ok(Mark::Skipped)
    })?;
    if !runner.interrupts.happened() {
        let value = |index: usize| labels[index].clone();
        let (first_bad, first_fixed) = match boundary {
            Boundary::Change { after, fixed: false, .. } => (Some(value(after)), None),
            Boundary::Change { after, fixed: true, .. } => (earliest_bad.map(value), Some(value(after))),
            Boundary::Same { first, bad: true } => (Some(value(first)), None),
            Boundary::Same { .. } | Boundary::AllSkipped => (Some(Value::Null), None),
        };
        runner.folder.conclude(Conclusion::Bisection { first_bad, first_fixed })?;
    }
    Ok(boundary)
}

/// Makes each run only once.
struct Runs<'a> {
    runner: &'a mut Runner,
    request: &'a BisectRequest<'a>,
    /// By the index of the value, and the round.
    made: HashMap<(usize, u32), RunResult>,
}

impl Runs<'_> {
    /// None after an interrupt.
    fn get(&mut self, index: usize, round: u32) -> Result<Option<RunResult>, Error> {
        if !self.made.contains_key(&(index, round)) && !self.runner.interrupts.happened() {
            let BisectRequest { scenario, variables, variable, values, seed, .. } = self.request;
            let mut variables = variables.clone();
            variables.insert((*variable).into(), values[index].clone());
            let run = self.runner.run(scenario, &variables, seed.wrapping_add(round.into()))?;
            self.runner.folder.store(&run)?;
            self.made.insert((index, round), run);
        }
        Ok(self.made.get(&(index, round)).cloned())
    }

    /// Tries the outermost values that can be tested, to learn what to look for.
    fn goal(&mut self) -> Result<Criterion, Error> {
        let (mut ends, mut failed_starts) = (Vec::new(), Vec::new());
        let all = 0..self.request.values.len();
        for indices in [Vec::from_iter(all.clone()), Vec::from_iter(all.rev())] {
            for index in indices {
                let Some(run) = self.first_with_a_finding(index)? else { break };
                match main_finding(&run) {
                    Some(found) if !found.expected && never_started(&run, found) => failed_starts.push(found.clone()),
                    None if run.reason.is_some() => {}
                    _ => {
                        ends.push(run);
                        break;
                    }
                }
            }
        }
        Ok(Criterion::between(&ends, failed_starts.first()))
    }

    /// Or else the value's last run.
    fn first_with_a_finding(&mut self, index: usize) -> Result<Option<RunResult>, Error> {
        for round in 0..self.request.repeat - 1 {
            let run = self.get(index, round)?;
            if run.as_ref().is_none_or(|run| main_finding(run).is_some() || run.reason.is_some()) {
                return Ok(run);
            }
        }
        self.get(index, self.request.repeat - 1)
    }
}

/// What makes a value bad.
#[derive(Debug, Default)]
struct Criterion {
    /// None for all that the scenario expects.
    sought: Option<Finding>,
    /// Whether that is a failure to start.
    is_failed_start: bool,
    /// What both ends have, and so says nothing about a value.
    shared: Vec<Finding>,
}

impl Criterion {
    fn between(ends: &[RunResult], failed_start: Option<&Finding>) -> Self {
        let is_in_both = |found: &&Finding| ends.iter().all(|run| errors(run).any(|other| is_same(found, other)));
        let (shared, differing): (Vec<_>, Vec<_>) = ends.iter().flat_map(errors).partition(is_in_both);
        let expects = ends.iter().any(|run| !run.missing.is_empty() || run.findings.iter().any(|found| found.expected));
        let sought = differing.first().or(shared.first()).copied().filter(|_| !expects);
        // A version that does not start is the fault only if there is no other.
        let failed_start = failed_start.filter(|_| sought.is_none() && !expects);
        let (sought, shared) = (sought.or(failed_start).cloned(), shared.into_iter().cloned().collect());
        Self { sought, is_failed_start: failed_start.is_some(), shared }
    }

    fn is_sought(&self, run: &RunResult, finding: &Finding) -> bool {
        self.sought.as_ref().is_some_and(|sought| is_same(sought, finding))
            && finding.severity == Severity::Error
            && never_started(run, finding) == self.is_failed_start
    }

    fn is_shared(&self, finding: &Finding) -> bool {
        self.shared.iter().any(|shared| is_same(shared, finding))
    }

    fn classify(&self, run: &RunResult) -> Mark {
        let is_as_expected = run.missing.is_empty() && run.findings.iter().any(|finding| finding.expected);
        if is_as_expected || run.findings.iter().any(|finding| self.is_sought(run, finding)) {
            Mark::Bad
        } else if run.reason.is_some() || errors(run).any(|finding| !finding.expected && !self.is_shared(finding)) {
            Mark::Skipped
        } else {
            Mark::Good
        }
    }

    fn judge(&self, run: RunResult) -> RunResult {
        checks::search::judge(run.clone(), |finding| self.is_sought(&run, finding))
    }
}

fn errors(run: &RunResult) -> impl Iterator<Item = &Finding> {
    run.findings.iter().filter(|finding| finding.severity == Severity::Error)
}

fn is_same(a: &Finding, b: &Finding) -> bool {
    identity::is_same(a, b, Across::Versions)
}

fn never_started(run: &RunResult, finding: &Finding) -> bool {
    run.processes.iter().any(|process| Some(&process.name) == finding.process.as_ref() && process.startup_ms.is_none())
}

fn search(count: usize, mut test: impl FnMut(usize) -> Result<Mark, Error>) -> Result<Boundary, Error> {
    let mut open: std::collections::VecDeque<_> = (0..count).collect();
    let mut first_testable = |next: &mut dyn FnMut() -> Option<usize>| -> Result<_, Error> {
        while let Some(index) = next() {
            match test(index)? {
                Mark::Skipped => {}
                mark => return Ok(Some((index, mark == Mark::Bad))),
            }
        }
        Ok(None)
    };
    let Some((mut before, starts_bad)) = first_testable(&mut || open.pop_front())? else {
        return Ok(Boundary::AllSkipped);
    };
    let Some((mut after, _)) = first_testable(&mut || open.pop_back())?.filter(|(_, bad)| *bad != starts_bad) else {
        return Ok(Boundary::Same { first: before, bad: starts_bad });
    };
    while let Some((index, bad)) = first_testable(&mut || open.remove(open.len() / 2))? {
        *(if bad == starts_bad { &mut before } else { &mut after }) = index;
        open.retain(|index| (before..after).contains(index));
    }
    Ok(Boundary::Change { before, after, fixed: starts_bad })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The boundary for values that are good, bad or skipped, and how many were tried.
    fn searched(values: &str) -> (Boundary, usize) {
        let mut tried = 0;
        let marks = [(b'g', Mark::Good), (b'b', Mark::Bad), (b's', Mark::Skipped)];
        let boundary = search(values.len(), |index| {
            tried += 1;
            Ok(marks.iter().find(|(letter, _)| *letter == values.as_bytes()[index]).unwrap().1)
        });
        (boundary.unwrap(), tried)
    }

    #[test]
    fn finds_the_change_either_way_in_few_runs() {
        assert_eq!(searched("gggggggggggbbbbbbb"), (Boundary::Change { before: 10, after: 11, fixed: false }, 6));
        assert_eq!(searched("bbg").0, Boundary::Change { before: 1, after: 2, fixed: true });
    }

    #[test]
    fn steps_around_what_cannot_be_tested() {
        assert_eq!(searched("sggssbbs").0, Boundary::Change { before: 2, after: 5, fixed: false });
        assert_eq!(searched("sbb").0, Boundary::Same { first: 1, bad: true });
        assert_eq!(searched("ss").0, Boundary::AllSkipped);
    }
}
