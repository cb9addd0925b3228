//! `fuzz`.

use std::time::Duration;

use console::style;
use model::{
    Error, Finding,
    result::{Leftover, RunResult},
    text::printable,
    timeline::{EventKind, RunInfo},
    units,
};
use scenario::Variables;

use super::{
    Status, print,
    shared::{Out, conclude},
    subject::{self, Conduct, Subject},
};
use crate::{
    analyses::fuzz::{self, Fault, Outcome, Request},
    report::summary,
    sources::run::{Runner, run_info},
};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pulumi-stress fuzz --provider kubernetes
  pulumi-stress fuzz --provider acme --time 10m --keep-going -- node provider.js")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    conduct: Conduct,
    /// How long to search; shrinking a fault comes on top
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = subject::positive_time)]
    time: Duration,
    /// Stop after this many generated resources
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cases: Option<u64>,
    /// Go on after the first fault
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    out: Out,
}

pub fn run(Args { subject, conduct, time, cases, keep_going, out }: Args) -> Result<Status, Error> {
    let mut runner = out.runner()?;
    let Some(known) = subject.meet(&mut runner)? else { return conclude(&runner) };
    let name = format!("{}-fuzz", known.name);
    let (frame, options) = conduct.frame(&known, &name, TIMEOUT);
    let preview_only = conduct.is_preview_only(&subject)?;
    // A component's inputs tend to be files to read and addresses to fetch.
    let mut types = known.types.clone();
    let is_custom = |token: &String| !known.package.resources[token].is_component;
    if !known.are_types_named && types.iter().any(is_custom) {
        types.retain(is_custom);
    }
    let request = Request {
        package: known.package.clone(),
        types,
        frame,
        options,
        inputs: known.inputs.clone(),
        preview_only,
        is_live: subject.inherits() && !preview_only,
        seed: subject.seed,
        time,
        cases: cases.unwrap_or(u64::MAX),
        keep_going,
    };
    let title = format!("Fuzzing {} for {}, with seed {}", known.name, subject::spelt(time), subject.seed);
    print(&format!("{}\n", style(printable(&title)).bold()))?;

    // The search is a run of its own, so that even a kill leaves a result.
    let recorder = runner.folder.begin(RunInfo { seed: subject.seed, ..run_info(&name) })?;
    recorder.record(EventKind::StepStarted { name: "fuzz".into() });
    let mut outcome = fuzz::fuzz(&runner, &request, &|line| _ = print(&format!("{}\n", printable(line))))?;
    let (search, faults) = (runner.folder.results.runs.pop(), outcome.faults.len() as u64);
    for (number, fault) in std::mem::take(&mut outcome.faults).into_iter().enumerate() {
        if let Some(finding) = show(&mut runner, &request, fault, number + 1)? {
            recorder.record(EventKind::Fault(Box::new(finding)));
        }
    }
    runner.folder.results.runs.extend(search);
    events(outcome, &request, faults > 0).into_iter().for_each(|what| recorder.record(what));
    if runner.interrupts.happened() {
        recorder.record(EventKind::Interrupted);
    }
    let search = runner.folder.end(&recorder)?;
    let mut text = summary::render(&search, runner.path());
    if faults > 0 {
        // The search's own verdict says nothing of the faults, which are runs of their own.
        let (faults, cases) = (units::counted(faults, "fault"), units::counted(search.resources, "case"));
        let verdict = format!("{} {}: {faults} in {cases}", style("FAIL").red().bold(), summary::title(&search));
        text = text.replace(&summary::verdict(&search), &verdict);
    }
    print(&format!("\n{text}\n"))?;
    conclude(&runner)
}

/// Saves a fault's scenario and runs it. Gives the finding back if that run does not show it.
fn show(runner: &mut Runner, request: &Request, fault: Fault, number: usize) -> Result<Option<Finding>, Error> {
    let Fault { mut finding, mut document, times } = fault;
    let name = format!("{}-{number}", finding.rule.map_or(finding.kind.to_string(), |rule| rule.to_string()));
    document["name"] = format!("{}-{name}", request.frame["name"].as_str().unwrap_or_default()).into();
    let stem = if number == 1 { "scenario" } else { &name };
    let file = subject::save(runner.path(), stem, &yaml::to_string(&subject::publishable(&document)))?;
    let mut shown = None;
    if !runner.interrupts.happened() {
        let run: RunResult = runner.run(&subject::parse(&document)?, &Variables::new(), request.seed)?;
        shown = run.findings.iter().find(|found| fuzz::is_same(&finding, found)).map(|found| {
            summary::finding(found, &runner.path().join(run.folder.as_deref().unwrap_or_default())).join("\n")
        });
    }
    let (times, file) = (units::counted(times, "time"), file.display());
    let repeat = format!("met {times}; to repeat it: pulumi-stress run {file} --seed {}", request.seed);
    match shown {
        Some(shown) => print(&format!("\n{shown}\n    {repeat}\n")).map(|()| None),
        None => {
            finding.evidence.clear();
            finding.add_line(format!("{repeat}\nit may take several runs"));
            Ok(Some(finding))
        }
    }
}

/// What the search did, for its run.
fn events(outcome: Outcome, request: &Request, has_faults: bool) -> Vec<EventKind> {
    let Outcome { cases, accepted, created, types, calls, left_behind, refusal, obstacle, .. } = outcome;
    let changes = [("accepted".into(), accepted), ("refused".into(), cases - accepted)].into();
    let coverage = format!("tried {} of {}", types.len(), units::counted(request.types.len() as u64, "type"));
    let mut events = vec![
        EventKind::Calls(Box::new(calls)),
        EventKind::StepEnded { resources: cases, changes, failed: false },
        EventKind::Note { text: coverage },
    ];
    if created == 0 {
        events.push(EventKind::Note { text: "not tested: all that needs a resource, since none was created".into() });
    }
    events.extend(left_behind.into_iter().map(|Leftover { urn, id }| EventKind::LeftBehind { urn, id }));
    let untested = || format!("nothing was tested: the provider accepted no resource\n{}", refusal.unwrap_or_default());
    let reason = obstacle.or_else(|| (accepted == 0 && !has_faults).then(untested));
    events.extend(reason.map(|reason| EventKind::Inconclusive { reason }));
    events
}
