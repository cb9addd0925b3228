//! The stack's resources between steps. Each change to them goes to the journal too.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use model::urn::{self, Urn};

use super::{
    graph::Graph,
    journal::Journal,
    state::{Origin, State},
};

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
