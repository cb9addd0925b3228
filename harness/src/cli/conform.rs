//! `conform`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Context;
use checks::culprit;
use model::{
    Error, Kind, Rule,
    result::{RunResult, TypeStatus},
    units, urn,
};
use scenario::{Plan, Scenario};
use serde_json::{Value, json};

use super::{
    Status, print,
    proof::{self, Proof, ProofArgs},
    provider_args::{self, KnownProvider, ProviderArgs, SafetyArgs},
    shared::{Out, conclude},
};
use crate::{
    analyses::{
        fuzz::{self, probed},
        learn::{self, Learnt, LeftOut, Samples},
        provider_schema::sample::REVISION,
    },
    report::{progress, summary::Summary},
    sources::run::Runner,
    store,
};

/// Unless `--type` names them.
const MOST_TYPES: usize = 10;
/// Of the test of all types together.
const MOST_RESTARTS: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pulumi-stress conform --provider reference
  pulumi-stress conform --provider acme --type Bucket -- node provider.js")]
pub struct Args {
    #[command(flatten)]
    provider: ProviderArgs,
    #[command(flatten)]
    safety: SafetyArgs,
    /// The longest that the whole test may take
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = provider_args::positive_time)]
    time: Duration,
    #[command(flatten)]
    proof: ProofArgs,
    #[command(flatten)]
    out: Out,
}

/// What the scenarios of one command have in common.
struct Test {
    known: KnownProvider,
    /// The keys that each starts with.
    base_scenario: Value,
    /// Of each resource.
    options: Value,
    preview_only: bool,
    /// Of the next run. Each has its own, and so other names than what an earlier one may have left behind.
    seed: u64,
    proof: ProofArgs,
    began: Instant,
    /// For the search and all the runs.
    time: Duration,
}

pub fn run(Args { provider, safety, time, proof, out }: Args) -> Result<Status, Error> {
    proof.check()?;
    let (examples, mut runner) = (safety.examples()?, out.runner()?);
    let Some(known) = provider.read_schema(&mut runner)? else { return conclude(&mut runner) };
    let (mut document, options) =
        safety.base_scenario(&known, &format!("{}-conform", known.name), provider_args::CLOUD_TIMEOUT);
    document["limits"]["deadline"] = provider_args::spelt(time).into();
    provider.limits.add_to(&mut document);
    let preview_only = safety.is_preview_only(&provider);
    let (chosen, all) = (known.chosen(MOST_TYPES), known.types.len());
    if chosen.len() < all {
        let (count, all) = (chosen.len(), units::counted(all as u64, "type"));
        progress::say(&format!("Testing {count} of {all}; --type chooses others:\n  {}", chosen.join("\n  ")));
    }

    let (began, request) = (Instant::now(), known.learning(&provider, chosen, examples, &options, time / 3));
    let may_start_again = request.may_add_types;
    let mut learnt = learn::learn(&mut runner, request, &document, preview_only)?;
    // Inputs that crashed or hung the provider get a scenario of their own, so that the others are still tested.
    if !learnt.samples.has_accepted() {
        learnt.samples.0.extend(learnt.fatal.drain(..).flat_map(|more| more.0));
    }
    let seed = provider.seed;
    let mut test = Test { known, base_scenario: document, options, preview_only, seed, proof, began, time };
    let mut discarded = test.run_together(&mut runner, &mut learnt, may_start_again)?;
    for mut samples in learnt.fatal {
        samples.rename(test.seed);
        let stem = format!("fault-{}", samples.0.keys().next_back().map_or("", String::as_str));
        test.base_scenario["name"] = format!("{}-{stem}", test.known.name).into();
        let (scenario, file) = test.save(&runner, &stem, &samples)?;
        if test.has_time() && !runner.interrupts.happened() {
            let run = test.run(&mut runner, &scenario)?;
            test.report(&mut runner, run, samples, &file)?;
        } else {
            print(&format!("No time was left for this scenario: pulumi-stress run {}\n", file.display()))?;
        }
    }
    discarded.insert(0, learnt.run);
    discarded.iter_mut().try_for_each(|run| provider_args::keep_if_new(&mut runner, run))?;
    conclude(&mut runner)
}

/// The types whose crash or hang ended a test before the life cycles were complete.
fn culprits(run: &RunResult, runner: &Runner) -> Result<Option<(Kind, Vec<String>)>, Error> {
    if run.findings.iter().any(|finding| finding.rule == Some(Rule::BadInputCrash)) {
        return Ok(None);
    }
    let fault = store::history_of(run, runner.path())?.as_ref().and_then(culprit::of_run);
    Ok(fault.map(|fault| (fault.kind, fault.suspects.iter().map(|urn| urn::type_of(urn).into()).collect())))
}

impl Test {
    /// Whether it is worth starting another run.
    fn has_time(&self) -> bool {
        self.began.elapsed() < self.time.mul_f32(0.9)
    }

    /// Tests the samples, and again without the types that crash or hang the provider. Gives the runs that those ended.
    fn run_together(
        &mut self,
        runner: &mut Runner,
        learnt: &mut Learnt,
        may_start_again: bool,
    ) -> Result<Vec<RunResult>, Error> {
        let mut discarded = Vec::<RunResult>::new();
        loop {
            let (scenario, file) = self.save(runner, "scenario", &learnt.samples)?;
            if runner.interrupts.happened() {
                return Ok(discarded);
            }
            let mut run = self.run(runner, &scenario)?;
            let earlier = || discarded.iter().flat_map(|run| &run.findings);
            // A fault that two types show is not theirs.
            let is_repeated = run
                .findings
                .iter()
                .any(|now| fuzz::stops_the_provider(now) && earlier().any(|then| fuzz::is_same(now, then)));
            if may_start_again
                && !is_repeated
                && discarded.len() < MOST_RESTARTS
                && self.has_time()
                && !runner.interrupts.happened()
                && let Some((kind, types)) = culprits(&run, runner)?
                && learnt.set_aside(kind, &types)
            {
                progress::say(&format!("Testing again without {}", types.join(", ")));
                runner.folder.discard(&run)?;
                fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
                discarded.push(run);
                learnt.samples.rename(self.seed);
                continue;
            }
            for LeftOut { token, status, reason } in &learnt.left_out {
                if run.types.get(token) != Some(&TypeStatus::Tested) {
                    run.types.insert(token.clone(), *status);
                    run.type_reasons.insert(token.clone(), reason.clone());
                    run.notes.push(format!("not tested: {token}: {reason}"));
                }
            }
            self.report(runner, run, learnt.samples.clone(), &file)?;
            return Ok(discarded);
        }
    }

    /// Saves the samples' scenario as `STEM.yaml`.
    fn save(&self, runner: &Runner, stem: &str, samples: &Samples) -> Result<(Scenario, PathBuf), Error> {
        let mut document = self.base_scenario.clone();
        document["variables"] = json!({REVISION: 1});
        document["resources"] = samples.resources(&self.known.inputs, &self.options).into();
        let step = if self.preview_only { json!({"preview_only": true}) } else { json!({"update": {REVISION: 2}}) };
        document["steps"] = json!([{"conform": step}]);
        let scenario = provider_args::parse(&document)?;
        Ok((scenario, provider_args::save(runner.path(), stem, &yaml::to_string(&self.known.publishable(&document)))?))
    }

    /// Runs it in what is left of `--time`, but in no less than a third of that.
    fn run(&mut self, runner: &mut Runner, scenario: &Scenario) -> Result<RunResult, Error> {
        let left = self.time.saturating_sub(Duration::from_secs(self.began.elapsed().as_secs())).max(self.time / 3);
        let adjust = |plan: &mut Plan| {
            if plan.limits.deadline == self.time {
                plan.limits.deadline = left;
            }
        };
        let run = runner.run_adjusted(scenario, &Default::default(), self.seed, &adjust)?;
        runner.folder.store(&run)?;
        self.seed = self.seed.wrapping_add(1);
        Ok(run)
    }

    fn report(&self, runner: &mut Runner, mut run: RunResult, samples: Samples, file: &Path) -> Result<(), Error> {
        runner.folder.store(&run)?;
        let scripts = self.prove(runner, &mut run, samples)?;
        runner.folder.store(&run)?;
        let mut summary = Summary::of(&run, runner.path());
        summary.remarks.push(provider_args::preview_only_note(self.preview_only));
        if !scripts.is_empty() {
            summary.next_steps.push(format!("To show the faults with the Pulumi CLI alone:\n{}", scripts.join("\n")));
        }
        summary
            .next_steps
            .push(format!("To repeat this, or to edit its inputs:\npulumi-stress run {}", file.display()));
        print(&format!("{summary}\n"))
    }

    /// Writes a project for each finding that one can show, and gives the commands that run them.
    fn prove(&self, runner: &Runner, run: &mut RunResult, samples: Samples) -> Result<Vec<String>, Error> {
        let findings = Vec::from_iter(run.findings.iter().filter(|finding| finding.waived.is_none()));
        if findings.is_empty() {
            return Ok(Vec::new());
        }
        let history = store::history_of(run, runner.path())?.unwrap_or_default();
        let request = fuzz::Request {
            samples,
            base_scenario: self.base_scenario.clone(),
            options: self.options.clone(),
            inputs: self.known.inputs.clone(),
            preview_only: self.preview_only,
            ..Default::default()
        };
        let mut scripts = Vec::new();
        for (index, finding) in findings.into_iter().enumerate() {
            let Some(document) = probed::scenario_of(finding, &history, &request) else { continue };
            let name = proof::name_of(finding, index);
            let Proof { commands, confirmation } = self.proof.prove(runner, &self.known, &document, finding, &name)?;
            run.notes.extend(confirmation.map(|is_shown| checks::confirmation(&commands, is_shown)));
            scripts.push(format!("sh {commands}"));
        }
        Ok(scripts)
    }
}
