//! Flags and endings that several commands have.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use model::{Error, Verdict};
use scenario::{Limit, Scenario, Variables};
use serde_json::Value;

use super::{Status, print};
use crate::{
    report::progress::Progress,
    sources::run::{Interrupts, Runner},
    store::{RESULT_FILE, ResultsFolder},
};

#[derive(clap::Args)]
pub struct Out {
    /// The folder for the results [default: a new folder in pulumi-stress-results]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Out {
    pub fn given(&self) -> Option<&Path> {
        self.out.as_deref()
    }

    pub fn folder(&self) -> Result<ResultsFolder, Error> {
        let fresh = || {
            let time = format!("{:.0}", jiff::Timestamp::now()).replace(':', "");
            let names = (1..).map(|attempt| if attempt == 1 { time.clone() } else { format!("{time}-{attempt}") });
            // Making the folder claims its name, against a command that starts in the same second.
            let parent = Path::new("pulumi-stress-results");
            _ = fs::create_dir(parent);
            let is_taken =
                |path: &PathBuf| fs::create_dir(path).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
            names.map(|name| parent.join(name)).find(|path| !is_taken(path))
        };
        ResultsFolder::open(&self.out.clone().or_else(fresh).unwrap_or_default())
    }

    /// A runner that shows its progress and stops on Ctrl-C.
    pub fn runner(&self) -> Result<Runner, Error> {
        let (interrupts, listener) = (Interrupts::from_signals()?, Box::new(Progress::default()));
        Ok(Runner {
            folder: self.folder()?,
            interrupts,
            listener,
            executable: std::env::current_exe().ok(),
            allows_changes: false,
            profile: false,
        })
    }
}

#[derive(clap::Args)]
pub struct LimitArgs {
    /// Override a limit, such as stall=2m or memory=1GiB; repeatable
    #[arg(long = "limit", value_name = "KEY=VALUE")]
    pub given: Vec<Limit>,
}

impl LimitArgs {
    /// Puts them in the document of a scenario.
    pub fn add_to(&self, document: &mut Value) {
        self.given.iter().for_each(|limit| document["limits"][limit.key()] = limit.value());
    }
}

#[derive(clap::Args)]
pub struct SeverityArgs {
    /// Treat the findings of a rule or of a kind as warnings, as in orphan=REASON; repeatable
    #[arg(long, value_name = "NAME=REASON", value_parser = waiver)]
    waive: Vec<Value>,
    /// Fail on warnings too, unless they are waived
    #[arg(long)]
    strict: bool,
}

fn waiver(text: &str) -> Result<Value, String> {
    let pair = text.split_once('=').filter(|(_, reason)| !reason.trim().is_empty());
    let (name, reason) = pair.ok_or("expected RULE=REASON or KIND=REASON")?;
    let key = match (
        serde_json::from_value::<model::Rule>(name.into()),
        serde_json::from_value::<model::Kind>(name.into()),
    ) {
        (Ok(_), _) => "rule",
        (_, Ok(_)) => "kind",
        (Err(no_rule), Err(no_kind)) => {
            return Err(format!(
                "{}; {}",
                no_rule.to_string().replace("variant", "rule"),
                no_kind.to_string().replace("variant", "kind")
            ));
        }
    };
    Ok(serde_json::json!({key: name, "reason": reason}))
}

impl SeverityArgs {
    /// Puts them in the document of a scenario that has neither key.
    pub fn add_to(&self, document: &mut Value) {
        if !self.waive.is_empty() {
            document["waive"] = crate::analyses::provider_schema::literal(&self.waive.clone().into());
        }
        if self.strict {
            document["strict"] = true.into();
        }
    }
}

#[derive(clap::Args)]
pub struct Settings {
    /// Override a variable of the scenario; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = scenario::parse_assignment)]
    set: Vec<(String, Value)>,
    /// The seed for generated values, providers' random seeds and jitter
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// Let steps change and delete the real resources of the scenario's `state`
    #[arg(long)]
    pub allow_changes: bool,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    severities: SeverityArgs,
}

impl Settings {
    /// Reads a scenario, and gives it what `--limit`, `--waive` and `--strict` say.
    pub fn load(&self, path: &Path) -> Result<Scenario, Error> {
        self.load_with(path, &Default::default())
    }

    /// The same, with the options for the case that `path` is a Pulumi project.
    pub fn load_with(&self, path: &Path, options: &scenario::ProjectOptions) -> Result<Scenario, Error> {
        let project = scenario::project_file(path).map(|file| super::project::load(&file, options));
        let SeverityArgs { waive, strict } = &self.severities;
        Ok(project
            .unwrap_or_else(|| Scenario::load(path))?
            .with_limits(&self.limits.given)
            .with_severities(waive, *strict))
    }

    /// The values of `--set`, each of which at least one of the scenarios must have a use for.
    pub fn overrides(&self, scenarios: &[Scenario]) -> Result<Variables, Error> {
        match self.set.iter().find(|(name, _)| !scenarios.iter().any(|scenario| scenario.declares(name))) {
            Some((name, _)) => Err(Error::BadInput(format!("--set {name}: no scenario has a variable of that name"))),
            None => Ok(self.set.iter().cloned().collect()),
        }
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Status::Pass,
            Verdict::Fail => Status::Fail,
            Verdict::Inconclusive => Status::Inconclusive,
        }
    }
}

/// Saves the results, says where they are, and gives the status of the worst run.
pub fn conclude(runner: &mut Runner) -> Result<Status, Error> {
    runner.folder.save()?;
    print(&format!("Results: {}\n", runner.path().join(RESULT_FILE).display()))?;
    let worst = runner.folder.results().runs.iter().map(|run| Status::from(run.verdict)).max();
    Ok(if runner.interrupts.happened() { Status::Interrupted } else { worst.unwrap_or(Status::Pass) })
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = scenario::parse_duration(text)?;
    if time.is_zero() { Err("it must be longer than zero".into()) } else { Ok(time.min(YEAR)) }
}
