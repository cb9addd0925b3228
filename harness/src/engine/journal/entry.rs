//! The stored form of a journal: protobuf messages, each after its length, so that bags stay in wire form.
//!
//! A later release must read these. Add fields; never renumber them.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use model::urn::Urn;
use prost::{Message, Oneof};
use scenario::Timeouts;

use crate::engine::state::{Links, Options, Origin, State};

#[derive(Clone, PartialEq, Message)]
pub struct JournalEntry {
    #[prost(oneof = "JournalChange", tags = "1, 2, 3, 4, 5, 6, 7, 8")]
    pub what: Option<JournalChange>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum JournalChange {
    /// A [`super::Header`] as JSON. The last one holds.
    #[prost(string, tag = "1")]
    Header(String),
    /// Lists are numbered in the order of their entries.
    #[prost(message, tag = "2")]
    List(List),
    #[prost(message, tag = "3")]
    Put(StoredResource),
    #[prost(message, tag = "4")]
    Forget(ResourceKey),
    /// A Create is about to be sent for this URN.
    #[prost(string, tag = "5")]
    CreateBegan(String),
    #[prost(string, tag = "6")]
    CreateEnded(String),
    /// A resource that gets no Delete from `cleanup`, and is listed for what it needs. Its bags are left out.
    #[prost(message, tag = "7")]
    Spare(StoredResource),
    /// The resource of the next [`Self::CreateBegan`], if what it needs must be kept. Its bags are left out.
    #[prost(message, tag = "8")]
    GuardedCreate(StoredResource),
}

#[derive(Clone, PartialEq, Message)]
pub struct List {
    #[prost(string, repeated, tag = "1")]
    pub urns: Vec<String>,
}

/// A resource and its replacement share a URN.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct ResourceKey {
    #[prost(string, tag = "1")]
    urn: String,
    #[prost(string, tag = "2")]
    id: String,
}

/// As much of a state as its Delete needs.
#[derive(Clone, PartialEq, Message)]
pub struct StoredResource {
    #[prost(message, required, tag = "1")]
    pub key: ResourceKey,
    #[prost(bytes = "bytes", tag = "2")]
    inputs: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    outputs: Bytes,
    #[prost(string, optional, tag = "4")]
    provider: Option<String>,
    #[prost(string, repeated, tag = "5")]
    needs: Vec<String>,
    #[prost(uint32, repeated, tag = "6")]
    lists: Vec<u32>,
    #[prost(double, optional, tag = "7")]
    timeout: Option<f64>,
    #[prost(string, optional, tag = "8")]
    parent: Option<String>,
    #[prost(string, optional, tag = "9")]
    deleted_with: Option<String>,
    #[prost(bool, tag = "10")]
    protect: bool,
    #[prost(bool, tag = "11")]
    retain_on_delete: bool,
    #[prost(bool, tag = "12")]
    is_component: bool,
    #[prost(enumeration = "Ownership", tag = "13")]
    owner: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
enum Ownership {
    Run = 0,
    /// It was imported or read.
    Other = 1,
    /// The stack that the run started from.
    Stack = 2,
}

impl ResourceKey {
    pub fn of(state: &State) -> Self {
        Self { urn: state.urn.to_string(), id: state.id().into() }
    }
}

impl StoredResource {
    pub fn of(state: &State, lists: Vec<u32>, is_existing: bool) -> Self {
        let owner = match state.origin {
            _ if is_existing => Ownership::Stack,
            Origin::Created => Ownership::Run,
            _ => Ownership::Other,
        };
        Self {
            key: ResourceKey::of(state),
            inputs: state.inputs.bytes().clone(),
            outputs: state.outputs.bytes().clone(),
            provider: state.provider.as_deref().filter(|_| state.is_managed()).map(Into::into),
            needs: state.direct_dependencies().map(Into::into).collect(),
            lists,
            timeout: state.options.timeouts.delete.map(|timeout| timeout.as_secs_f64()),
            parent: state.links.parent.as_deref().map(Into::into),
            deleted_with: state.options.deleted_with.as_deref().map(Into::into),
            protect: state.options.protect,
            retain_on_delete: state.options.retain_on_delete,
            is_component: state.id.is_none(),
            owner: owner.into(),
        }
    }

    pub fn without_bags(self) -> Self {
        Self { inputs: Bytes::new(), outputs: Bytes::new(), ..self }
    }

    pub fn into_state(self, lists: &[Arc<[Urn]>]) -> State {
        let origin = match self.owner() {
            Ownership::Run => Origin::Created,
            Ownership::Other => Origin::Imported,
            Ownership::Stack => Origin::Existing,
        };
        let shared = self.lists.iter().filter_map(|number| lists.get(*number as usize).cloned());
        let dependencies = shared.chain([self.needs.into_iter().map(Urn::from).collect()]).collect();
        let delete = self.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let options = Options {
            timeouts: Timeouts { delete, ..Timeouts::default() },
            protect: self.protect,
            retain_on_delete: self.retain_on_delete,
            deleted_with: self.deleted_with.map(Into::into),
            ..Options::default()
        };
        State {
            urn: self.key.urn.into(),
            id: (!self.is_component).then_some(self.key.id),
            inputs: self.inputs.into(),
            outputs: self.outputs.into(),
            provider: self.provider.map(Into::into),
            links: Links { parent: self.parent.map(Into::into), dependencies, ..Links::default() },
            options: Arc::new(options),
            origin,
            ..State::default()
        }
    }
}
