//! The calls of one logged operation that failed or never returned, which are what an import should reproduce.

use indexmap::IndexMap;
use model::{Method, urn};
use serde_json::Value;

use super::recording::{Identity, declared, identity};
use crate::sources::grpc_log::{Entry, Phase};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PendingCall {
    pub method: Method,
    pub resource: Identity,
    /// A preview makes such a call too.
    pub is_previewed: bool,
}

/// Each with whether it failed, oldest first.
#[derive(Default)]
pub struct Unfinished(IndexMap<PendingCall, bool>);

impl Unfinished {
    /// Takes each entry of a provider's call.
    pub fn add(&mut self, entry: &Entry, request: &Value) {
        let method = entry.method();
        let is_previewed = match method {
            Method::Check | Method::Diff => true,
            Method::Create | Method::Update => request["preview"] == true,
            Method::Construct => request["dryRun"] == true,
            // Only a refresh has inputs to send.
            Method::Read => request["inputs"].as_object().is_none_or(|inputs| inputs.is_empty()),
            Method::Delete => false,
            _ => return,
        };
        let resource = request["urn"].as_str().map_or_else(|| declared(request), identity);
        let call = PendingCall { method, resource, is_previewed };
        let is_rejected = || entry.response.is_some_and(|raw| raw.get().contains("\"failures\""));
        let has_failures = || entry.response_tree()["failures"].as_array().is_some_and(|all| !all.is_empty());
        match entry.error() {
            _ if entry.phase() == Phase::Started => _ = self.0.insert(call, false),
            // The user interrupted it, as they do a call that hangs.
            Some((code, _)) => _ = self.0.insert(call, code != "Canceled"),
            None if is_rejected() && has_failures() => _ = self.0.insert(call, true),
            None => _ = self.0.shift_remove(&call),
        }
    }

    /// The first call that is not just waiting for others, and whether it failed.
    pub fn first(&self) -> Option<(&PendingCall, bool)> {
        let calls = self.0.iter().filter(|(call, _)| !urn::is_provider(&call.resource));
        calls.min_by_key(|(call, _)| call.method.waits_for_other_calls()).map(|(call, failed)| (call, *failed))
    }
}
