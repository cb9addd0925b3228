//! What a log says was asked for: resources, operation by operation, and the providers' settings.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use indexmap::{IndexMap, IndexSet};
use model::{Error, Method, urn};
use pulumi_stress_proto::special;
use scenario::Action;
use serde_json::{Map, Value};

use super::{existing::StateChanges, unfinished::Unfinished};
use crate::sources::grpc_log::{self, Damage, Entry, InferredCommand, Operations, Phase, Service};

/// A URN without its stack and project.
pub type Identity = String;

pub fn identity(urn: &str) -> Identity {
    format!("::::{}", urn.splitn(3, "::").nth(2).unwrap_or_default())
}

/// Where a resource's inputs were found. A later one is nearer to what the program wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum InputSource {
    #[default]
    None,
    Checked,
    Check,
    Registration,
}

#[derive(Debug, Default)]
pub struct RecordedResource {
    pub inputs: Map<String, Value>,
    source: InputSource,
    /// The rest of its RegisterResource request, if that is in the log.
    pub registration: Value,
    /// Each text in the inputs that is another resource's output, with the keys that lead to that.
    pub links: IndexMap<String, (Identity, Vec<String>)>,
}

#[derive(Default)]
pub struct RecordedStep {
    pub resources: IndexMap<Identity, RecordedResource>,
    pub deleted: HashSet<Identity>,
    pub state: StateChanges,
    pub unfinished: Unfinished,
    /// A resource whose registration has no end. In a log from before Pulumi 3.207, a hang leaves no other sign.
    pub unsettled: Option<Identity>,
    /// With the ID among them.
    outputs: HashMap<Identity, Value>,
}

#[derive(Default)]
pub struct RecordedProvider {
    pub requested_version: Option<String>,
    pub reported_version: Option<String>,
    /// Of the default provider.
    pub config: Option<Map<String, Value>>,
    /// The plugin that the package was made from, and the Parameterize request.
    pub made_from: Option<(String, Value)>,
}

#[derive(Default)]
pub struct Recording {
    /// Resources that were there when the log began.
    pub before: IndexMap<Identity, RecordedResource>,
    pub steps: Vec<(Action, RecordedStep)>,
    pub providers: IndexMap<String, RecordedProvider>,
    /// Tokens with their arguments.
    pub invokes: IndexSet<(String, Map<String, Value>)>,
    /// Components that a provider builds, and whether its last Construct succeeded.
    pub components: HashMap<Identity, bool>,
    pub secrets: IndexSet<String>,
    /// The settings of every provider, explicit ones too.
    pub settings: Vec<Value>,
    /// For each plugin, the package that was last made from it.
    packages: HashMap<String, String>,
    seen: HashSet<Identity>,
    /// Read with `.get`, and so not the stack's own.
    external: HashSet<Identity>,
    step: RecordedStep,
    operations: Operations,
}

impl Recording {
    pub fn read(log: &Path) -> Result<(Self, Damage), Error> {
        let mut recording = Self::default();
        let damage = grpc_log::read(log, |entry| recording.add(&entry))?;
        let last = std::mem::take(&mut recording.operations.current);
        recording.end(&last);
        recording.before.retain(|identity, _| !recording.external.contains(identity));
        Ok((recording, damage))
    }

    /// The index of the last operation in which a call failed or never returned.
    pub fn faulty_step(&self) -> Option<usize> {
        self.steps.iter().rposition(|(_, step)| step.unfinished.first().is_some() || step.unsettled.is_some())
    }

    fn add(&mut self, entry: &Entry) {
        self.secrets.extend(grpc_log::secrets_in(entry));
        let request = entry.request_tree();
        if matches!(entry.phase(), Phase::Started | Phase::Whole)
            && let Some(ended) = self.operations.add(entry, &request)
        {
            self.end(&ended);
        }
        match (entry.service(), entry.method()) {
            (Service::Provider, _) => self.add_provider_call(entry, request),
            (Service::Monitor, Method::RegisterResource) => self.add_registration(request, entry.response_tree()),
            (Service::Monitor, Method::RegisterPackage) => {
                if let (Some(name), Some(version)) = (request["name"].as_str(), request["version"].as_str()) {
                    self.providers.entry(name.into()).or_default().requested_version.get_or_insert(version.into());
                }
            }
            (Service::Monitor, Method::ReadResource) => _ = self.external.insert(declared(&request)),
            (Service::Language, Method::GetRequiredPlugins | Method::GetRequiredPackages) => {
                self.operations.add_requirements(&entry.response_tree());
            }
            _ => {}
        }
    }

    fn add_registration(&mut self, mut request: Value, mut response: Value) {
        if request["custom"] != true && request["remote"] != true {
            return;
        }
        let identity = declared(&request);
        if let Some(version) = request["version"].as_str() {
            let package = urn::package_of(urn::type_of(&identity)).to_owned();
            self.providers.entry(package).or_default().requested_version.get_or_insert(version.into());
        }
        if response["object"].is_object() {
            response["object"]["id"] = response["id"].take();
            self.step.outputs.insert(identity.clone(), response["object"].take());
        }
        if request["remote"] == true {
            self.components.entry(identity.clone()).or_default();
        }
        let inputs = request["object"].take();
        self.note(identity, InputSource::Registration, inputs).registration = request;
    }

    fn add_provider_call(&mut self, entry: &Entry, mut request: Value) {
        // The log names the plugin, even once that has become another package.
        let plugin = self.operations.provider(entry, &request);
        let named = request["urn"].as_str().map(|urn| urn::package_of(urn::type_of(urn)));
        let package = self.packages.get(&plugin).map_or(&*plugin, |last| named.unwrap_or(last)).to_owned();
        let identity = request["urn"].as_str().map(identity);
        self.step.unfinished.add(entry, &request);
        self.step.state.add(entry, &request);
        let mut first_of = |keys: &[&str]| {
            let filled = |key: &&&str| request[**key].as_object().is_some_and(|bag| !bag.is_empty());
            keys.iter().find(filled).copied().map(|key| request[key].take()).unwrap_or_default()
        };
        match (entry.method(), identity) {
            (Method::GetPluginInfo, _) => {
                let version = entry.response_tree()["version"].as_str().map(Into::into);
                let provider = self.providers.entry(plugin).or_default();
                provider.reported_version = provider.reported_version.take().or(version);
            }
            (Method::Parameterize, _) => {
                let response = entry.response_tree();
                if let Some(name) = response["name"].as_str().or(request["value"]["name"].as_str()).map(str::to_owned) {
                    self.packages.insert(plugin.clone(), name.clone());
                    self.providers.entry(name).or_default().made_from.get_or_insert((plugin, request));
                }
            }
            (Method::CheckConfig | Method::Configure, identity) => {
                let mut config = first_of(&["news", "args"]);
                if config.is_null() {
                    config = from_variables(&request["variables"]);
                }
                let provider = self.providers.entry(package).or_default();
                if identity.is_none_or(|identity| urn::is_default_provider(&identity)) && provider.config.is_none() {
                    provider.config = Some(config.as_object().cloned().unwrap_or_default());
                }
                self.settings.extend((!self.settings.contains(&config)).then_some(config));
            }
            (Method::Check, Some(identity)) => {
                self.note_earlier(&identity, first_of(&["olds"]));
                self.note(identity, InputSource::Check, first_of(&["news"]));
            }
            (Method::Create | Method::Update | Method::Diff, Some(identity)) => {
                self.note_earlier(&identity, first_of(&["oldInputs", "olds"]));
                // The Diff of a refresh asks for nothing.
                if entry.method() != Method::Diff || !matches!(self.operations.current.action(), Some(Action::Refresh))
                {
                    self.note(identity, InputSource::Checked, first_of(&["properties", "news"]));
                }
            }
            (Method::Read, Some(identity)) => self.note_earlier(&identity, first_of(&["inputs", "properties"])),
            (Method::Delete, Some(identity)) => {
                let inputs = first_of(&["oldInputs", "properties"]);
                self.note_earlier(&identity, if inputs.is_null() { Map::new().into() } else { inputs });
                self.step.deleted.insert(identity);
            }
            (Method::Construct, _) => {
                let inputs = first_of(&["inputs"]);
                self.components.insert(declared(&request), entry.response.is_some());
                self.note(declared(&request), InputSource::Check, inputs);
            }
            (Method::Invoke, _) => {
                let arguments = object(first_of(&["args"]));
                self.invokes.extend(request["tok"].as_str().map(|token| (token.to_owned(), arguments)));
            }
            _ => {}
        }
    }

    fn note(&mut self, identity: Identity, source: InputSource, inputs: Value) -> &mut RecordedResource {
        self.seen.insert(identity.clone());
        let resource = self.step.resources.entry(identity).or_default();
        if source > resource.source {
            (resource.source, resource.inputs) = (source, object(inputs));
        }
        resource
    }

    /// Notes a resource's earlier inputs, which matter if no earlier operation of the log has made it.
    fn note_earlier(&mut self, identity: &Identity, inputs: Value) {
        let is_new = !self.seen.contains(identity)
            || self.step.resources.contains_key(identity)
                && !self.step.outputs.contains_key(identity)
                && self.steps.iter().all(|(_, step)| !step.resources.contains_key(identity));
        if let (Value::Object(inputs), true) = (inputs, is_new) {
            self.before.entry(identity.clone()).or_insert(RecordedResource { inputs, ..RecordedResource::default() });
        }
    }

    fn end(&mut self, operation: &InferredCommand) {
        let mut step = std::mem::take(&mut self.step);
        let outputs = std::mem::take(&mut step.outputs);
        step.resources.values_mut().for_each(|resource| resource.link(&outputs));
        let unsettled = step.resources.iter().find(|(_, resource)| resource.registration.is_null());
        step.unsettled = unsettled.filter(|_| operation.has_stack()).map(|(identity, _)| identity.clone());
        self.steps.extend(operation.action().map(|action| (action, step)));
    }
}

impl RecordedProvider {
    pub fn version(&self) -> Option<&str> {
        let configured = self.config.as_ref().and_then(|config| config.get("version")?.as_str());
        // A development build's version names nothing that could be installed.
        let released = self.reported_version.as_deref().filter(|version| !version.contains(['-', '+']));
        self.requested_version.as_deref().or(configured).or(released)
    }
}

impl RecordedResource {
    /// Those that it depends on, whether through an input or not.
    pub fn dependencies(&self) -> impl Iterator<Item = Identity> {
        self.registration["dependencies"].as_array().into_iter().flatten().filter_map(Value::as_str).map(identity)
    }

    fn link(&mut self, outputs: &HashMap<Identity, Value>) {
        /// A shorter text may be equal by chance.
        const SHORTEST: usize = 4;
        let by_input = self.registration["propertyDependencies"].as_object().into_iter().flatten();
        for (input, dependencies) in
            by_input.filter_map(|(key, urns)| Some((self.inputs.get(key)?, urns["urns"].as_array()?)))
        {
            let texts: HashSet<_> = special::descendants(input).filter_map(Value::as_str).collect();
            for dependency in dependencies.iter().filter_map(Value::as_str).map(identity) {
                for (path, text) in outputs.get(&dependency).into_iter().flat_map(shallow_texts) {
                    if text.len() >= SHORTEST && texts.contains(text) && !special::UNKNOWNS.contains(&text) {
                        self.links.entry(text.into()).or_insert((dependency.clone(), path));
                    }
                }
            }
        }
    }
}

/// The texts at the top of some outputs and one level down, such as `metadata.name`, secret or not. The ID comes first.
fn shallow_texts(outputs: &Value) -> Vec<(Vec<String>, &str)> {
    fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
        let is_name = |key: &str| key.chars().all(|c| c.is_ascii_alphanumeric()) && !key.is_empty();
        let fields = value.as_object().filter(|_| special::signature(value).is_none());
        fields
            .into_iter()
            .flatten()
            .filter(move |(key, _)| is_name(key))
            .map(|(key, value)| (key, special::revealed(value)))
    }
    let mut texts = Vec::new();
    for (key, value) in members(outputs) {
        texts.extend(value.as_str().map(|text| (vec![key.clone()], text)));
        texts.extend(
            members(value).filter_map(|(inner, value)| Some((vec![key.clone(), inner.clone()], value.as_str()?))),
        );
    }
    texts.sort_by_key(|(path, _)| (path[0] != "id", path.len()));
    texts
}

/// The identity of what a request gives by type, name and parent.
pub fn declared(request: &Value) -> Identity {
    identity(&grpc_log::declared_urn(request).unwrap_or_default())
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

/// Settings that stand under `PACKAGE:config:KEY`.
fn from_variables(variables: &Value) -> Value {
    let pairs = variables.as_object().into_iter().flatten();
    pairs.map(|(key, value)| (key.rsplit(':').next().unwrap_or(key), value.clone())).collect()
}
