//! The life of one provider process: launch or attach, Handshake, and Pulumi's shutdown sequence.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use host::{
    plugin::locate,
    process::{Launch, Measured, Process},
    stack_source::{FAULTHANDLER_SWITCH, node},
};
use model::{
    Finding, Kind, Method, Role, Severity,
    spec::{ProviderSource, ProviderSpec},
    text,
    timeline::{Cause, EventKind, Evidence},
};
use pulumi_stress_proto::{Carrier, rpc::*};
use tokio::time::{sleep, timeout};

use super::{Deployment, Failed, audit::Audit, marshal, services::Services};
use crate::rpc::{Connection, Line, Peer, Rpc, Unanswered, methods};

/// Pulumi's patience with a port that nobody listens on yet.
const DIAL: Duration = Duration::from_secs(10);
const REDIAL: Duration = Duration::from_millis(10);
/// Pulumi's patience with Cancel when it shuts a provider down.
const CANCEL: Duration = Duration::from_secs(5);
/// A dying process drops its connections just before it is seen to exit.
const LAST_BREATH: Duration = Duration::from_secs(2);

/// A provider that answers calls.
pub struct Plugin {
    pub package: String,
    pub peer: Peer,
    /// None for one that we attached to, which we never signal.
    pub process: Option<Process>,
    /// None for an attached one whose process cannot be seen.
    pub measured: Option<Arc<dyn Measured>>,
    pub services: Services,
    pub audit: Arc<Audit>,
}

impl Deployment {
    /// Starts a provider for `package`, and gives its answer to Handshake, if it has that method.
    pub(super) async fn start_plugin(
        self: &Arc<Self>,
        package: &str,
        spec: &ProviderSpec,
    ) -> Result<(Arc<Plugin>, Option<ProviderHandshakeResponse>), Failed> {
        let recorder = &self.engine.recorder;
        let line = Line::new(recorder, &self.engine.answers);
        let services = Services::start(self, &line).await?;
        let measured: Option<Arc<dyn Measured>>;
        let (process, port, folder) = if let ProviderSource::Attach(port) = spec.source {
            measured = self.engine.supervisor.attach(line.process, package, port).map(|found| Arc::new(found) as _);
            (None, port, None)
        } else {
            let launch =
                self.launch(package, spec, &line, &services.address).map_err(|error| self.inconclusive(error))?;
            let program = launch.program.clone();
            let process = self.engine.supervisor.spawn(launch);
            let process =
                process.with_context(|| format!("cannot start the provider {package}, {}", program.display()));
            let process = process.map_err(|error| self.inconclusive(error))?;
            let port = self.read_port(package, &process).await?;
            measured = Some(Arc::new(process.clone()));
            (Some(process), port, program.parent().map(|folder| folder.display().to_string()))
        };
        let connection = self.dial(package, port, process.as_ref()).await?;
        if measured.is_none() {
            let text = format!(
                "the CPU time and memory of {package} are not measured, and a spin would look like a wait: port \
                 {port} is not held by a separate process that you can see"
            );
            recorder.record(EventKind::Note { text });
        }
        self.engine.supervisor.sample();
        recorder.record(EventKind::ProcessReady { process: line.process });
        let plugin = Arc::new(Plugin {
            package: package.into(),
            peer: Peer { line, connection },
            process,
            measured,
            services,
            audit: self.engine.audit.clone(),
        });
        self.plugins.lock().push(plugin.clone());
        let handshake = plugin.greet(folder).await?;
        if spec.source == ProviderSource::Lookup {
            self.note_other_version(&plugin);
        }
        Ok((plugin, handshake))
    }

    /// A provider on PATH wins whatever its version, which would make a comparison of versions quietly meaningless.
    fn note_other_version(&self, plugin: &Plugin) -> Option<()> {
        let (package, Line { recorder, process, .. }) = (&plugin.package, &*plugin.peer.line);
        let wanted = self.stack.providers.get(package)?.version.as_ref()?;
        let found = recorder.with_history(|history| history.processes.get(process)?.facts.get("version").cloned())?;
        (found.trim_start_matches('v') != wanted).then(|| {
            let text = format!(
                "{package} says that it is version {found}, not the {wanted} that the scenario names. \
                 A provider on PATH comes first, unless PULUMI_IGNORE_AMBIENT_PLUGINS=true"
            );
            recorder.record(EventKind::Note { text });
        })
    }

    fn launch(&self, package: &str, spec: &ProviderSpec, line: &Line, address: &str) -> anyhow::Result<Launch> {
        let engine = &self.engine;
        spec.environment.secrets.iter().for_each(|secret| engine.recorder.add_secret(secret));
        let dynamic = self.program.as_ref().and_then(|program| program.dynamic_provider(package));
        // It runs the program's code, and so needs what that was given.
        let owner = self.stack.program.as_ref().filter(|_| dynamic.is_some() && spec.environment == Default::default());
        let mut env = engine.sandbox.environment(owner.map_or(&spec.environment, |program| &program.environment));
        let config = self.provider_config(package).into_iter().map(|(key, value)| (key, marshal::config_text(&value)));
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
            ProviderSource::Reference => (engine.builtins()?, vec!["provider".into()]),
            ProviderSource::Echo(canned) => {
                let file = engine.sandbox.scratch().join(format!("canned-{}.json", line.process.0));
                std::fs::write(&file, canned.to_string())
                    .with_context(|| format!("cannot write {}", file.display()))?;
                (engine.builtins()?, vec!["provider".into(), "--echo".into(), "--canned".into(), file.into()])
            }
            ProviderSource::Lookup | ProviderSource::Attach(_) => match dynamic {
                Some(command) => {
                    command.env.into_iter().for_each(|(name, value)| _ = env.entry(name.into()).or_insert(value));
                    (command.program, command.args)
                }
                None => (locate::provider(package, spec)?, Vec::new()),
            },
        };
        node::prepare(&mut env);
        args.push(address.into());
        let cwd = if matches!(spec.source, ProviderSource::Command(_)) { &engine.dir } else { self.program_dir() };
        let (id, name, cwd) = (line.process, package.to_owned(), cwd.to_owned());
        Ok(Launch {
            id,
            name,
            role: Role::Provider,
            program,
            args,
            cwd,
            env,
            on_line: Some(engine.audit.listener(package)),
            inspector: None,
        })
    }

    pub(super) fn program_dir(&self) -> &Path {
        self.stack.program.as_ref().map_or(&self.engine.dir, |program| &program.dir)
    }

    async fn read_port(&self, package: &str, process: &Process) -> Result<u16, Failed> {
        let line = process.first_line().await;
        let port = line.as_ref().and_then(|line| console::strip_ansi_codes(line).trim().parse().ok());
        if let Some(port) = port.filter(|&port| port != 0) {
            return Ok(port);
        }
        let problem = match line {
            Some(line) => format!(
                "printed {:?} where its port should be; the first line of its output must be that number alone",
                text::clipped(&self.engine.recorder.mask(&line), 200)
            ),
            None => "closed its output without printing a port".into(),
        };
        Err(self.give_up_on(package, process, problem).await)
    }

    async fn dial(&self, package: &str, port: u16, process: Option<&Process>) -> Result<Connection, Failed> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let patience = DIAL.min(self.engine.limits.start / 2);
        let began = tokio::time::Instant::now();
        loop {
            let error = match Connection::open(address).await {
                Ok(connection) => return Ok(connection),
                Err(error) => error,
            };
            match process {
                None => {
                    return Err(self.inconclusive(anyhow::anyhow!(
                        "cannot attach to the provider {package} at {address}: {error}"
                    )));
                }
                Some(process) if process.has_exited() || began.elapsed() > patience => {
                    let problem = format!("printed port {port}, but does not listen on {address}: {error}");
                    return Err(self.give_up_on(package, process, problem).await);
                }
                Some(_) => sleep(REDIAL).await,
            }
        }
    }

    /// Ends a provider that never became usable. If it dies by itself, that crash is the finding.
    async fn give_up_on(&self, package: &str, process: &Process, problem: String) -> Failed {
        if timeout(LAST_BREATH.min(self.engine.limits.start / 4), process.exited()).await.is_ok() {
            return self.fail(format!("{package} exited before it served"));
        }
        process.kill();
        self.fault(Finding::new(Kind::Error, format!("{package} {problem}")).with_process(Some(package.into())))
    }
}

impl Plugin {
    pub async fn call<Q: Carrier, A: Carrier + Default>(
        &self,
        rpc: Rpc<Q, A>,
        urn: Option<&Arc<str>>,
        request: &Q,
    ) -> Result<A, Unanswered> {
        let (method, may_refuse) = (rpc.method, self.audit.may_refuse(rpc.method));
        let answer = self.peer.call(if may_refuse { rpc.tolerating(|_| true) } else { rpc }, urn, request).await;
        if let Err(Unanswered { cause, status, .. }) = &answer {
            let reason = crate::rpc::describe(status);
            self.audit.overhear(&self.package, Some(method), &format!("the error of {method}"), &reason);
            if may_refuse && *cause == Cause::Tolerated {
                self.audit.note_refusal(method, urn.map_or("", |urn| urn), status.message());
            }
        }
        self.witness(answer).await
    }

    /// Passes an answer on, once it is known whether a lost connection was a death.
    pub async fn witness<A>(&self, answer: Result<A, Unanswered>) -> Result<A, Unanswered> {
        if let (Err(Unanswered { cause: Cause::Lost, .. }), Some(process)) = (&answer, &self.process) {
            // Unless its exit is recorded before we tell it to stop, a crash would look like obedience.
            let _ = timeout(LAST_BREATH, process.exited()).await;
        }
        answer
    }

    /// A call that the provider need not implement.
    pub async fn try_call<Q: Carrier, A: Carrier + Default>(
        &self,
        rpc: Rpc<Q, A>,
        urn: Option<&Arc<str>>,
        request: &Q,
    ) -> Result<Option<A>, Unanswered> {
        match self.call(rpc, urn, request).await {
            Err(Unanswered { cause: Cause::Tolerated, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn greet(&self, folder: Option<String>) -> Result<Option<ProviderHandshakeResponse>, Unanswered> {
        let address = self.services.address.clone();
        let request = ProviderHandshakeRequest {
            engine_address: address.clone(),
            root_directory: folder.clone(),
            program_directory: folder,
            configure_with_urn: true,
            supports_views: true,
            supports_refresh_before_update: true,
            invoke_with_preview: true,
            accepts_byte_string: true,
            sends_old_outputs_to_check: true,
            accepts_outputs_in_invoke: true,
            accepts_outputs_in_call: true,
        };
        let handshake = self.try_call(methods::HANDSHAKE, None, &request).await?;
        if self.process.is_none() {
            self.call(methods::ATTACH, None, &PluginAttach { address }).await?;
        }
        let PluginInfo { version } = self.call(methods::GET_PLUGIN_INFO, None, &()).await?;
        if !version.is_empty() {
            let line = &self.peer.line;
            let facts = [("version".to_owned(), text::clipped(&version, 100))].into();
            line.recorder.record(EventKind::Facts { process: line.process, facts });
        }
        Ok(handshake)
    }

    /// Whether it is running, and we have not told it to stop.
    pub fn is_serving(&self) -> bool {
        let line = &self.peer.line;
        line.recorder.with_history(|history| {
            history.processes.get(&line.process).is_some_and(|record| record.is_live() && record.finished.is_none())
        })
    }

    /// Asks the provider to give up its work. Pulumi goes on whatever the answer.
    pub async fn cancel(&self) {
        let cancel = self.call(methods::CANCEL.tolerating(|_| true), None, &());
        if timeout(CANCEL, cancel).await.is_err() {
            let message =
                format!("{} did not answer Cancel within the {} s that Pulumi waits", self.package, CANCEL.as_secs());
            let (process, method) = (Some(self.package.clone()), Method::Cancel);
            let finding = Finding::new(Kind::CancelIgnored, message)
                .with_severity(Severity::Warning)
                .with_process(process)
                .with_method(method);
            self.peer.line.recorder.record(EventKind::Fault(Box::new(finding)));
        }
    }

    /// Cancel, close the connection, SIGINT to the group. If it then stays, the watchdog calls that `keep-alive`.
    pub async fn shut_down(&self) {
        // Cancel is for good, and an attached provider must serve the next step too.
        let Some(process) = &self.process else { return self.peer.connection.close() };
        if self.is_serving() {
            self.cancel().await;
        }
        self.peer.connection.close();
        if self.is_serving() {
            self.peer.line.recorder.record(EventKind::ProcessFinished { process: process.id() });
            process.interrupt();
        }
        process.gone().await;
        if let Some(Evidence { lines, site, file, .. }) = process.uncaught_exception() {
            let message =
                format!("{} had an uncaught exception, and went on serving\n{}", self.package, lines.join("\n"));
            let (process, evidence) = (Some(self.package.clone()), Vec::from_iter(file));
            let finding = Finding::new(Kind::Error, message).with_process(process).with_site(site).with_files(evidence);
            let finding = finding.with_severity(Severity::Warning);
            self.peer.line.recorder.record(EventKind::Fault(Box::new(finding)));
        }
    }
}
