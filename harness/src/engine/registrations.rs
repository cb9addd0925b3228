//! What a step has registered so far.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use model::{
    timeline::EventKind,
    urn::{self, STACK_TYPE, Urn},
};

use super::{
    Failed,
    state::{Goal, State},
};

/// What a step did with a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Create,
    Same,
    Update,
    Replace,
    Import,
    Read,
    Delete,
    /// A refresh found that it no longer exists.
    Gone,
    Drifted,
    /// Its provider turned it down, and an observer tolerates that.
    Refused,
}

#[derive(Default)]
pub struct Registrations {
    /// Each registration in order of arrival; None until it is done.
    pub(super) registered: IndexMap<Urn, Option<Arc<State>>>,
    pub(super) root: Option<Urn>,
    /// Providers by package, which a resource hands down to its children.
    pub(super) inherited: HashMap<Urn, BTreeMap<String, String>>,
    /// All that a remote component holds. To depend on it is to depend on them.
    contents: HashMap<Urn, Arc<[Urn]>>,
    /// The new URN of each resource that an alias has renamed, by its old one.
    pub(super) renamed: HashMap<Urn, Urn>,
    /// The aliases of each resource that has some, for its children.
    pub(super) aliases: HashMap<Urn, Vec<Urn>>,
    /// Deleted ahead of a replacement, or in a preview would be.
    pub(super) deleted_early: HashSet<Urn>,
    pub(super) replaced: HashSet<Urn>,
    pub(super) outputs_registered: HashSet<Urn>,
    /// The type and name of each declared resource that was [`Change::Refused`].
    pub refused: HashSet<(String, String)>,
    /// How often [`Self::restart`] was called.
    pub(super) restarts: u64,
    changes: BTreeMap<Change, u64>,
}

impl Registrations {
    /// The resource, once its registration is done.
    pub fn get(&self, urn: &str) -> Option<Arc<State>> {
        self.registered.get(urn).cloned().flatten()
    }

    /// Lets everything be registered again, as by another command. The default providers stay as they are.
    pub fn restart(&mut self) {
        self.registered.retain(|urn, _| urn::is_default_provider(urn));
        self.outputs_registered.clear();
        self.deleted_early.clear();
        self.replaced.clear();
        self.restarts += 1;
    }

    /// Begins a registration. Its URN must be new, and its parent must exist.
    pub(super) fn admit(&mut self, urn: &Urn, goal: &Goal) -> Result<(), Failed> {
        let parent = goal.links.parent.as_ref();
        if let Some(parent) = parent.filter(|parent| !self.registered.contains_key(*parent)) {
            return Err(Failed::Invalid(format!("the parent of {urn} was never registered: {parent}")));
        }
        if goal.type_token == STACK_TYPE && parent.is_none() {
            // A scenario's resources and its program share one root.
            self.root = Some(urn.clone());
            self.registered.entry(urn.clone()).or_default();
            return Ok(());
        }
        if self.registered.contains_key(urn) {
            return Err(Failed::Invalid(format!("two resources have the URN {urn}; give one of them another name")));
        }
        self.registered.insert(urn.clone(), None);

        let mut providers = parent.and_then(|parent| self.inherited.get(parent)).cloned().unwrap_or_default();
        providers.extend(goal.provider.by_package.clone());
        providers.extend(
            goal.provider
                .explicit
                .clone()
                .map(|explicit| (urn::package_of(urn::type_of(urn::of_reference(&explicit))).into(), explicit)),
        );
        if !providers.is_empty() {
            self.inherited.insert(urn.clone(), providers);
        }
        Ok(())
    }

    /// SDKs expand a dependency on a component to its children, but cannot see into a remote one.
    pub(super) fn widen_dependencies(&self, goal: &mut Goal) {
        if !self.contents.is_empty() {
            let lists = goal.links.dependencies.iter().flat_map(|list| list.iter());
            let named = lists.chain(goal.links.by_input.values().flatten());
            let contents: Vec<_> = named.filter_map(|urn| self.contents.get(urn)).cloned().collect();
            goal.links.dependencies.extend(contents);
        }
    }

    /// Remembers a remote component's descendants. False if it is not registered.
    pub(super) fn note_contents(&mut self, component: &str) -> bool {
        let Some((at, component, _)) = self.registered.get_full(component) else { return false };
        let (component, mut contents) = (component.clone(), Vec::new());
        let mut family = HashSet::from([&component]);
        for state in self.registered[at..].values().flatten() {
            if state.links.parent.as_ref().is_some_and(|parent| family.contains(parent)) {
                family.insert(&state.urn);
                contents.push(state.urn.clone());
            }
        }
        self.contents.insert(component, contents.into());
        true
    }

    pub fn remote_components(&self) -> usize {
        self.contents.len()
    }

    /// Forgets a remote component, and all that it has registered.
    pub fn forget_component(&mut self, component: &Urn) {
        for gone in self.contents.remove(component).unwrap_or_default().iter().chain([component]) {
            self.registered.shift_remove(gone);
            self.inherited.remove(gone);
            self.contents.remove(gone);
            self.outputs_registered.remove(gone);
        }
    }

    pub(super) fn count(&mut self, change: Change) {
        *self.changes.entry(change).or_default() += 1;
    }

    pub(super) fn summary(&self, failed: bool) -> EventKind {
        let changes = self.changes.iter().map(|(change, count)| (format!("{change:?}").to_lowercase(), *count));
        let resources = if self.registered.is_empty() {
            self.changes.values().sum()
        } else {
            self.registered.values().flatten().filter(|state| state.provider.is_some()).count() as u64
        };
        EventKind::StepEnded { resources, changes: changes.collect(), failed }
    }
}
