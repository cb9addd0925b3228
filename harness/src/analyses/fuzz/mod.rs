//! Looks for faults with generated inputs and sequences of operations.
//!
//! All of it goes through scenarios, so a provider gets only what the engine would send, and what is found can be run.

mod batch;
mod shrink;

use std::{
    path::Path,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::Context;
use batch::{Batch, Case, Operation};
use model::{
    Error, Finding, Kind, Method, Seed, Severity,
    result::{Leftover, RunResult},
    timeline::Interval,
    units,
};
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use scenario::{Scenario, Variables};
use serde_json::Value;
use shrink::Shrinker;

use crate::{
    analyses::provider_schema::{Package, arbitrary::Arbitrary},
    sources::run::{Interrupts, Runner},
    store,
    store::ResultsFolder,
};

/// Shrinking one fault gets this long, however short the search is.
const SHRINKING: Duration = Duration::from_secs(60);

pub struct Request {
    pub package: Arc<Package>,
    /// The common ones first.
    pub types: Vec<String>,
    /// The keys that each scenario starts with.
    pub frame: Value,
    /// Of each resource.
    pub options: Value,
    /// Merged into each resource's inputs.
    pub inputs: Value,
    pub preview_only: bool,
    /// The resources may be real ones.
    pub is_live: bool,
    pub seed: u64,
    /// For the search; shrinking comes on top.
    pub time: Duration,
    pub cases: u64,
    pub keep_going: bool,
}

pub struct Fault {
    pub finding: Finding,
    /// The shrunk scenario.
    pub document: Value,
    pub times: u64,
}

#[derive(Default)]
pub struct Outcome {
    pub faults: Vec<Fault>,
    pub cases: u64,
    /// Cases whose first inputs the provider took.
    pub accepted: u64,
    /// Resources that were really made.
    pub created: u64,
    pub types: std::collections::BTreeSet<String>,
    /// Of all runs.
    pub calls: Interval,
    pub left_behind: Vec<Leftover>,
    /// Why the provider refuses, for when it takes nothing.
    pub refusal: Option<String>,
    /// Why the search could not go on.
    pub obstacle: Option<String>,
}

/// Runs batches, and keeps their totals but not their results.
struct Bench<'a> {
    request: &'a Request,
    runner: Runner,
    users: Interrupts,
    outcome: Outcome,
    /// Dropping it calls the alarm off.
    alarm: Option<mpsc::Sender<()>>,
}

impl Request {
    fn most_at_once(&self) -> usize {
        if self.is_live { 10 } else { 200 }
    }
}

/// Whether two findings are one fault.
pub fn is_same(a: &Finding, b: &Finding) -> bool {
    // One line of Go panics in many words, and from several methods.
    let is_one_line = a.kind == Kind::Crash && b.kind == Kind::Crash && a.site.is_some() && a.site == b.site;
    a.rule == b.rule && (is_one_line || a.rule.is_some() && a.method == b.method || super::is_same_fault(a, b))
}

pub fn fuzz(runner: &Runner, request: &Request, say: &dyn Fn(&str)) -> Result<Outcome, Error> {
    let scratch = tempfile::Builder::new().prefix(".fuzz").tempdir_in(runner.path()).context("cannot make a folder")?;
    let (folder, users) = (ResultsFolder::open(scratch.path())?, runner.interrupts.clone());
    let runner =
        Runner { folder, interrupts: users.clone(), observer: Box::new(()), executable: runner.executable.clone() };
    let mut bench = Bench { request, runner, users, outcome: Outcome::default(), alarm: None };
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &Seed::new(request.seed).bytes());
    let mut dice = TestRunner::new_with_rng(Config { failure_persistence: None, ..Config::default() }, rng);

    let mut time_left = request.time;
    for round in 0.. {
        let began = Instant::now();
        bench.allow(time_left);
        let batch = generate(request, &bench.outcome, round, &mut dice);
        let run = bench.run(&batch)?;
        time_left = time_left.saturating_sub(began.elapsed());
        bench.tally(&batch, &run);
        for finding in run.findings {
            if let Some(known) = bench.outcome.faults.iter_mut().find(|known| is_same(&known.finding, &finding)) {
                known.times += 1;
            } else if request.keep_going || bench.outcome.faults.is_empty() {
                let (cases, headline) = (units::counted(bench.outcome.cases, "case"), finding.message.lines().next());
                say(&format!("After {cases}: {}. Shrinking it.", headline.unwrap_or_default()));
                bench.allow(SHRINKING.max(request.time));
                let best = Shrinker { bench: &mut bench, sought: &finding, best: batch.clone(), runs: 0 }.shrink()?;
                bench.outcome.faults.push(Fault { finding, document: best.document(request), times: 1 });
            }
        }
        let Outcome { faults, cases, calls, obstacle, .. } = &bench.outcome;
        let is_hopeless = obstacle.is_some()
            || !calls.methods.contains_key(&Method::Check) && !calls.methods.contains_key(&Method::Construct);
        let is_spent = time_left.is_zero() || *cases >= request.cases || bench.users.happened();
        if is_hopeless || is_spent || !faults.is_empty() && !request.keep_going {
            break;
        }
    }
    Ok(bench.outcome)
}

/// Early rounds have small inputs and common types.
fn generate(request: &Request, so_far: &Outcome, round: usize, dice: &mut TestRunner) -> Batch {
    use Operation::*;
    fn draw<T: Strategy>(strategy: T, dice: &mut TestRunner) -> T::Value {
        strategy.new_tree(dice).expect("no strategy rejects a value").current()
    }
    // A provider that has made nothing probably cannot, so it is asked to less often.
    let is_for_previews = round.is_multiple_of(4) || so_far.created == 0 && round % 4 != 1;
    let operations = match round {
        _ if request.preview_only || is_for_previews => vec![Preview],
        1 => vec![Up, Again, Preview, Up, Refresh],
        _ => draw(Operation::sequences(), dice),
    };
    let types = &request.types[..request.types.len().min(4 << round.min(20))];
    let count = request.most_at_once().min(50 * (round + 1)) as u64;
    let case = |_| {
        let token = types[draw((0..types.len(), 0..types.len()).prop_map(|(a, b)| a.min(b)), dice)].clone();
        let size = draw(1..=(1 + round / 2).min(4), dice);
        let inputs = |operation: &Operation| {
            let arbitrary = Arbitrary { package: request.package.clone(), size, unknowns: *operation == Preview };
            if operation.takes_inputs() { draw(arbitrary.inputs(&token), dice) } else { Value::Null }
        };
        let inputs = operations.iter().map(inputs).collect();
        Case { token, inputs }
    };
    let cases = (0..count.min(request.cases - so_far.cases)).map(case).collect();
    Batch { operations, cases }
}

impl Bench<'_> {
    /// After this long, runs end as they do on Ctrl-C: they clean up first.
    fn allow(&mut self, time: Duration) {
        let (token, (alarm, called_off)) = (self.users.first.child_token(), mpsc::channel());
        (self.runner.interrupts.first, self.alarm) = (token.clone(), Some(alarm));
        std::thread::spawn(move || {
            if called_off.recv_timeout(time) == Err(mpsc::RecvTimeoutError::Timeout) {
                token.cancel();
            }
        });
    }

    fn is_out_of_time(&self) -> bool {
        self.runner.interrupts.happened()
    }

    /// The result has only the findings that are faults.
    fn run(&mut self, batch: &Batch) -> Result<RunResult, Error> {
        let text = yaml::to_string(&batch.document(self.request));
        let scenario = Scenario::parse("a generated scenario", &text, Path::new("."))?;
        let mut run = self.runner.run(&scenario, &Variables::new(), self.request.seed)?;
        self.runner.folder.results.runs.clear();
        for (method, stats) in
            store::history_of(&run, self.runner.path())?.into_iter().flat_map(|history| history.methods)
        {
            self.outcome.calls.methods.entry(method).or_default().merge(&stats);
        }
        // Only to save room: the whole scratch folder goes in the end.
        _ = std::fs::remove_dir_all(self.runner.path().join("runs"));
        self.outcome.left_behind.append(&mut run.left_behind);
        run.findings.retain(|finding| finding.severity == Severity::Error && finding.kind != Kind::Deadline);
        Ok(run)
    }

    fn tally(&mut self, batch: &Batch, run: &RunResult) {
        let (is_out_of_time, outcome) = (self.is_out_of_time(), &mut self.outcome);
        let Some(first) = run.steps.first() else {
            outcome.obstacle = run.reason.clone().filter(|_| !is_out_of_time);
            return;
        };
        let count = |change: &str| first.changes.get(change).copied().unwrap_or(0);
        let done =
            if first.failed { count("create") + count("refused") + u64::from(!is_out_of_time) } else { u64::MAX };
        let done = done.min(batch.cases.len() as u64);
        outcome.cases += done;
        outcome.accepted += count("create").min(done);
        outcome.created += if batch.operations[0] == Operation::Up { count("create") } else { 0 };
        outcome.types.extend(batch.cases[..done as usize].iter().map(|case| case.token.clone()));
        outcome.refusal =
            run.notes.iter().find(|note| note.contains("was refused")).cloned().or(outcome.refusal.take());
        outcome.obstacle = run.reason.clone().filter(|_| !is_out_of_time);
    }
}
