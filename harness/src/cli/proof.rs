//! The Pulumi YAML project that `conform` and `fuzz` write for a fault, and `--confirm`.

use anyhow::Context;
use model::{Error, Finding, spec::ProviderSource};
use scenario::{Bindings, Plan};
use serde_json::Value;

use super::provider_args::{self, KnownProvider};
use crate::{
    analyses::fuzz::{confirm, project},
    sources::run::Runner,
};

#[derive(clap::Args)]
pub struct ProofArgs {
    /// Run each fault's Pulumi YAML project under the real Pulumi CLI, and say whether that shows it too
    #[arg(long)]
    confirm: bool,
}

pub struct Proof {
    /// The path of the script that shows the fault.
    pub commands: String,
    /// If the script was run: whether the Pulumi CLI showed the fault, where it has a way to.
    pub confirmation: Option<Option<bool>>,
}

/// "secret-leak-2", for the files of the `index`th fault.
pub fn name_of(finding: &Finding, index: usize) -> String {
    format!("{}-{}", finding.rule.map_or(finding.kind.to_string(), |rule| rule.to_string()), index + 1)
}

impl ProofArgs {
    /// So that a missing CLI is known before the work, and not after it.
    pub fn check(&self) -> Result<(), Error> {
        if self.confirm { confirm::require_cli() } else { Ok(()) }
    }

    /// `document` is the scenario that shows `finding`.
    pub fn prove(
        &self,
        runner: &Runner,
        known: &KnownProvider,
        document: &Value,
        finding: &Finding,
        name: &str,
    ) -> Result<Proof, Error> {
        let plan =
            provider_args::parse(document)?.plan(&Bindings { tmp: runner.path().into(), ..Bindings::default() })?;
        let folder = provider_args::free_path(runner.path(), &format!("{name}-project"), "");
        let project = project::write(
            &known.publishable(document),
            &document["providers"],
            finding,
            &plugin_command(&plan)?,
            &folder,
        )?;
        let confirmation = (self.confirm && !runner.interrupts.happened())
            .then(|| confirm::confirm(runner, &project, document, finding, &plan.limits))
            .transpose()?;
        Ok(Proof { commands: folder.join(project::COMMANDS).display().to_string(), confirmation })
    }
}

/// The command that starts the plan's provider, from any folder.
fn plugin_command(plan: &Plan) -> anyhow::Result<Vec<String>> {
    let (package, spec) = plan.steps[0].stack.providers.first().context("the scenario has no provider")?;
    Ok(match &spec.source {
        ProviderSource::Command(command) => command.clone(),
        ProviderSource::Reference => vec![std::env::current_exe()?.display().to_string(), "provider".into()],
        _ => vec![host::plugin::locate::provider(package, spec)?.display().to_string()],
    })
}
