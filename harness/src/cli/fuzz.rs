//! `fuzz`.

use std::time::Duration;

use model::{
    Error,
    result::Leftover,
    timeline::{EventKind, FuzzSummary, RunInfo, UnrepeatedFault, WorkloadEvent},
    units,
};
use scenario::Variables;

use super::{
    Status, print,
    proof::{self, Proof, ProofArgs},
    provider_args::{self, ProviderArgs, SafetyArgs},
    shared::{Out, conclude},
};
use crate::{
    analyses::{
        fuzz::{self, Fault, Request, Totals, slow},
        learn,
    },
    report::{
        progress,
        summary::{self, Block, Shown, Summary},
    },
    sources::run::{Runner, run_info},
    store,
};

/// Unless `--type` names them, accepted inputs are sought for this many of the commonest types.
const MOST_TYPES_LEARNT: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pulumi-stress fuzz --provider kubernetes
  pulumi-stress fuzz --provider acme --time 10m --keep-going -- node provider.js")]
pub struct Args {
    #[command(flatten)]
    provider: ProviderArgs,
    #[command(flatten)]
    safety: SafetyArgs,
    /// How long to search, not counting the time to shrink a fault
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = provider_args::positive_time)]
    time: Duration,
    /// Stop after this many generated resources
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cases: Option<u64>,
    /// Continue after a fault that stops the provider, such as a crash
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    proof: ProofArgs,
    #[command(flatten)]
    out: Out,
}

pub fn run(Args { provider, safety, time, cases, keep_going, proof, out }: Args) -> Result<Status, Error> {
    proof.check()?;
    let (examples, mut runner) = (safety.examples()?, out.runner()?);
    let Some(known) = provider.read_schema(&mut runner)? else { return conclude(&mut runner) };
    let name = format!("{}-fuzz", known.name);
    let (mut base_scenario, options) = safety.base_scenario(&known, &name, slow::TIMEOUT);
    provider.limits.add_to(&mut base_scenario);
    let preview_only = safety.is_preview_only(&provider);
    // A component's inputs tend to be files to read and addresses to fetch.
    let mut types = known.types.clone();
    let is_custom = |token: &String| !known.package.resources[token].is_component;
    if !known.are_types_named && types.iter().any(is_custom) {
        types.retain(is_custom);
    }
    let learnt = &types[..types.len().min(if known.are_types_named { usize::MAX } else { MOST_TYPES_LEARNT })];
    let least_timeout = safety.least_timeout();
    let learning = learn::Request { least_timeout, ..known.learning(&provider, learnt, examples, &options, time) };
    let learn::Learnt { samples, run: mut trials, .. } =
        learn::learn(&mut runner, learning, &base_scenario, preview_only)?;
    let trial_history = store::history_of(&trials, runner.path())?.filter(|_| !least_timeout.is_zero());
    // The search for inputs has waited in vain, so another long wait would show nothing new.
    let is_always_blocked = trials.findings.iter().any(slow::may_be_slow) && !samples.has_accepted();
    let request = Request {
        samples,
        package: known.package.clone(),
        types,
        base_scenario,
        options,
        inputs: known.inputs.clone(),
        preview_only,
        is_live: provider.inherits() && !preview_only,
        seed: provider.seed,
        time,
        cases: cases.unwrap_or(u64::MAX),
        keep_going,
        least_timeout: if is_always_blocked { Duration::ZERO } else { least_timeout },
        slow_types: trial_history.as_ref().map(slow::types).unwrap_or_default(),
    };
    let title = format!("Fuzzing {} for {}, with seed {}", known.name, provider_args::spelt(time), provider.seed);
    progress::say(&title);

    // The search is a run of its own, so that even a kill leaves a result.
    let recording = runner.folder.begin(RunInfo { seed: provider.seed, ..run_info(&name) })?;
    let recorder = &recording.recorder;
    recorder.record(EventKind::StepStarted { name: "fuzz".into() });
    let mut totals = fuzz::fuzz(&runner, &request, &progress::say)?;
    let (faults, mut unrepeated, mut shown) = (totals.faults.len() as u64, Vec::new(), Vec::new());
    for (number, fault) in std::mem::take(&mut totals.faults).into_iter().enumerate() {
        let (finding, document) = (fault.finding.clone(), fault.document.clone());
        let name = proof::name_of(&finding, number);
        let mut lines = Block::new();
        unrepeated.extend(repeat(&mut runner, &known, &request, fault, &name, number == 0, &mut lines)?);
        let Proof { commands, confirmation } = proof.prove(&runner, &known, &document, &finding, &name)?;
        let subject = if lines.is_empty() { format!("  to show {name}") } else { "    to show it".into() };
        lines.push(format!("{subject} with the Pulumi CLI alone: sh {commands}"));
        shown.push(lines);
        if let Some(is_shown) = confirmation {
            recorder.record(EventKind::Workload(WorkloadEvent::Confirmation { commands, is_shown }));
        }
    }
    events(totals, &request, faults, unrepeated).into_iter().for_each(|what| recorder.record(what));
    if runner.interrupts.happened() {
        recorder.record(EventKind::Interrupted);
    }
    let search = recording.end();
    // It is listed after the runs of its faults.
    runner.folder.discard(&search)?;
    runner.folder.store(&search)?;
    let mut summary = Summary::of(&search, runner.path());
    summary.findings.extend(shown);
    summary.remarks.push(provider_args::preview_only_note(preview_only));
    if faults > 0 {
        // The search's own verdict says nothing of the faults, which are runs of their own.
        let (faults, cases) = (units::counted(faults, "fault"), units::counted(search.resources, "case"));
        summary.headline = format!("{} {}: {faults} in {cases}", Shown::Fail.styled(), summary::title(&search));
        let steps = runner.folder.results().runs.iter().flat_map(checks::next_steps);
        summary.next_steps = indexmap::IndexSet::<String>::from_iter(steps).into_iter().collect();
    }
    print(&format!("{summary}\n"))?;
    provider_args::keep_if_new(&mut runner, &mut trials)?;
    conclude(&mut runner)
}

/// Saves a fault's scenario and runs it. Adds the finding to `lines`, or gives the fault back if that run lacks it.
fn repeat(
    runner: &mut Runner,
    known: &provider_args::KnownProvider,
    request: &Request,
    fault: Fault,
    name: &str,
    is_first: bool,
    lines: &mut Block,
) -> Result<Option<UnrepeatedFault>, Error> {
    let Fault { finding, mut document, times } = fault;
    document["name"] = format!("{}-{name}", request.base_scenario["name"].as_str().unwrap_or_default()).into();
    let stem = if is_first { "scenario" } else { name };
    let file = provider_args::save(runner.path(), stem, &yaml::to_string(&known.publishable(&document)))?;
    let mut shown = None;
    if !runner.interrupts.happened() {
        let run = runner.run(&provider_args::parse(&document)?, &Variables::new(), request.seed)?;
        runner.folder.store(&run)?;
        shown = run
            .findings
            .iter()
            .find(|found| fuzz::is_same(&finding, found))
            .map(|found| summary::finding(found, &summary::folder_of(&run, runner.path())));
    }
    let scenario = file.display().to_string();
    let Some(shown) = shown else { return Ok(Some(UnrepeatedFault { finding, times, scenario })) };
    lines.extend(shown);
    lines.push(format!("    {}", checks::how_to_repeat(times, &scenario, request.seed)));
    Ok(None)
}

/// What the search did, for its run.
fn events(totals: Totals, request: &Request, faults: u64, unrepeated: Vec<UnrepeatedFault>) -> Vec<EventKind> {
    let Totals { cases, accepted, creates_tried, created, calls, left_behind, refusal, why_stopped, .. } = totals;
    let changes = [("accepted".into(), accepted), ("refused".into(), cases - accepted)].into();
    let (types_tried, types) = (totals.types.len() as u64, request.types.len() as u64);
    let Totals { well_typed, types: accepted_by_type, mut refusals, slow_types, .. } = totals;
    refusals.retain(|token, _| accepted_by_type.get(token) == Some(&false));
    let untried = request
        .package
        .choose(&[])
        .unwrap_or_default()
        .into_iter()
        .filter(|token| !accepted_by_type.contains_key(*token));
    let not_chosen = WorkloadEvent::NotChosen { types: untried.map(Into::into).collect() };
    let summary = FuzzSummary {
        well_typed,
        accepted_by_type,
        types_tried,
        types,
        accepted,
        creates_tried,
        created,
        refusal,
        faults,
        unrepeated,
        slow_types,
    };
    let mut events = vec![
        EventKind::Calls(Box::new(calls)),
        EventKind::StepEnded { resources: cases, changes, failed: false },
        EventKind::Fuzz(Box::new(summary)),
    ];
    events.extend(refusals.into_values().chain([not_chosen]).map(EventKind::Workload));
    events.extend(left_behind.into_iter().map(|Leftover { urn, id }| EventKind::LeftBehind { urn, id }));
    events.extend(why_stopped.map(|reason| EventKind::Inconclusive { reason }));
    events
}
