//! Programs in any other language, which run under that language's own `pulumi-language-NAME`.

use std::{env, path::PathBuf};

use anyhow::Context;
use model::spec::LanguageRun;

use super::{Command, Host, Hosting, project::Project};
use crate::plugin::locate;

/// Where toolchains and their packages are, and where that is below the user's home if the variable is not set.
const TOOLCHAINS: [(&str, Option<&str>); 4] = [
    ("JAVA_HOME", None),
    ("GRADLE_USER_HOME", Some(".gradle")),
    ("DOTNET_ROOT", None),
    ("NUGET_PACKAGES", Some(".nuget/packages")),
];

/// A host may load a provider itself, for its schema, and would download one that is missing.
const NO_DOWNLOADS: &str = "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION";

pub struct LanguageHost(PathBuf);

pub fn prepare(project: &Project) -> anyhow::Result<LanguageHost> {
    locate::language_host(&project.language).map(LanguageHost)
}

impl Host for LanguageHost {
    fn command(&self, project: &Project, hosting: &Hosting) -> anyhow::Result<Command> {
        let run = LanguageRun {
            host: self.0.clone(),
            address: hosting.address.clone(),
            organization: hosting.organization.clone(),
            project: hosting.project.clone(),
            stack: hosting.stack.clone(),
            root: project.root.clone(),
            entry: project.entry.clone(),
            options: project.raw_options.clone(),
            dry_run: hosting.dry_run,
            parallel: hosting.parallel,
        };
        let place = |(name, usual): (&'static str, Option<&str>)| {
            let usual = || Some(env::home_dir()?.join(usual?)).filter(|folder| folder.is_dir()).map(Into::into);
            Some((name, env::var_os(name).or_else(usual)?))
        };
        Ok(Command {
            program: hosting
                .executable
                .clone()
                .context("a language host needs the pulumi-stress executable on PATH")?,
            args: vec!["language-host".into(), serde_json::to_string(&run)?.into()],
            env: TOOLCHAINS.into_iter().filter_map(place).chain([(NO_DOWNLOADS, "true".into())]).collect(),
            facts: [("host".to_owned(), format!("pulumi-language-{}", project.language))].into(),
            ..Command::default()
        })
    }
}
