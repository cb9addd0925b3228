//! What a step has registered so far.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use foldhash::fast::RandomState as FastHash;
use indexmap::IndexMap;
use model::{
    timeline::EventKind,
    urn::{self, STACK_TYPE, Urn},
};

use super::{
    Failed,
    replace::Dependents,
    state::{GivenOptions, Goal, Links, Options, Origin, State},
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

pub struct Inheritance {
    pub protect: Option<bool>,
    pub retain_on_delete: Option<bool>,
    pub deleted_with: Option<Urn>,
    /// The parent's own provider, if it is of the child's package.
    pub provider: Option<String>,
}

#[derive(Default)]
pub struct Registrations {
    /// Each registration in order of arrival; None until it is done.
    pub(super) registered: IndexMap<Urn, Option<Arc<State>>, FastHash>,
    pub(super) root: Option<Urn>,
    /// Providers by package, which a resource hands down to its children.
    pub(super) inherited: HashMap<Urn, BTreeMap<String, String>>,
    /// All that a remote component holds.
    contents: HashMap<Urn, Arc<[Urn]>>,
    /// The new URN of each resource that an alias has renamed, by its old one.
    pub(super) renamed: HashMap<Urn, Urn>,
    /// The reverse.
    pub(super) old_urns: HashMap<Urn, Urn>,
    /// What state migrations have put in the place of each resource that they removed.
    pub(super) successors: HashMap<Urn, Urn>,
    /// The providers that were registered, as they were before this step.
    pub(super) old_providers: HashMap<Urn, Arc<State>>,
    /// `protect` and `retainOnDelete` of each resource that sets one, for its children.
    safeguards: HashMap<Urn, (Option<bool>, Option<bool>)>,
    /// The children of each resource but the root.
    children: HashMap<Urn, Vec<Urn>>,
    /// How many registrations are open under each parent.
    pub(super) open: HashMap<Urn, usize>,
    /// What was decided for each resource that does not stay the same.
    pub(super) planned: HashMap<Urn, Change, FastHash>,
    /// Made when a replacement first deletes early.
    pub(super) dependents: Option<Dependents>,
    /// The program runs only for the hooks of a destroy.
    pub(super) is_destroying: bool,
    /// What that program registers, and does not exist.
    pub(super) skipped: HashSet<Urn>,
    /// A preview has met an error after which it goes on.
    pub(super) fails_at_end: bool,
    existence_checks: u64,
    /// Deleted ahead of a replacement, or in a preview would be. A dependent leaves when it is registered again.
    pub(super) deleted_early: HashMap<Urn, Arc<State>>,
    pub(super) replaced: HashSet<Urn>,
    pub(super) outputs_registered: HashSet<Urn>,
    /// The type and name of each declared resource that was [`Change::Refused`].
    pub refused: HashSet<(String, String)>,
    /// How often [`Self::restart`] was called.
    pub(super) restarts: u64,
    changes: BTreeMap<Change, u64>,
    last_options: Arc<Options>,
}

impl Registrations {
    /// The resource, once its registration is done.
    pub fn get(&self, urn: &str) -> Option<Arc<State>> {
        self.registered.get(urn).cloned().flatten()
    }

    /// Lets everything be registered again, as by another command. The default providers stay as they are.
    pub(super) fn restart(&mut self) {
        self.registered.retain(|urn, _| urn::is_default_provider(urn));
        self.outputs_registered.clear();
        self.deleted_early.clear();
        self.replaced.clear();
        self.planned.clear();
        self.renamed.clear();
        self.old_urns.clear();
        self.successors.clear();
        self.children.clear();
        self.dependents = None;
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
        if let Some(parent) = parent.filter(|parent| self.root.as_ref() != Some(parent)) {
            self.children.entry(parent.clone()).or_default().push(urn.clone());
        }
        let GivenOptions { protect, retain_on_delete, .. } = goal.as_given;
        if protect.or(retain_on_delete).is_some() {
            self.safeguards.insert(urn.clone(), (protect, retain_on_delete));
        }

        if !goal.provider.by_package.is_empty() {
            self.inherited.insert(urn.clone(), goal.provider.by_package.clone());
        }
        Ok(())
    }

    /// Fails for a URN that a state migration has removed.
    pub(super) fn refuse_if_migrated(&self, urn: &Urn) -> Result<(), Failed> {
        self.successors.get(urn).map_or(Ok(()), |successor| {
            Err(Failed::Invalid(format!("{urn} is registered, but a state migration has renamed it to {successor}")))
        })
    }

    /// What a child of this type takes from its parent, where it says nothing itself. A local component gives no type.
    pub(super) fn inheritance(&self, parent: &str, type_token: Option<&str>) -> Inheritance {
        let (protect, retain_on_delete) = self.safeguards.get(parent).copied().unwrap_or_default();
        let state =
            self.registered.get(parent).and_then(Option::as_ref).filter(|state| state.origin != Origin::External);
        let serves_child = |provider: &&str| {
            type_token.is_none_or(|type_token| {
                urn::package_of(urn::type_of(urn::of_reference(provider))) == urn::package_of(type_token)
                    && !type_token.starts_with(urn::PROVIDER_PREFIX)
            })
        };
        Inheritance {
            protect,
            retain_on_delete,
            deleted_with: state.and_then(|state| state.options.deleted_with.clone()),
            provider: state.and_then(|state| state.provider.as_deref()).filter(serves_child).map(Into::into),
        }
    }

    /// A resource's own providers by package, and those of its parent for the other packages.
    pub(super) fn with_handed_down(&self, parent: &str, own: BTreeMap<String, String>) -> BTreeMap<String, String> {
        self.inherited.get(parent).cloned().into_iter().flatten().chain(own).collect()
    }

    /// The provider of a package that a resource hands down to its children.
    pub(super) fn handed_down(&self, parent: &str, package: &str) -> Option<String> {
        self.inherited.get(parent)?.get(package).cloned()
    }

    pub(super) fn has_decided_on(&self, urn: &Urn) -> bool {
        let urn = self.renamed.get(urn).unwrap_or(urn);
        self.planned.contains_key(urn) || self.deleted_early.contains_key(urn) || self.get(urn).is_some()
    }

    /// Whether one of these dependencies is new, or is being replaced.
    pub(super) fn has_yet_to_create(&self, links: &Links) -> bool {
        let mut dependencies = links.dependencies.iter().flat_map(|list| list.iter());
        dependencies.any(|urn| matches!(self.planned.get(urn), Some(Change::Create | Change::Replace)))
    }

    /// Whether one of these resources, or of the components' descendants, has no ID. None if that is not known yet.
    pub(super) fn lacks_any_of(&self, resources: &[Urn]) -> Option<bool> {
        let (mut pending, mut is_open) = (Vec::from_iter(resources), false);
        while let Some(urn) = pending.pop() {
            let Some(state) = self.get(urn) else { continue };
            if state.id.is_none() && !self.skipped.contains(urn) {
                is_open |= self.open.contains_key(urn);
                pending.extend(self.children.get(urn).into_iter().flatten());
            } else if state.id_for_sdk().is_empty() {
                return Some(true);
            }
        }
        (!is_open).then_some(false)
    }

    pub(super) fn next_existence_check(&mut self) -> u64 {
        self.existence_checks += 1;
        self.existence_checks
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

    /// Forgets a remote component, and all that it has registered.
    pub fn forget_component(&mut self, component: &Urn) {
        for gone in self.contents.remove(component).unwrap_or_default().iter().chain([component]) {
            self.registered.shift_remove(gone);
            self.inherited.remove(gone);
            self.contents.remove(gone);
            self.children.remove(gone);
            self.planned.remove(gone);
            self.safeguards.remove(gone);
            self.outputs_registered.remove(gone);
        }
    }

    /// Options are large, and most resources have those of the one before.
    pub(super) fn share_options(&mut self, options: &mut Arc<Options>) {
        if *options != self.last_options {
            self.last_options = options.clone();
        }
        *options = self.last_options.clone();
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
