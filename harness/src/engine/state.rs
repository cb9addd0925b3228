//! What a program asks for, and what the engine remembers between steps.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use model::urn::{self, Urn};
use pulumi_stress_proto::{
    Bag,
    rpc::{Alias, CustomTimeouts, HookNames, Parameterization, View},
};
use scenario::Timeouts;

use super::{callbacks::Function, graph::Graph, journal::Journal};

/// A resource as a program registers it.
#[derive(Clone, Default)]
pub struct Goal {
    pub type_token: String,
    pub name: String,
    /// Managed by a provider, unlike a component.
    pub custom: bool,
    pub inputs: Bag,
    pub links: Links,
    pub provider: ProviderChoice,
    pub aliases: Vec<Alias>,
    pub import: Option<String>,
    pub options: Arc<Options>,
    /// Only for a provider.
    pub env_var_mappings: BTreeMap<String, String>,
    pub as_given: GivenOptions,
    /// They rewrite the old state of the resource and of its descendants.
    pub migrations: Vec<Function>,
}

/// Some of [`Options`] as the program wrote them. Children and Construct can tell false from unset.
#[derive(Clone, Debug, Default)]
pub struct GivenOptions {
    pub protect: Option<bool>,
    pub retain_on_delete: Option<bool>,
    pub timeouts: Option<CustomTimeouts>,
}

/// How a registration or an invoke names its provider.
#[derive(Clone, Debug, Default)]
pub struct ProviderChoice {
    /// `URN::ID` of an explicit provider.
    pub explicit: Option<String>,
    /// References by package, for this resource and its descendants.
    pub by_package: BTreeMap<String, String>,
    pub version: Option<String>,
    pub download_url: Option<String>,
    /// What RegisterPackage returned.
    pub package_ref: Option<String>,
}

/// What a resource needs to outlive it.
#[derive(Clone, Debug, Default)]
pub struct Links {
    pub parent: Option<Urn>,
    /// In lists, which resources share: thousands may each depend on thousands.
    pub dependencies: Vec<Arc<[Urn]>>,
    /// The resources that each top-level input was computed from.
    pub by_input: BTreeMap<String, Vec<Urn>>,
}

impl Links {
    /// As an SDK sends them: an entry for every input, and one sorted list of all dependencies, those of inputs too.
    pub fn spell_out(&mut self, inputs: &Bag) {
        inputs.root().members().for_each(|(key, _)| _ = self.by_input.entry(key.to_owned()).or_default());
        let all = self.dependencies.iter().flat_map(|list| list.iter()).chain(self.by_input.values().flatten());
        self.dependencies = vec![all.cloned().collect::<BTreeSet<_>>().into_iter().collect()];
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub delete_before_replace: Option<bool>,
    pub ignore_changes: Vec<String>,
    pub replace_on_changes: Vec<String>,
    pub replace_with: Vec<String>,
    pub secret_outputs: Vec<String>,
    pub timeouts: Timeouts,
    pub protect: bool,
    pub retain_on_delete: bool,
    pub deleted_with: Option<Urn>,
    pub hooks: HookNames,
    /// Empty, or its property `value` is the trigger.
    pub replacement_trigger: Bag,
    /// The package that adds its type to its provider.
    pub extension: Option<Parameterization>,
}

/// A resource that exists, or in a preview would.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub urn: Urn,
    /// None for a component; empty while a preview cannot know it.
    pub id: Option<String>,
    pub inputs: Bag,
    pub outputs: Bag,
    pub links: Links,
    /// `URN::ID`, for a custom resource that is no provider itself.
    pub provider: Option<Arc<str>>,
    pub options: Arc<Options>,
    pub origin: Origin,
    /// The ID that it was imported by, which Read may have put into another form.
    pub import_id: Option<String>,
    /// Its last Create or Update failed half-way, so the next `up` updates it even without a diff.
    pub unfinished: bool,
    /// It was deleted ahead of a replacement, which has not been created yet.
    pub pending_replacement: bool,
    /// `pulumi state taint` has marked it, so the next `up` replaces it.
    pub tainted: bool,
    /// Its provider wants it read again before each command.
    pub refresh_before_update: bool,
    pub views: Vec<View>,
    /// None once it has drifted.
    pub requested: Option<Requested>,
}

/// What a resource was last brought into line with.
#[derive(Clone, Debug)]
pub struct Requested {
    /// As the program gave them, before Check.
    pub inputs: Bag,
    /// [`super::provider::Provider::config_digest`].
    pub config_digest: [u8; 8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Created,
    /// A `destroy` deletes it, as Pulumi's would; cleaning up after a failure does not.
    Imported,
    /// Only read, and never changed or deleted.
    External,
    /// From the state that the run started with. Only a step that the user has allowed changes or deletes it.
    Existing,
}

impl State {
    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    /// Its type and ID, which name the object that it stands for.
    pub fn identity(&self) -> (&str, &str) {
        (urn::type_of(&self.urn), self.id())
    }

    /// Whether deleting it takes a call to a provider.
    pub fn is_managed(&self) -> bool {
        self.provider.is_some() && self.origin != Origin::External && !self.pending_replacement
    }

    /// Its parent, and every URN that it depends on.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        let lists = self.links.dependencies.iter().flat_map(|list| list.iter().map(|urn| &**urn));
        self.direct_dependencies().chain(self.links.parent.as_deref()).chain(lists)
    }

    /// The URNs that it depends on one by one, apart from its parent and the lists in `links.dependencies`.
    pub fn direct_dependencies(&self) -> impl Iterator<Item = &str> {
        let inputs = self.links.by_input.values().flatten().map(|urn| &**urn);
        let owners = self.options.replace_with.iter().map(String::as_str).chain(self.options.deleted_with.as_deref());
        owners.chain(self.provider.as_deref().map(urn::of_reference)).chain(inputs)
    }
}

/// The stack between steps.
#[derive(Default)]
pub struct Snapshot {
    /// After a whole `up`, each comes after all that it needs.
    pub current: IndexMap<Urn, Arc<State>, foldhash::fast::RandomState>,
    /// Replaced, and not yet deleted.
    pub pending_delete: PendingDeletes,
    /// A Create was sent, and no response came. A resource that [`Self::is_guarded`] has its links here.
    pub pending_creates: BTreeMap<Urn, Option<Arc<State>>>,
    /// Dropped from the stack without a Delete, by `retainOnDelete` or with an owner that stays.
    pub retained: Vec<Arc<State>>,
    pub journal: Journal,
    /// Every URN that an [`Origin::Existing`] resource has had. What takes the place of one is no more ours than it was.
    existing: HashSet<Urn>,
}

/// Replaced resources, by URN. One may be replaced again before it is deleted.
#[derive(Clone, Default)]
pub struct PendingDeletes(IndexMap<Urn, Vec<Arc<State>>>);

impl PendingDeletes {
    pub fn push(&mut self, state: Arc<State>) {
        self.0.entry(state.urn.clone()).or_default().push(state);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<State>> {
        self.0.values().flatten()
    }

    fn of(&self, urn: &str) -> &[Arc<State>] {
        self.0.get(urn).map_or(&[], Vec::as_slice)
    }

    fn remove(&mut self, gone: &Arc<State>) {
        let Some(copies) = self.0.get_mut(&gone.urn) else { return };
        copies.retain(|state| !Arc::ptr_eq(state, gone));
        if copies.is_empty() {
            self.0.swap_remove(&gone.urn);
        }
    }
}

impl Snapshot {
    pub fn all(&self) -> impl Iterator<Item = &Arc<State>> {
        self.current.values().chain(self.pending_delete.iter())
    }

    /// Whether the harness may drop it on its own account, as a clean-up or a load does, if nothing that
    /// [`Self::is_guarded`] needs it.
    pub fn is_disposable(&self, state: &State) -> bool {
        matches!(state.origin, Origin::Created | Origin::External) && !self.existing.contains(&state.urn)
    }

    /// Whether the harness must spare not only this resource, but also all that it needs.
    pub fn is_guarded(&self, state: &State) -> bool {
        state.options.protect || self.existing.contains(&state.urn)
    }

    /// The guarded resources that may exist, although their Create has had no response.
    pub fn guarded_creates(&self) -> impl Iterator<Item = &Arc<State>> {
        self.pending_creates.values().flatten()
    }

    /// The resources that exist, and that the harness must not delete on its own account.
    pub fn spared(&self) -> impl Iterator<Item = &Arc<State>> {
        let states = Vec::from_iter(self.all().chain(self.guarded_creates()).map(|state| &**state));
        let needed = Graph::of(&states).needed_by((0..states.len()).filter(|&at| self.is_guarded(states[at])));
        let is_spared = |(state, is_needed): &(&Arc<State>, bool)| {
            *is_needed || state.options.retain_on_delete || state.origin != Origin::Created
        };
        let spared = self.all().zip(needed).filter(is_spared).map(|(state, _)| state);
        spared.chain(&self.retained).filter(|state| state.provider.is_some())
    }

    pub fn put(&mut self, state: &Arc<State>) {
        if state.origin == Origin::Existing {
            self.existing.insert(state.urn.clone());
        }
        let previous = self.current.insert(state.urn.clone(), state.clone());
        let is_pending_delete = |old: &Arc<State>| {
            old.id != state.id && self.pending_delete.of(&old.urn).iter().any(|other| Arc::ptr_eq(old, other))
        };
        let previous = previous.filter(|old| !old.pending_replacement && !is_pending_delete(old));
        self.journal.put(state, previous.as_deref(), self.existing.contains(&state.urn));
    }

    /// Adds a resource that an earlier run left. One that has the same URN becomes a replaced one.
    pub fn restore(&mut self, state: Arc<State>, is_replaced: bool) {
        if state.origin == Origin::Existing {
            self.existing.insert(state.urn.clone());
        }
        let replaced = if is_replaced { Some(state) } else { self.current.insert(state.urn.clone(), state) };
        replaced.into_iter().for_each(|state| self.pending_delete.push(state));
    }

    /// Writes all resources to a journal that has only just begun.
    pub fn fill_journal(&mut self) {
        for state in self.current.values().chain(self.pending_delete.iter()) {
            self.journal.put(state, None, self.existing.contains(&state.urn));
        }
    }

    /// Of resources that were dropped because of their `deletedWith`, dependents first, remembers those whose owner
    /// was not deleted after all.
    pub fn retain_with_surviving_owners(&mut self, dropped: &[&Arc<State>]) {
        if dropped.is_empty() {
            return;
        }
        let mut surviving: HashSet<_> = self.all().chain(&self.retained).map(|state| state.urn.clone()).collect();
        for &state in dropped.iter().rev() {
            if state.options.deleted_with.iter().any(|urn| surviving.contains(urn)) {
                surviving.insert(state.urn.clone());
                self.retained.push(state.clone());
            }
        }
    }

    /// The same for a resource that is still in the state under `old_urn`. It keeps its place.
    pub fn put_renamed(&mut self, old_urn: &Urn, state: &Arc<State>) {
        let Some((at, _, old)) = self.current.get_full(old_urn) else { return self.put(state) };
        if !self.pending_delete.of(old_urn).iter().any(|other| Arc::ptr_eq(old, other)) {
            self.journal.forget(old);
        }
        if self.existing.contains(old_urn) {
            self.existing.insert(state.urn.clone());
        }
        _ = self.current.replace_index(at, state.urn.clone());
        self.current[at] = state.clone();
        self.journal.put(state, None, self.existing.contains(&state.urn));
    }

    /// Puts `new` in the place of this very state, whether that is current or to be deleted.
    pub fn replace(&mut self, old: &Arc<State>, new: State) {
        let is_same_entry = old.urn == new.urn && !new.pending_replacement;
        if !is_same_entry {
            self.journal.forget(old);
        }
        if !new.pending_replacement {
            self.journal.put(&new, Some(&**old).filter(|_| is_same_entry), self.existing.contains(&old.urn));
        }
        match self.current.get_mut(&old.urn).filter(|state| Arc::ptr_eq(state, old)) {
            Some(place) => *place = Arc::new(new),
            None => {
                self.pending_delete.remove(old);
                self.pending_delete.push(Arc::new(new));
            }
        }
    }

    /// Changes every state. Only one that is to be deleted may get another URN.
    pub fn rewrite(&mut self, change: impl Fn(&State) -> State) {
        for old in Vec::from_iter(self.all().cloned()) {
            self.replace(&old, change(&old));
        }
    }

    /// Puts the result of a state migration in the place of `before`. Each resource comes with the URN of the one whose
    /// place in the order it takes.
    pub fn migrate(&mut self, before: &[Arc<State>], after: Vec<(Urn, State)>) {
        let is_existing = before.iter().any(|state| self.existing.contains(&state.urn));
        let mut successors: HashMap<Urn, Vec<Arc<State>>> =
            before.iter().map(|state| (state.urn.clone(), Vec::new())).collect();
        let kept: HashSet<_> = after.iter().map(|(_, state)| (state.urn.clone(), state.id.clone())).collect();
        for (place, state) in after {
            if is_existing && (state.id.is_none() || self.existing.contains(&place)) {
                self.existing.insert(state.urn.clone());
            }
            self.journal.put(&state, None, self.existing.contains(&state.urn));
            successors.entry(place).or_default().push(Arc::new(state));
        }
        for state in before.iter().filter(|state| !kept.contains(&(state.urn.clone(), state.id.clone()))) {
            self.journal.forget(state);
        }
        let current = std::mem::take(&mut self.current).into_iter();
        let current = current.flat_map(|(urn, state)| successors.remove(&urn).unwrap_or_else(|| vec![state]));
        self.current = current.map(|state| (state.urn.clone(), state)).collect();
    }

    /// Notes that this very state was deleted ahead of a replacement.
    pub fn await_replacement(&mut self, gone: &Arc<State>) {
        if self.current.get(&gone.urn).is_some_and(|state| Arc::ptr_eq(state, gone)) {
            self.replace(gone, State { pending_replacement: true, ..State::clone(gone) });
        } else {
            self.remove(gone);
        }
    }

    /// A copy for a preview to change, which keeps no journal.
    pub fn scratch(&self) -> Self {
        Self {
            current: self.current.clone(),
            pending_delete: self.pending_delete.clone(),
            existing: self.existing.clone(),
            ..Self::default()
        }
    }

    /// Notes that a Create is about to be sent.
    pub fn begin_create(&mut self, new: &State) {
        let guarded = self.is_guarded(new).then(|| Arc::new(State { id: Some(String::new()), ..new.clone() }));
        self.journal.begin_create(&new.urn, guarded.as_deref(), self.existing.contains(&new.urn));
        self.pending_creates.insert(new.urn.clone(), guarded);
    }

    /// Takes over the Creates to which an earlier run had no response.
    pub fn resume_creates(&mut self, creates: BTreeMap<Urn, Option<Arc<State>>>) {
        let existing = creates.values().flatten().filter(|state| state.origin == Origin::Existing);
        self.existing.extend(existing.map(|state| state.urn.clone()));
        self.pending_creates = creates;
    }

    /// Notes that the state has all that a Create has made.
    pub fn end_create(&mut self, urn: &Urn) {
        let guarded = self.pending_creates.remove(urn).flatten();
        self.journal.end_create(urn, guarded.as_deref());
    }

    /// Forgets this very state; a replacement under the same URN stays. A provider stays while anything needs it.
    pub fn remove(&mut self, gone: &Arc<State>) {
        let serves = |state: &Arc<State>| {
            state.provider.as_deref().and_then(|reference| reference.rsplit_once("::")) == Some((&gone.urn, gone.id()))
        };
        if urn::is_provider(&gone.urn) && self.all().any(serves) {
            return;
        }
        if self.current.get(&gone.urn).is_some_and(|state| Arc::ptr_eq(state, gone)) {
            self.current.swap_remove(&gone.urn);
        } else {
            self.pending_delete.remove(gone);
        }
        if self.current.get(&gone.urn).is_none_or(|successor| successor.id != gone.id) {
            self.journal.forget(gone);
        }
    }

    /// Puts the resources into the order that `position` gives; those without one go last.
    pub fn reorder(&mut self, position: impl Fn(&Urn) -> Option<usize>) {
        self.current.sort_by_cached_key(|urn, _| position(urn).unwrap_or(usize::MAX));
    }

    /// The provider that a reference, `URN::ID`, names.
    pub fn provider(&self, reference: &str) -> Option<&Arc<State>> {
        let (urn, id) = reference.rsplit_once("::")?;
        self.current.get(urn).into_iter().chain(self.pending_delete.of(urn)).find(|state| state.id() == id)
    }
}
