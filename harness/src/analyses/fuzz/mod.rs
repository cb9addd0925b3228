//! Looks for faults with generated inputs and sequences of operations.
//!
//! All of it goes through scenarios, so a provider gets only what the engine would send, and what is found can be run.

mod batch;
mod cases;
pub mod confirm;
pub mod probed;
pub mod project;
mod repeats;
mod runner;
mod shrink;
pub mod slow;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use batch::{Batch, Operation};
use cases::draw;
use checks::identity::{self, Across};
use model::{
    Error, Finding, Kind, Method, Seed,
    result::Leftover,
    timeline::{Interval, WorkloadEvent},
    units,
};
use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use repeats::Repeats;
use runner::BatchRunner;
use serde_json::Value;
use shrink::Shrinker;

use crate::{
    analyses::{
        learn::{Samples, waive_orphans},
        provider_schema::Package,
    },
    sources::run::Runner,
};

/// Shrinking one fault gets this long, however short the search is.
const SHRINKING: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Request {
    pub package: Arc<Package>,
    /// The common ones first.
    pub types: Vec<String>,
    /// Inputs to start from.
    pub samples: Samples,
    /// The keys that each scenario starts with.
    pub base_scenario: Value,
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
    /// A case that seems blocked in a Create, Update or Delete is run again and given this long, unless it is zero.
    pub least_timeout: Duration,
    /// The types that were slow in the search for inputs.
    pub slow_types: BTreeSet<String>,
}

pub struct Fault {
    pub finding: Finding,
    /// The shrunk scenario.
    pub document: Value,
    pub times: u64,
}

#[derive(Default)]
pub struct Totals {
    pub faults: Vec<Fault>,
    pub cases: u64,
    /// Cases whose first inputs the provider took.
    pub accepted: u64,
    /// Resources that the provider was asked to create, and those that it did.
    pub creates_tried: u64,
    pub created: u64,
    /// The well-typed cases, and those of them that were accepted.
    pub well_typed: [u64; 2],
    /// For each type that was tried, whether a case was accepted.
    pub types: BTreeMap<String, bool>,
    /// These are only previewed.
    pub slow_types: BTreeSet<String>,
    /// A refusal of each type, as its method, URN and reason.
    pub refusals: BTreeMap<String, WorkloadEvent>,
    /// Of all runs.
    pub calls: Interval,
    pub left_behind: Vec<Leftover>,
    /// Why the provider refuses, for when it takes nothing.
    pub refusal: Option<(Method, String)>,
    /// Why the search could not go on.
    pub why_stopped: Option<String>,
}

impl Totals {
    fn has_stopped_the_provider(&self) -> bool {
        self.faults.iter().any(|fault| stops_the_provider(&fault.finding))
    }
}

impl Request {
    /// A preview leaves nothing to delete, and takes two calls for each case.
    fn most_at_once(&self, is_only_previewed: bool) -> usize {
        match (self.is_live, is_only_previewed) {
            (true, _) => 10,
            (false, true) => 1000,
            (false, false) => 200,
        }
    }
}

pub fn stops_the_provider(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::Crash | Kind::Spin | Kind::Blocked | Kind::Memory)
}

pub fn is_same(a: &Finding, b: &Finding) -> bool {
    identity::is_same(a, b, Across::Inputs)
}

pub fn fuzz(runner: &Runner, request: &Request, say: &dyn Fn(&str)) -> Result<Totals, Error> {
    let scratch = tempfile::Builder::new().prefix(".fuzz").tempdir_in(runner.path()).context("cannot make a folder")?;
    let mut batches = BatchRunner::new(runner, request, scratch.path())?;
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &Seed::new(request.seed).bytes());
    let mut random = TestRunner::new_with_rng(Config { failure_persistence: None, ..Config::default() }, rng);

    let (mut time_left, mut repeats) = (request.time, Repeats::default());
    for round in 0.. {
        let began = Instant::now();
        batches.allow(time_left);
        let batch = generate(request, &batches.totals, &repeats, round, &mut random);
        let mut run = batches.run(&batch)?;
        time_left = time_left.saturating_sub(began.elapsed());
        batches.tally(&batch, &run);
        batches.tried.keys().for_each(|at| repeats.survived(batch.cases[*at].inputs_at(0)));
        batches.drop_if_slow(&batch, &mut run.findings, say)?;
        let mut fatal = run.findings.iter().filter(|finding| stops_the_provider(finding));
        if let Some(at) = fatal.find_map(|finding| batch.case_of(finding)) {
            repeats.stopped(batch.cases[at].inputs_at(run.steps.iter().take_while(|step| !step.failed).count()));
        }
        run.findings.sort_by_key(|finding| finding.kind != Kind::Orphan);
        for finding in run.findings {
            if let Some(known) = batches.totals.faults.iter_mut().find(|known| is_same(&known.finding, &finding)) {
                known.times += 1;
            } else if finding.kind == Kind::Orphan {
                // Every launch would wait for it, and no input plays a part.
                let document = batch.with(&batch.cases[..1]).document(&batches.request);
                batches.totals.faults.push(Fault { finding, document, times: 1 });
                waive_orphans(&mut batches.request.base_scenario, "it has a scenario of its own");
            } else if request.keep_going || !batches.totals.has_stopped_the_provider() {
                let (cases, headline) = (units::counted(batches.totals.cases, "case"), finding.message.lines().next());
                say(&format!("After {cases}: {}. Shrinking it.", headline.unwrap_or_default()));
                batches.allow(SHRINKING.max(request.time));
                let best =
                    Shrinker { batches: &mut batches, sought: &finding, best: batch.clone(), runs: 0 }.shrink()?;
                batches.totals.faults.push(Fault { finding, document: best.document(&batches.request), times: 1 });
            }
        }
        let Totals { cases, calls, why_stopped, .. } = &batches.totals;
        let is_hopeless = why_stopped.is_some()
            || !calls.methods.contains_key(&Method::Check) && !calls.methods.contains_key(&Method::Construct);
        let is_spent = time_left.is_zero() || *cases >= request.cases || runner.interrupts.happened();
        if is_hopeless || is_spent || batches.totals.has_stopped_the_provider() && !request.keep_going {
            break;
        }
    }
    Ok(batches.totals)
}

/// Early rounds have small inputs and common types.
fn generate(request: &Request, so_far: &Totals, repeats: &Repeats, round: usize, random: &mut TestRunner) -> Batch {
    use Operation::*;
    // A provider that has made nothing probably cannot, so it is asked to less often.
    let is_for_previews = round.is_multiple_of(4) || so_far.created == 0 && round % 4 != 1;
    let quick = request.without(&so_far.slow_types);
    let operations = match round {
        _ if request.preview_only || is_for_previews || quick.types.is_empty() => vec![Preview],
        1 => vec![Up, Again, Preview, Up, Refresh],
        _ => draw(Operation::sequences(), random),
    };
    let request = if operations == [Preview] { request } else { &quick };
    let types = &request.types[..request.types.len().min(4 << round.min(20))];
    // The cases after a crash are lost.
    let likely_reached = repeats.usual_run().map_or(usize::MAX, |run| (2 * run).max(50));
    let count = request.most_at_once(operations == [Preview]).min(50 * (round + 1)).min(likely_reached) as u64;
    let count = count.min(request.cases - so_far.cases);
    let last = (
        count.saturating_sub(1),
        operations.iter().rposition(|operation| operation.takes_inputs()).unwrap_or_default(),
    );
    let case = |index| {
        let token = &types[draw((0..types.len(), 0..types.len()).prop_map(|(a, b)| a.min(b)), random)];
        let size = draw(1..=(1 + round / 2).min(4), random);
        // Another fault may lie behind the same value. It is looked for where a crash costs no other case.
        let is_unwanted = |at, inputs: &Value| (index, at) != last && repeats.is_likely(inputs);
        cases::case(request, token, &operations, size, &is_unwanted, random)
    };
    let cases = (0..count).map(case).collect();
    Batch { operations, cases }
}
