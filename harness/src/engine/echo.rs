//! What the `echo` provider is told when it starts, and the facts that it leaves about what it has faked.

use std::{fs, path::PathBuf, sync::Arc};

use anyhow::Context;
use host::plugin::locate;
use indexmap::IndexMap;
use model::{
    spec::{EVERY_PACKAGE, INSTALLED_SCHEMA, ProviderSource, ProviderSpec},
    timeline::{EventKind, StandIn},
    urn,
};
use pulumi_stress_proto::rpc::GetSchemaRequest;
use scenario::asset;
use serde_json::{Map, Value, json};

use super::{Deployment, Engine, Failed, builtin::STACK_REFERENCE, launch};
use crate::rpc::methods;

const REPORT: &str = "faked.jsonl";

impl Deployment {
    /// If `spec` is `echo`, adds to its settings what only the engine knows.
    pub(super) async fn complete_echo(self: &Arc<Self>, package: &str, spec: &mut ProviderSpec) -> Result<(), Failed> {
        let ProviderSource::Echo(given) = &spec.source else { return Ok(()) };
        if given["schema"] == INSTALLED_SCHEMA {
            self.fetch_schema(package, spec).await?;
        }
        spec.source = ProviderSource::Echo(self.echo_settings(package, given));
        Ok(())
    }

    fn echo_settings(&self, package: &str, given: &Value) -> Value {
        let (engine, providers) = (&self.engine, &self.stack.providers);
        let is_listed = providers.contains_key(package) || !providers.contains_key(EVERY_PACKAGE);
        let entry = if is_listed { package } else { EVERY_PACKAGE };
        engine.recorder.record(EventKind::StandIn(StandIn::Echo { package: package.into(), entry: entry.into() }));

        let mut settings = given.clone();
        if given["schema"].is_null() || given["schema"] == INSTALLED_SCHEMA {
            // Pulumi's cached copy may be of another version, so it is only for a program that has no SDK.
            let is_wanted = !given["referred"].is_null();
            let asked = Some(engine.installed_schema(package)).filter(|file| file.exists());
            settings["schema"] = json!(asked.or_else(|| locate::cached_schema(package).filter(|_| is_wanted)));
        }
        settings["seed"] = engine.recorder.with_history(|history| history.info.seed).into();
        settings["sdks"] = json!(self.program.as_ref().and_then(|program| program.sdk_folders()));
        settings["program"] = json!(
            self.program.as_ref().and_then(|_| self
                .program_dir()
                .canonicalize()
                .ok()?
                .into_os_string()
                .into_string()
                .ok())
        );
        settings["report"] = json!(engine.sandbox.scratch().join(REPORT));
        if providers.contains_key(EVERY_PACKAGE) {
            let real = providers.iter().filter(|(_, spec)| !matches!(spec.source, ProviderSource::Echo(_)));
            settings["real_packages"] = real.map(|(package, _)| package.as_str()).collect();
        }
        let saved = engine.saved.iter().flat_map(|saved| &saved.resources);
        let own = saved.filter(|one| !one.delete && urn::package_of(urn::type_of(&one.urn)) == package);
        let state: Map<_, _> =
            own.filter_map(|one| Some((one.urn.to_string(), one.outputs.decode().ok()?.into()))).collect();
        settings["state"] = state.into();
        settings
    }

    /// The settings of `echo`, if it stands in for every provider. Only then can nothing made up reach a real one.
    fn only_echo(&self) -> Option<&Value> {
        let providers = &self.stack.providers;
        let ProviderSource::Echo(settings) = &providers.get(EVERY_PACKAGE)?.source else { return None };
        providers.values().all(|spec| matches!(spec.source, ProviderSource::Echo(_))).then_some(settings)
    }

    /// `echo` reads no asset, so a project can run before the code that it deploys has been built.
    pub(super) fn fake_missing_files(&self, inputs: &mut Value) {
        let record =
            |path: &str| self.engine.recorder.record(EventKind::StandIn(StandIn::MissingFile { path: path.into() }));
        if self.only_echo().is_some() {
            asset::empty_missing(inputs, self.program_dir(), &record);
        }
    }

    /// The outputs of a stack that the scenario does not give: as the state last read them, or else made up.
    pub(super) fn fake_other_stack(&self, name: &str) -> Option<IndexMap<String, Value>> {
        let (settings, engine) = (self.only_echo()?, &self.engine);
        let mut saved = engine.saved.iter().flat_map(|saved| &saved.resources);
        if let Some(read) = saved.find(|one| urn::type_of(&one.urn) == STACK_REFERENCE && one.id == name) {
            return serde_json::from_value(read.outputs.decode().ok()?.remove("outputs")?).ok();
        }
        let program = self.program.as_ref().map(|_| self.program_dir());
        let seed = engine.recorder.with_history(|history| history.info.seed);
        let outputs = builtin::stack_outputs(name, program, &settings["referred"][STACK_REFERENCE], seed);
        let fact = StandIn::OtherStack { name: name.into(), outputs: outputs.keys().cloned().collect() };
        engine.recorder.record(EventKind::StandIn(fact));
        Some(outputs.into_iter().collect())
    }

    /// Starts the real provider, once in a run, and asks it for nothing but its schema.
    async fn fetch_schema(self: &Arc<Self>, package: &str, spec: &ProviderSpec) -> Result<(), Failed> {
        let file = self.engine.installed_schema(package);
        if file.exists() {
            return Ok(());
        }
        let real = ProviderSpec { source: ProviderSource::Lookup, ..spec.clone() };
        // Of all packages, only some are installed. One that is named must be.
        if locate::provider(package, &real).is_err() && !self.stack.providers.contains_key(package) {
            return Ok(());
        }
        let (plugin, _) = Box::pin(launch::start(self, package, &real, &Default::default())).await?;
        let schema = plugin.call(methods::GET_SCHEMA, None, &GetSchemaRequest::default()).await?.schema;
        plugin.shut_down().await;
        let written = fs::write(&file, schema).with_context(|| format!("cannot write {}", file.display()));
        written.map_err(|error| self.control.inconclusive(error))
    }
}

impl Engine {
    fn installed_schema(&self, package: &str) -> PathBuf {
        self.sandbox.scratch().join(format!("schema-{}.json", hex::encode(package)))
    }

    /// Puts on the timeline what `echo` has faked, once the steps are over.
    pub fn record_fakes(&self) {
        let report = fs::read_to_string(self.sandbox.scratch().join(REPORT)).unwrap_or_default();
        let facts = report.lines().filter_map(|line| serde_json::from_str(line).ok());
        facts.for_each(|fact| self.recorder.record(EventKind::StandIn(fact)));
    }
}
