//! Keeps the searches of all samples going, each once the samples that it refers to exist.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use model::Kind;
use parking_lot::Mutex;
use scenario::{Outcome, Resource, TrialResult, Trials, Variables};
use serde_json::{Value, json};

use super::{
    Examples, Request, Sample, reference,
    repair::Repairer,
    search::Search,
    trial::{Trial, output_of},
};
use crate::analyses::provider_schema::{
    links::Link,
    merge,
    sample::{self, Fill},
};

/// The longest chain of samples that are made for one another's outputs.
const MOST_DEPTH: usize = 4;
pub(super) const BARE: &str = "-bare";
pub(super) const REVEALING: &str = "refused-with-secret";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The least that is accepted.
    Bare,
    /// With an input that changes.
    Typical,
    Full,
    /// A copy of a bare sample, so that the samples of one type do not compete for a parent.
    Copy,
}

pub(super) enum Status {
    Waiting,
    Trying(Trial),
    Accepted(Outcome),
    Refused,
    /// Inputs that show a fault are worth keeping as they are.
    BrokeRule,
    /// It caused the provider's crash or hang with this number.
    Fatal(Kind, usize),
}

pub(super) struct Item {
    pub token: String,
    pub role: Role,
    /// How many samples lie between it and a type that was asked for.
    pub depth: usize,
    pub search: Search,
    pub status: Status,
    /// When its trial began, if that was in flight, among others, when the provider died.
    pub suspected: Option<Instant>,
    /// That of the resource that was created for it.
    pub id: Option<String>,
    /// The time that its slow refusals took.
    pub waited: Duration,
    /// That of the inputs that went furthest, with the time that it took.
    pub refusal: Option<(String, Duration)>,
}

impl Item {
    pub fn is_waiting(&self) -> bool {
        matches!(self.status, Status::Waiting)
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.status, Status::Trying(_))
    }
}

pub struct Learner {
    pub(super) request: Request,
    /// What the names of each type's samples start with.
    pub(super) stems: IndexMap<String, String>,
    pub(super) items: IndexMap<String, Item>,
    links: HashMap<String, Mutex<HashMap<String, Vec<Link>>>>,
    /// The first inputs whose refusal quoted one of their secrets. Repairing them must not hide that.
    pub(super) revealing: Option<Sample>,
    pub(super) trials: u64,
    began: Option<Instant>,
    /// Its time was up when there was still a sample to try.
    pub(super) has_run_out: bool,
    pub(super) faults: usize,
    pub(super) suspects_at_once: usize,
}

impl Learner {
    pub fn new(request: Request) -> Self {
        let mut taken = HashSet::new();
        let tokens = request.types.iter().chain(request.package.resources.keys());
        let mut stems = IndexMap::new();
        for token in tokens {
            stems.entry(token.clone()).or_insert_with(|| {
                let stem = sample::resource_name(token, |name| taken.contains(name));
                taken.insert(stem.clone());
                stem
            });
        }
        let mut learner = Self {
            request,
            stems,
            items: IndexMap::new(),
            links: HashMap::new(),
            revealing: None,
            trials: 0,
            began: None,
            has_run_out: false,
            faults: 0,
            suspects_at_once: 0,
        };
        learner.request.types.clone().iter().for_each(|token| learner.add_bare(token, 0));
        learner
    }

    fn add(&mut self, name: String, token: &str, role: Role, depth: usize, search: Search) {
        self.links.entry(token.into()).or_default();
        let item = Item {
            token: token.into(),
            role,
            depth,
            search,
            status: Status::Waiting,
            suspected: None,
            id: None,
            waited: Duration::ZERO,
            refusal: None,
        };
        self.items.entry(name).or_insert(item);
    }

    fn add_bare(&mut self, token: &str, depth: usize) {
        let name = format!("{}{BARE}", self.stems[token]);
        let (package, seed) = (&self.request.package, self.request.seed_for(&name));
        let mut candidates = self.request.examples.of(package, token, seed);
        candidates.push(package.sample(token, Fill::Required, seed));
        let documented = Examples::in_description(&package.resources[token].description).of(package, token, seed);
        self.add(name, token, Role::Bare, depth, Search::repairing(candidates, documented));
    }

    /// The accepted inputs of a bare sample, with names of their own, and referring to the copies with this ending.
    fn copied(&self, bare: &str, name: &str, ending: &str) -> Value {
        let inputs = sample::renamed(&self.items[bare].search.inputs, self.request.seed_for(name));
        reference::retargeted(&inputs, |need| need.replace(BARE, ending))
    }

    pub(super) fn add_variants(&mut self, bare: &str) {
        let token = self.items[bare].token.clone();
        let (package, stem) = (self.request.package.clone(), self.stems[&token].clone());
        let with = |base: &Value, extra: &Value| {
            let mut inputs = base.clone();
            merge(&mut inputs, extra);
            inputs
        };

        let (base, seed) = (self.copied(bare, &stem, "-for-typical"), self.request.seed_for(&stem));
        let (changes, secrets) =
            (package.changes(&token, &base, seed), package.extras(&token, &base, Fill::Typical, seed));
        let mut candidates: Vec<_> = changes.iter().map(|change| with(&base, change)).collect();
        candidates.splice(..0, [with(candidates.first().unwrap_or(&base), &secrets)]);
        candidates.retain(|inputs| *inputs != base);
        candidates.dedup();
        if !candidates.is_empty() {
            self.add(stem.clone(), &token, Role::Typical, 0, Search::in_turn(candidates));
        }

        let name = format!("{stem}-full");
        let (base, seed) = (self.copied(bare, &name, "-for-full"), self.request.seed_for(&name));
        let changing = with(&base, package.changes(&token, &base, seed).first().unwrap_or(&json!({})));
        let full = with(&changing, &package.extras(&token, &changing, Fill::Full, seed));
        if full != with(&changing, &package.extras(&token, &changing, Fill::Typical, seed)) {
            self.add(name, &token, Role::Full, 0, Search::trimming(full, base));
        }
    }

    /// Makes sure that the sample `need`, which another at `depth` refers to, is being sought.
    fn require(&mut self, need: &str, depth: usize) {
        let Some((stem, ending)) = need.split_once('-').filter(|_| !self.items.contains_key(need)) else { return };
        let Some(token) = type_of(&self.stems, need) else { return };
        let bare = format!("{stem}{BARE}");
        if need == bare {
            self.add_bare(&token, depth + 1);
        } else {
            let inputs = self.copied(&bare, need, &format!("-{ending}"));
            self.add(need.into(), &token, Role::Copy, depth + 1, Search::in_turn(vec![inputs]));
        }
    }

    /// Does `work` on a sample's search.
    pub(super) fn with_search<T>(&mut self, at: usize, work: impl FnOnce(&mut Search, &Repairer) -> T) -> T {
        let Self { request, stems, links, items, .. } = self;
        let refused = items
            .iter()
            .filter(|(_, item)| matches!(item.status, Status::Refused | Status::BrokeRule | Status::Fatal(..)));
        let refused: Vec<_> = refused.map(|(name, _)| name.clone()).collect();
        let (name, item) = items.get_index_mut(at).expect("the index is of an item");
        let (token, is_deep, seed) = (item.token.clone(), item.depth >= MOST_DEPTH, request.seed_for(name));
        let source = |other: &str| {
            let is_allowed = !is_deep && (request.may_add_types || request.types.iter().any(|asked| asked == other));
            Some(format!("{}{BARE}", stems[other])).filter(|name| is_allowed && !refused.contains(name))
        };
        let type_of = |name: &str| type_of(stems, name);
        let Request { package, settings, .. } = &*request;
        let repairer = Repairer {
            package,
            token: &token,
            seed,
            source: &source,
            type_of: &type_of,
            settings,
            links: &links[&token],
        };
        work(&mut item.search, &repairer)
    }

    /// Whether `name` is `other`, or cannot be tried before it.
    fn waits_for(&self, name: &str, other: &str, steps_left: usize) -> bool {
        let unsettled = self.items.get(name).filter(|item| matches!(item.status, Status::Waiting) && steps_left > 0);
        let mut needs = unsettled.into_iter().flat_map(|item| reference::all_in(&item.search.inputs));
        name == other || needs.any(|(need, _)| self.waits_for(need, other, steps_left - 1))
    }

    /// The outputs that a waiting sample refers to, as variables, once all exist. It gives up those that never will.
    fn needs_of(&mut self, at: usize) -> Option<Variables> {
        self.with_search(at, Search::link);
        let (name, item) = self.items.get_index(at)?;
        let (name, depth, inputs) = (name.clone(), item.depth, item.search.inputs.clone());
        let (mut variables, mut is_ready) = (Variables::new(), true);
        for (need, output) in reference::all_in(&inputs) {
            self.require(need, depth);
            let value = match self.items.get(need).map(|item| &item.status) {
                Some(Status::Accepted(outcome)) => output_of(outcome, output),
                Some(Status::Waiting | Status::Trying(..)) if !self.waits_for(need, &name, 4 * MOST_DEPTH) => {
                    is_ready = false;
                    continue;
                }
                _ => None,
            };
            match value {
                Some(value) => variables.entry(need.into()).or_insert(Value::Null)[output] = value,
                None if self.with_search(at, |search, repairer| search.unlink(repairer, need, output)) => {
                    return self.needs_of(at);
                }
                None => {
                    self.items[at].status = Status::Refused;
                    return None;
                }
            }
        }
        is_ready.then_some(variables)
    }

    pub fn next(&mut self, tmp: &Path) -> Option<Resource> {
        if self.began.get_or_insert_with(Instant::now).elapsed() > self.request.time {
            self.has_run_out = true;
            return None;
        }
        let in_flight = self.items.values().filter(|item| item.is_in_flight()).count();
        let (at, needs) = match self.limit_among_suspects() {
            Some(limit) if in_flight >= limit => return None,
            Some(_) => {
                let latest = self.latest_suspect();
                self.next_ready(|item| latest.is_some() && item.suspected == latest)
                    .or_else(|| (in_flight == 0).then(|| self.next_ready(|_| true))?)?
            }
            // What decides whether a type is tested at all comes first.
            None => self.next_ready(|item| item.role == Role::Bare).or_else(|| self.next_ready(|_| true))?,
        };
        self.trial(at, needs, tmp).or_else(|| self.next(tmp))
    }

    /// A waiting sample whose needs exist.
    fn next_ready(&mut self, is_wanted: impl Fn(&Item) -> bool) -> Option<(usize, Variables)> {
        let mut at = 0;
        while at < self.items.len() {
            let was_waiting = self.items[at].is_waiting();
            if was_waiting
                && is_wanted(&self.items[at])
                && let Some(needs) = self.needs_of(at)
            {
                return Some((at, needs));
            }
            // An earlier sample may have been waiting for this one.
            at = if self.items[at].is_waiting() != was_waiting { 0 } else { at + 1 };
        }
        None
    }
}

fn type_of(stems: &IndexMap<String, String>, sample: &str) -> Option<String> {
    let stem = sample.split('-').next()?;
    stems.iter().find(|(_, known)| *known == stem).map(|(token, _)| token.clone())
}

pub struct Shared(pub Arc<Mutex<Learner>>);

impl fmt::Debug for Shared {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Learner")
    }
}

impl Trials for Shared {
    fn next(&self, tmp: &Path) -> Option<Resource> {
        self.0.lock().next(tmp)
    }

    fn hear(&self, name: &str, result: TrialResult) {
        self.0.lock().hear(name, result);
    }

    fn resume_after(&self, fault: Kind, suspects: &[&str]) -> bool {
        self.0.lock().resume_after(fault, suspects)
    }
}
