//! `conform`.

use std::time::Duration;

use model::{Error, result::RunResult, units};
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
        learn::{self, Learnt, Samples},
        provider_schema::sample::REVISION,
    },
    report::{progress, summary::Summary},
    sources::run::Runner,
    store,
};

/// Unless `--type` names them.
const MOST_TYPES: usize = 10;
/// Providers poll until a resource has settled, and for some that takes minutes even on a local stand-in.
const TIMEOUT: Duration = Duration::from_secs(180);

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
    seed: u64,
    proof: ProofArgs,
}

pub fn run(Args { provider, safety, time, proof, out }: Args) -> Result<Status, Error> {
    proof.check()?;
    let (examples, mut runner) = (safety.examples()?, out.runner()?);
    let Some(known) = provider.read_schema(&mut runner)? else { return conclude(&mut runner) };
    let (mut document, options) = safety.base_scenario(&known, &format!("{}-conform", known.name), TIMEOUT);
    document["limits"]["deadline"] = provider_args::spelt(time).into();
    provider.limits.add_to(&mut document);
    let preview_only = safety.is_preview_only(&provider);
    let (chosen, all) = (known.chosen(MOST_TYPES), known.types.len());
    if chosen.len() < all {
        let (count, all) = (chosen.len(), units::counted(all as u64, "type"));
        progress::say(&format!("Testing {count} of {all}; --type chooses others:\n  {}", chosen.join("\n  ")));
    }

    let request = known.learning(&provider, chosen, examples, &options, time / 3);
    let Learnt { mut samples, mut fatal, runs } = learn::learn(&mut runner, request, &document, preview_only)?;
    // Inputs that crashed or hung the provider get a scenario of their own, so that the others are still tested.
    if !samples.0.values().any(|sample| sample.is_accepted) {
        samples.0.extend(fatal.drain(..).flat_map(|more| more.0));
    }
    let mut test = Test { known, base_scenario: document, options, preview_only, seed: provider.seed, proof };
    test.run(&mut runner, "scenario", samples)?;
    for samples in fatal {
        let stem = format!("fault-{}", samples.0.keys().next_back().map_or("", String::as_str));
        test.base_scenario["name"] = format!("{}-{stem}", test.known.name).into();
        test.run(&mut runner, &stem, samples)?;
    }
    provider_args::keep_if_new(&mut runner, &runs)?;
    conclude(&mut runner)
}

impl Test {
    /// Saves the samples' scenario as `STEM.yaml`, and runs it.
    fn run(&self, runner: &mut Runner, stem: &str, samples: Samples) -> Result<(), Error> {
        let mut document = self.base_scenario.clone();
        document["variables"] = json!({REVISION: 1});
        document["resources"] = samples.resources(&self.known.inputs, &self.options).into();
        let step = if self.preview_only { json!({"preview_only": true}) } else { json!({"update": {REVISION: 2}}) };
        document["steps"] = json!([{"conform": step}]);
        let scenario = provider_args::parse(&document)?;
        let file = provider_args::save(runner.path(), stem, &yaml::to_string(&self.known.publishable(&document)))?;
        if runner.interrupts.happened() {
            return Ok(());
        }
        let mut run = runner.run(&scenario, &Default::default(), self.seed)?;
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
