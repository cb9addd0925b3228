//! Runs a fault's project under the real Pulumi CLI, and sees whether the fault shows there too.

use std::{ffi::OsString, fs, sync::Arc, time::Duration};

use anyhow::Context;
use host::process::{Launch, Sandbox, Supervisor};
use model::{Error, Finding, Kind, Limits, Role, Rule, spec::Environment, timeline::RunInfo};
use parking_lot::Mutex;
use pulumi_stress_proto::special;
use serde_json::Value;

use super::project::{COMMANDS, Project};
use crate::{
    engine::children::is_of_lost_child,
    sources::{
        grpc_log,
        run::{Runner, block_on, run_info},
    },
    store::ResultsFolder,
};

/// Beside the project.
const OUTPUT: &str = "output.txt";
/// For all commands together, beyond the time in which the scenario's own calls count as stuck.
const COMMANDS_TIME: Duration = Duration::from_secs(90);

/// What the commands did.
struct Observed {
    /// None if they had to be killed.
    code: Option<i32>,
    output: String,
    has_orphans: bool,
    /// The gRPC status of each failed call of the finding's method.
    errors: Vec<String>,
    /// A response of that method lists inputs that the provider refuses.
    has_failures: bool,
    /// A call of that method had no response.
    is_unanswered: bool,
}

/// Fails unless the CLI and its YAML host can be had.
pub fn require_cli() -> Result<(), Error> {
    let missing = |_| Error::Inconclusive("--confirm needs the Pulumi CLI: put `pulumi` on PATH".into());
    which::which("pulumi").map(drop).map_err(missing)
}

/// Whether the CLI shows the fault. None for a fault that leaves no trace there. `document` is its scenario.
pub fn confirm(
    runner: &Runner,
    project: &Project,
    document: &Value,
    finding: &Finding,
    limits: &Limits,
) -> Result<Option<bool>, Error> {
    let seen = observe(runner, project, document, finding, limits)?;
    Ok(Some(match finding.kind {
        Kind::Orphan => seen.has_orphans,
        // A bridge outlives its child, and passes on what its own gRPC client says of that.
        Kind::Crash => seen.errors.iter().any(|code| code == "Unavailable") || is_of_lost_child(&seen.output),
        Kind::Spin | Kind::Blocked => seen.code.is_none() && seen.is_unanswered,
        Kind::Error => !seen.errors.is_empty(),
        Kind::PerpetualDiff => seen.output.contains("no changes were expected"),
        Kind::SecretLeak => {
            let secrets = special::descendants(document).filter_map(|value| value.get("fn::secret"));
            let mut texts = secrets.flat_map(special::descendants).filter_map(Value::as_str);
            texts.any(|text| secrets::find::is_distinctive(text) && seen.output.contains(text))
        }
        Kind::Contract if matches!(finding.rule, Some(Rule::UnknownRefused | Rule::SecretRefused)) => {
            seen.has_failures || !seen.errors.is_empty()
        }
        Kind::Contract if finding.rule.is_some_and(|rule| rule.is_enforced()) => {
            seen.code != Some(0) && seen.errors.is_empty()
        }
        _ => return Ok(None),
    }))
}

/// The commands get the environment that the provider has under the harness.
fn observe(
    runner: &Runner,
    project: &Project,
    document: &Value,
    finding: &Finding,
    limits: &Limits,
) -> Result<Observed, Error> {
    let sandbox = Sandbox::create().context("cannot make a temporary folder")?;
    let providers = document["providers"].as_object().into_iter().flat_map(|all| all.values());
    let inherit = providers
        .filter_map(|keys| keys["inherit_env"].as_array())
        .flatten()
        .filter_map(|name| Some(name.as_str()?.to_owned()));
    let log = sandbox.scratch().join("grpc.jsonl");
    let mut env = sandbox.environment(&Environment { inherit: inherit.collect(), ..Environment::default() });
    env.insert("PULUMI_DEBUG_GRPC".into(), log.clone().into());
    env.extend(project.secrets.iter().map(|(name, value)| (OsString::from(name), value.into())));

    let limits = Limits { exit: limits.exit.min(Duration::from_secs(1)), ..limits.clone() };
    let time = COMMANDS_TIME + limits.stall;
    let recording =
        ResultsFolder::open(&sandbox.scratch().join("run"))?.begin(RunInfo { limits, ..run_info("confirm") })?;
    let recorder = recording.recorder.clone();
    project.secrets.iter().for_each(|(_, secret)| recorder.add_secret(secret));
    let (id, output) = (recorder.new_process_id(), Arc::new(Mutex::new(String::new())));
    let lines = output.clone();
    let launch = Launch {
        id,
        name: "pulumi".into(),
        role: Role::Engine,
        program: "sh".into(),
        args: vec![std::path::absolute(project.folder.join(COMMANDS)).context("cannot find the project")?.into()],
        cwd: sandbox.tmp().into(),
        env,
        on_line: Some(Box::new(move |_, line| *lines.lock() += &format!("{line}\n"))),
        inspector: None,
    };
    let (supervisor, interrupted) = (Supervisor::new(recorder.clone()), &runner.interrupts.first);
    let process = supervisor.spawn(launch).context("cannot start sh")?;
    let exit = block_on(|| async {
        let exit =
            interrupted.run_until_cancelled(tokio::time::timeout(time, process.exited())).await.and_then(Result::ok);
        exit.is_none().then(|| process.kill());
        process.gone().await;
        exit
    })?;

    let output = std::mem::take(&mut *output.lock());
    let file = project.folder.join(OUTPUT);
    fs::write(&file, recorder.mask(&output)).with_context(|| format!("cannot write {}", file.display()))?;
    let has_orphans =
        recorder.with_history(|history| history.processes.get(&id).is_some_and(|record| !record.orphans.is_empty()));
    let (mut errors, mut has_failures, mut open) = (Vec::new(), false, 0);
    let read = grpc_log::read(&log, |entry| {
        if entry.service() == grpc_log::Service::Provider
            && finding.method.as_ref().is_none_or(|method| method == entry.method().name())
        {
            errors.extend(entry.error().map(|(code, _)| code.to_owned()));
            has_failures |= entry.response_tree()["failures"].get(0).is_some();
            open += i64::from(entry.phase() == grpc_log::Phase::Started)
                - i64::from(entry.phase() == grpc_log::Phase::Completed);
        }
    });
    read.map_err(|_| Error::Inconclusive(format!("the Pulumi CLI made no call; {} has its output", file.display())))?;
    Ok(Observed {
        code: exit.and_then(|exit| exit.code),
        output,
        has_orphans,
        errors,
        has_failures,
        is_unanswered: open > 0,
    })
}
