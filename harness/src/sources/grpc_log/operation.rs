//! Where one `pulumi` operation ends and the next begins. The log does not say, so the calls must.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexSet;
use model::{
    Method,
    urn::{self, STACK_TYPE},
};
use scenario::Action;
use serde_json::Value;

use super::{Entry, Phase, Service};

/// What the calls so far say about one operation.
#[derive(Debug, Default)]
pub struct InferredCommand {
    dry_run: Option<bool>,
    /// The log has more than providers' calls.
    has_engine: bool,
    has_stack: bool,
    has_program: bool,
    /// The program has ended.
    has_run: bool,
    was_cancelled: bool,
    methods: HashSet<Method>,
    /// Custom resources, providers aside.
    resources: HashSet<String>,
    checked: HashSet<String>,
    diffed: HashSet<String>,
    created: HashSet<String>,
    /// Checked, but not yet returned to the program.
    pub unsettled: IndexSet<String>,
    pub changes: BTreeMap<String, u64>,
}

const RESOURCE_METHODS: [Method; 6] =
    [Method::Check, Method::Diff, Method::Create, Method::Read, Method::Update, Method::Delete];

impl InferredCommand {
    /// None if it has not touched anything, like the preview of a `destroy`.
    pub fn action(&self) -> Option<Action> {
        let has = |method| self.methods.contains(&method);
        let is_deployment = self.has_program || has(Method::Check) || has(Method::Create) || has(Method::Update);
        match self.dry_run {
            Some(true) => Some(Action::Preview),
            _ if is_deployment => Some(Action::Up),
            _ if has(Method::Delete) => Some(Action::Destroy),
            _ if has(Method::Read) => Some(Action::Refresh),
            _ => has(Method::Diff).then_some(Action::Up),
        }
    }

    pub fn resources(&self) -> u64 {
        self.resources.len() as u64
    }

    /// Whether the program's registrations are in the log.
    pub fn has_stack(&self) -> bool {
        self.has_stack
    }

    fn is_ended_by(&self, entry: &Entry, request: &Value) -> bool {
        let (has_begun, urn) = (self.action().is_some(), request["urn"].as_str().unwrap_or_default());
        let is_replaced = || self.diffed.contains(urn) && self.created.contains(urn);
        match (entry.service(), entry.method()) {
            (Service::Language, Method::GetRequiredPlugins | Method::GetRequiredPackages) => has_begun,
            (Service::Language, Method::Run) => has_begun && entry.phase() == Phase::Started,
            (Service::Monitor, Method::RegisterResource) => self.has_stack && request["type"] == STACK_TYPE,
            (Service::Provider, Method::Delete) if self.dry_run == Some(true) => true,
            // An old CLI refreshes and destroys without a word to the language host.
            (Service::Provider, Method::Read) if self.has_run => true,
            (Service::Provider, Method::Delete) if self.has_run && self.checked.contains(urn) => !is_replaced(),
            (Service::Provider, _) if self.has_engine => false,
            (Service::Provider, Method::Handshake | Method::GetPluginInfo) => has_begun && self.was_cancelled,
            (Service::Provider, Method::Check) => self.checked.contains(urn) && self.created.contains(urn),
            _ => false,
        }
    }

    fn add(&mut self, entry: &Entry, request: &Value) {
        self.has_engine |= matches!(entry.service(), Service::Language | Service::Monitor);
        let (method, urn) = (entry.method(), request["urn"].as_str().unwrap_or_default());
        match (entry.service(), method) {
            (Service::Language, Method::Run) => {
                (self.has_program, self.has_run) = (true, entry.phase() == Phase::Whole);
                self.dry_run = Some(request["dryRun"] == true);
            }
            (Service::Monitor, Method::RegisterResource) => {
                self.has_program = true;
                self.has_stack |= request["type"] == STACK_TYPE;
            }
            (Service::Provider, Method::Construct) => self.dry_run = Some(request["dryRun"] == true),
            (Service::Provider, Method::Cancel) => self.was_cancelled = true,
            (Service::Provider, _) => {
                let Some(method) = RESOURCE_METHODS.into_iter().find(|known| *known == method) else { return };
                self.methods.insert(method);
                self.was_cancelled = false;
                if !urn::is_provider(urn) {
                    self.resources.insert(urn.into());
                }
                match method {
                    Method::Check => _ = (self.checked.insert(urn.into()), self.unsettled.insert(urn.into())),
                    Method::Diff => _ = self.diffed.insert(urn.into()),
                    Method::Create => _ = self.created.insert(urn.into()),
                    _ => {}
                }
                if matches!(method, Method::Create | Method::Update) {
                    self.dry_run = Some(request["preview"] == true);
                }
            }
            _ => {}
        }
    }
}

/// Divides a log into operations.
#[derive(Default)]
pub struct Operations {
    pub current: InferredCommand,
    /// The provider of the last call that named one.
    last_provider: Option<String>,
}

impl Operations {
    /// Takes each call once, at its first entry. If that begins a new operation, it gives the one that has ended.
    pub fn add(&mut self, entry: &Entry, request: &Value) -> Option<InferredCommand> {
        let ended = self.current.is_ended_by(entry, request).then(|| std::mem::take(&mut self.current));
        self.current.add(entry, request);
        ended
    }

    /// Hears which plugins the program needs. If that is one, calls that name no provider go to it.
    pub fn add_requirements(&mut self, response: &Value) {
        if let Some([only]) = response["plugins"].as_array().or(response["packages"].as_array()).map(Vec::as_slice) {
            self.last_provider = only["name"].as_str().map(Into::into);
        }
    }

    /// The provider that a call went to. Some logs have no metadata, and then the call itself must tell.
    pub fn provider(&mut self, entry: &Entry, request: &Value) -> String {
        let token = request["urn"].as_str().map(urn::type_of).or(request["tok"].as_str()).or(request["type"].as_str());
        if let Some(name) = entry.about("name").or(token.map(urn::package_of)).filter(|name| !name.is_empty()) {
            self.last_provider = Some(name.into());
        }
        self.last_provider.clone().unwrap_or_else(|| "provider".into())
    }
}

/// The URN of what a request gives by type, name and parent. Only the parent can tell the stack and the project.
pub fn declared_urn(request: &Value) -> Option<String> {
    let parent = request["parent"].as_str().filter(|parent| !parent.is_empty());
    let mut parts =
        parent.and_then(|parent| parent.strip_prefix("urn:pulumi:")).into_iter().flat_map(|urn| urn.split("::"));
    let (stack, project) = (parts.next().unwrap_or("*"), parts.next().unwrap_or("*"));
    Some(urn::new(stack, project, parent, request["type"].as_str()?, request["name"].as_str()?).to_string())
}
