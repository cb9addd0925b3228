//! Starts a provider's process or attaches to one, and connects to it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use host::{
    plugin::locate,
    process::{Launch, Measured, Process},
    program::Probed,
    stack_source::{FAULTHANDLER_SWITCH, node},
};
use model::{
    Role,
    spec::{ProviderSource, ProviderSpec},
    timeline::{EngineEvent, EventKind, Outlet, ProcessId},
};
use pulumi_stress_proto::rpc::ProviderHandshakeResponse;
use tokio::time::sleep;

use super::{
    Deployment, Failed, marshal,
    plugin::{EXIT_GRACE, Plugin, RETRY},
    services::Services,
};
use crate::rpc::{Connection, Peer, Traffic};

/// How long Pulumi waits for a port that nobody listens on yet.
const DIAL: Duration = Duration::from_secs(10);

struct Launcher<'a> {
    deployment: &'a Deployment,
    package: &'a str,
    spec: &'a ProviderSpec,
    process: ProcessId,
}

/// Starts a provider for `package`, and gives its response to Handshake, if it has that method.
pub async fn start(
    deployment: &Arc<Deployment>,
    package: &str,
    spec: &ProviderSpec,
    env_var_mappings: &BTreeMap<String, String>,
) -> Result<(Arc<Plugin>, Option<ProviderHandshakeResponse>), Failed> {
    let (engine, control) = (&deployment.engine, &deployment.control);
    let traffic = Traffic::new(&engine.recorder, &engine.response_rules);
    let services = Services::start(deployment, &traffic).await?;
    let launcher = Launcher { deployment, package, spec, process: traffic.process };
    let measured: Option<Arc<dyn Measured>>;
    let (process, port, folder) = if let ProviderSource::Attach(port) = spec.source {
        measured = engine.supervisor.attach(traffic.process, package, port).map(|found| Arc::new(found) as _);
        (None, port, None)
    } else {
        let launch =
            launcher.command(&services.address, env_var_mappings).map_err(|error| control.inconclusive(error))?;
        let program = launch.program.clone();
        let process = engine.supervisor.spawn(launch);
        let process = process.with_context(|| format!("cannot start the provider {package}, {}", program.display()));
        let process = process.map_err(|error| control.inconclusive(error))?;
        let port = launcher.read_port(&process).await?;
        measured = Some(Arc::new(process.clone()));
        let folder =
            if let ProviderSource::Folder(folder) = &spec.source { Some(&*folder.dir) } else { program.parent() };
        (Some(process), port, folder.map(|folder| folder.display().to_string()))
    };
    let connection = launcher.dial(port, process.as_ref()).await?;
    if measured.is_none() {
        control.record(EngineEvent::NotMeasured { process: traffic.process, port });
    }
    engine.supervisor.sample_one(traffic.process);
    engine.recorder.record(EventKind::ProcessReady { process: traffic.process });
    let plugin = Arc::new(Plugin {
        package: package.into(),
        peer: Peer { traffic, connection },
        process,
        measured,
        children: super::children::Children::new(launcher.child_log()),
        services,
        observers: Arc::downgrade(&deployment.observers),
    });
    deployment.plugins.add(&plugin);
    let handshake = plugin.handshake(folder, launcher.longest_wait()).await?;
    if spec.source == ProviderSource::Lookup {
        launcher.note_other_version();
    }
    Ok((plugin, handshake))
}

impl Launcher<'_> {
    /// A provider on PATH wins whatever its version, which would make a comparison of versions quietly meaningless.
    fn note_other_version(&self) -> Option<()> {
        let Self { deployment, package, process, .. } = *self;
        let wanted = deployment.stack.providers.get(package)?.version.clone()?;
        let recorder = &deployment.engine.recorder;
        let found = recorder.with_history(|history| history.processes.get(&process)?.facts.get("version").cloned())?;
        (found.trim_start_matches('v') != wanted)
            .then(|| deployment.control.record(EngineEvent::OtherVersion { process, found, wanted }))
    }

    fn command(&self, address: &str, env_var_mappings: &BTreeMap<String, String>) -> anyhow::Result<Launch> {
        let Self { deployment, package, spec, process } = *self;
        let engine = &deployment.engine;
        host::process::secrets_in(&spec.environment).iter().for_each(|secret| engine.recorder.add_secret(secret));
        let dynamic = deployment.program.as_ref().and_then(|program| program.dynamic_provider(package));
        // It runs the program's code, and so needs what that was given.
        let owner =
            deployment.stack.program.as_ref().filter(|_| dynamic.is_some() && spec.environment == Default::default());
        let mut env = engine.sandbox.environment(owner.map_or(&spec.environment, |program| &program.environment));
        for (source, target) in env_var_mappings {
            let value = env.get(&OsString::from(source)).cloned();
            env.extend(value.map(|value| (target.into(), value)));
        }
        if package == "pulumi-nodejs" {
            env.entry("PULUMI_NODEJS_PROJECT".into()).or_insert_with(|| engine.project.as_str().into());
        }
        let config =
            deployment.config.of_provider(package).into_iter().map(|(key, value)| (key, marshal::config_text(&value)));
        let config = serde_json::to_string(&config.collect::<BTreeMap<_, _>>())?;
        env.entry(FAULTHANDLER_SWITCH.0.into()).or_insert_with(|| FAULTHANDLER_SWITCH.1.into());
        env.entry("PULUMI_PROJECT".into()).or_insert_with(|| engine.project.as_str().into());
        // Linux refuses to start a process with a variable over 128 KiB. The provider gets it all in Configure anyway.
        env.entry("PULUMI_CONFIG".into())
            .or_insert_with(|| if config.len() < 120 << 10 { config.into() } else { "{}".into() });

        let (program, mut args): (PathBuf, Vec<OsString>) = match &spec.source {
            ProviderSource::Command(command) => {
                let (program, args) = command.split_first().context("the provider's `command` is empty")?;
                let program =
                    which::which_in(program, env.get(&OsString::from("PATH")), &engine.dir).with_context(|| {
                        format!(
                            "the provider {package} needs `{program}`: install it, or correct the scenario's `command`"
                        )
                    })?;
                (program, args.iter().map(Into::into).collect())
            }
            ProviderSource::Folder(_) => Default::default(),
            ProviderSource::Reference => (engine.builtins()?, vec!["provider".into()]),
            ProviderSource::Echo(canned) => {
                let file = engine.sandbox.scratch().join(format!("canned-{}.json", process.0));
                std::fs::write(&file, canned.to_string())
                    .with_context(|| format!("cannot write {}", file.display()))?;
                (engine.builtins()?, vec!["provider".into(), "--echo".into(), "--canned".into(), file.into()])
            }
            ProviderSource::Lookup | ProviderSource::Attach(_) => match dynamic {
                Some(mut command) => {
                    command.complete(&mut env);
                    (command.program, command.args)
                }
                None => (locate::provider(package, spec)?, Vec::new()),
            },
        };
        node::prepare(&mut env);
        host::plugin::bridge::prepare(package, spec, &self.child_log(), &mut env);
        args.push(address.into());
        let cwd =
            if matches!(spec.source, ProviderSource::Command(_)) { &engine.dir } else { deployment.program_dir() };
        let (id, name, cwd) = (process, package.to_owned(), cwd.to_owned());
        let observers = Arc::downgrade(&deployment.observers);
        let mut launch = Launch {
            id,
            name,
            role: Role::Provider,
            program,
            args,
            cwd,
            env,
            on_line: Some(Box::new(move |_, line| {
                observers.upgrade().inspect(|all| all.each(|one| one.received_text(id, None, Outlet::Output, line)));
            })),
            inspector: None,
        };
        if let ProviderSource::Folder(folder) = &spec.source {
            let probed = Probed { id, recorder: &engine.recorder, scratch: engine.sandbox.scratch() };
            engine.source_plugins.complete(folder, &mut launch, probed)?;
        }
        Ok(launch)
    }

    async fn read_port(&self, process: &Process) -> Result<u16, Failed> {
        let first_line = process.first_line().await;
        let port = first_line.as_ref().and_then(|line| console::strip_ansi_codes(line).trim().parse().ok());
        match port.filter(|&port| port != 0) {
            Some(port) => Ok(port),
            None => Err(self.give_up_on(process, EngineEvent::NoPort { process: self.process, first_line }).await),
        }
    }

    fn child_log(&self) -> PathBuf {
        self.deployment.engine.sandbox.scratch().join(format!("child-{}.log", self.process.0))
    }

    fn longest_wait(&self) -> Duration {
        DIAL.min(self.deployment.engine.limits.start / 2)
    }

    async fn dial(&self, port: u16, process: Option<&Process>) -> Result<Connection, Failed> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let recorder = &self.deployment.engine.recorder;
        let due = recorder.now() + model::micros(self.longest_wait());
        loop {
            let error = match Connection::open(address).await {
                Ok(connection) => return Ok(connection),
                Err(error) => error,
            };
            match process {
                None => {
                    let error = anyhow::anyhow!("cannot attach to the provider {} at {address}: {error}", self.package);
                    return Err(self.deployment.control.inconclusive(error));
                }
                Some(process) if process.has_exited() || recorder.now() > due => {
                    let fact = EngineEvent::NotListening { process: self.process, port, error: error.to_string() };
                    return Err(self.give_up_on(process, fact).await);
                }
                Some(_) => sleep(RETRY).await,
            }
        }
    }

    /// Ends a provider that never became usable. If it dies by itself, that crash is the finding.
    async fn give_up_on(&self, process: &Process, fact: EngineEvent) -> Failed {
        let Deployment { engine, control, .. } = self.deployment;
        if super::timer::timeout(&engine.recorder, EXIT_GRACE.min(engine.limits.start / 4), process.exited())
            .await
            .is_some()
        {
            return control.fail(format!("{} exited before it was ready for calls", self.package));
        }
        process.kill();
        control.record(fact);
        control.fail(format!("{} did not become ready for calls", self.package))
    }
}
