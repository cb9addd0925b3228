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
use pulumi_stress_proto::special;
use scenario::{Bindings, Member, Outcome, Resource, Scenario, Trials, Variables};
use serde_json::{Value, json};

use super::{Examples, Request, Sample, Samples, declaration, reference, repair::Repairer, search::Search};
use crate::analyses::provider_schema::{
    links::Link,
    merge,
    sample::{self, Fill, REVISION},
};

/// The longest chain of samples that are made for one another's outputs.
const MOST_DEPTH: usize = 4;
/// A refusal that takes longer is a wait that ran out, and the next trial would most likely wait as long.
const SLOW_REFUSAL: Duration = Duration::from_secs(90);
const BARE: &str = "-bare";
const REVEALING: &str = "refused-with-secret";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The least that is accepted.
    Bare,
    /// With an input that changes.
    Typical,
    Full,
    /// A copy of a bare sample, so that the samples of one type do not compete for a parent.
    Copy,
}

enum Status {
    Waiting,
    /// Under this name, with this replacement for each generated word, and since then.
    Trying(String, HashMap<String, String>, Instant),
    Accepted(Outcome),
    /// Accepted, and deleted since.
    Deleted,
    Refused,
    /// The provider died of it.
    Fatal,
}

struct Item {
    token: String,
    role: Role,
    /// How many samples lie between it and a type that was asked for.
    depth: usize,
    search: Search,
    status: Status,
    /// It was in flight, among others, when the provider died.
    is_suspect: bool,
    /// That of the resource that was created for it.
    id: Option<String>,
}

impl Item {
    fn is_waiting(&self) -> bool {
        matches!(self.status, Status::Waiting)
    }

    fn is_in_flight(&self) -> bool {
        matches!(self.status, Status::Trying(..))
    }
}

pub struct Learner {
    request: Request,
    /// What the names of each type's samples start with.
    stems: IndexMap<String, String>,
    items: IndexMap<String, Item>,
    links: HashMap<String, Mutex<HashMap<String, Vec<Link>>>>,
    /// The first inputs whose refusal quoted one of their secrets. Repairing them must not hide that.
    revealing: Option<Sample>,
    trials: u64,
    began: Option<Instant>,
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
        };
        learner.request.types.clone().iter().for_each(|token| learner.add_bare(token, 0));
        learner
    }

    fn add(&mut self, name: String, token: &str, role: Role, depth: usize, search: Search) {
        self.links.entry(token.into()).or_default();
        let item =
            Item { token: token.into(), role, depth, search, status: Status::Waiting, is_suspect: false, id: None };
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

    fn add_variants(&mut self, bare: &str) {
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
        let Some(token) = self.stems.iter().find(|(_, known)| *known == stem).map(|(token, _)| token.clone()) else {
            return;
        };
        let bare = format!("{stem}{BARE}");
        if need == bare {
            self.add_bare(&token, depth + 1);
        } else {
            let inputs = self.copied(&bare, need, &format!("-{ending}"));
            self.add(need.into(), &token, Role::Copy, depth + 1, Search::in_turn(vec![inputs]));
        }
    }

    /// Does `work` on a sample's search.
    fn with_search<T>(&mut self, at: usize, work: impl FnOnce(&mut Search, &Repairer) -> T) -> T {
        let Self { request, stems, links, items, .. } = self;
        let refused = items.iter().filter(|(_, item)| matches!(item.status, Status::Refused | Status::Fatal));
        let refused: Vec<_> = refused.map(|(name, _)| name.clone()).collect();
        let (name, item) = items.get_index_mut(at).expect("the index is of an item");
        let (token, is_deep, seed) = (item.token.clone(), item.depth >= MOST_DEPTH, request.seed_for(name));
        let source = |other: &str| {
            let is_allowed = !is_deep && (request.may_add_types || request.types.iter().any(|asked| asked == other));
            Some(format!("{}{BARE}", stems[other])).filter(|name| is_allowed && !refused.contains(name))
        };
        let repairer =
            Repairer { package: &request.package, token: &token, seed, source: &source, links: &links[&token] };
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
            if let Some(deleted) = self.items.get_mut(need).filter(|item| matches!(item.status, Status::Deleted)) {
                deleted.status = Status::Waiting;
            }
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
        if self.is_out_of_time() {
            return None;
        }
        // Each suspect is tried with nothing else in flight, so that the next crash has only one.
        if self.items.values().any(|item| item.is_suspect && item.is_in_flight()) {
            return None;
        }
        let is_idle = !self.items.values().any(Item::is_in_flight);
        let (at, needs) = match self.next_ready(true) {
            Some(suspect) => is_idle.then_some(suspect)?,
            None => self.next_ready(false)?,
        };
        self.trial(at, needs, tmp).or_else(|| self.next(tmp))
    }

    /// A waiting sample whose needs exist, among the suspects or among all.
    fn next_ready(&mut self, only_suspects: bool) -> Option<(usize, Variables)> {
        let deleted =
            |items: &IndexMap<_, Item>| items.values().filter(|it| matches!(it.status, Status::Deleted)).count();
        let mut at = 0;
        while at < self.items.len() {
            let (was_waiting, deleted_before) = (self.items[at].is_waiting(), deleted(&self.items));
            if was_waiting
                && (self.items[at].is_suspect || !only_suspects)
                && let Some(needs) = self.needs_of(at)
            {
                return Some((at, needs));
            }
            // An earlier sample may have been waiting for this one, or be needed again.
            let has_changed = self.items[at].is_waiting() != was_waiting || deleted(&self.items) != deleted_before;
            at = if has_changed { 0 } else { at + 1 };
        }
        None
    }

    /// Each trial has names of its own, since a cloud may hold on to those of a failed or deleted resource.
    fn trial(&mut self, at: usize, mut variables: Variables, tmp: &Path) -> Option<Resource> {
        self.trials += 1;
        let (name, item) = self.items.get_index(at)?;
        let name = format!("{name}-{}", self.trials);
        let salt = self.request.seed_for(&name);
        let accepted = |need: &String| {
            if let Status::Accepted(outcome) = &self.items[need].status { Some(outcome.urn.clone()) } else { None }
        };
        let depends_on = vec![variables.keys().filter_map(accepted).collect()];
        variables.insert(REVISION.into(), 1.into());
        let declared = declaration(
            &item.token,
            &sample::renamed(&item.search.inputs, salt),
            &self.request.inputs,
            &self.request.options,
        );
        let resource = evaluated(&name, declared, Bindings { variables, seed: self.request.seed, tmp: tmp.into() });
        let originals = sample::renamings(&item.search.inputs, salt);
        self.items[at].status =
            if resource.is_some() { Status::Trying(name, originals, Instant::now()) } else { Status::Refused };
        resource.map(|resource| Resource { depends_on, ..resource })
    }

    pub fn hear(&mut self, trial: &str, result: Result<Outcome, String>) {
        let is_it = |item: &Item| matches!(&item.status, Status::Trying(name, ..) if name == trial);
        let Some(at) = self.items.values().position(is_it) else { return };
        let Status::Trying(_, originals, began) = std::mem::replace(&mut self.items[at].status, Status::Waiting) else {
            return;
        };
        self.items[at].is_suspect = false;
        match result {
            Ok(outcome) => {
                let item = &mut self.items[at];
                item.id = outcome.id.clone().filter(|_| !outcome.partial);
                item.status = Status::Accepted(outcome);
                if item.role == Role::Bare && item.depth == 0 {
                    let bare = format!("{}{BARE}", self.stems[&item.token]);
                    self.add_variants(&bare);
                }
            }
            Err(refusal) => {
                let refusal = originals.iter().fold(refusal, |text, (sent, original)| text.replace(sent, original));
                let Item { token, search, .. } = &self.items[at];
                let is_quoted = |value: &Value| {
                    value["fn::secret"]
                        .as_str()
                        .is_some_and(|secret| secret.starts_with("canary") && refusal.contains(secret))
                };
                if self.revealing.is_none() && special::descendants(&search.inputs).any(is_quoted) {
                    let inputs = sample::renamed(&search.inputs, self.request.seed_for(REVEALING));
                    self.revealing = Some(Sample { token: token.clone(), inputs, is_accepted: false });
                }
                if began.elapsed() > SLOW_REFUSAL
                    || !self.with_search(at, |search, repairer| search.advance(repairer, &refusal))
                {
                    self.items[at].status = Status::Refused;
                }
            }
        }
    }

    /// The provider has died of `fault` or been killed for it, and all that it made has been deleted. False if a new
    /// launch would have nothing to try.
    pub fn resume_after(&mut self, fault: Kind) -> bool {
        let in_flight = self.items.values().filter(|item| item.is_in_flight()).count();
        for item in self.items.values_mut() {
            match item.status {
                // A provider is blocked only when every call to it is.
                Status::Trying(..) if in_flight == 1 || fault == Kind::Blocked => item.status = Status::Fatal,
                Status::Trying(..) => (item.status, item.is_suspect) = (Status::Waiting, true),
                Status::Accepted(_) => item.status = Status::Deleted,
                _ => {}
            }
        }
        in_flight > 0 && !self.is_out_of_time() && self.items.values().any(Item::is_waiting)
    }

    fn is_out_of_time(&mut self) -> bool {
        self.began.get_or_insert_with(Instant::now).elapsed() > self.request.time
    }

    fn all(&self) -> Samples {
        let sample = |item: &Item| {
            let is_refused = matches!(item.status, Status::Refused);
            let inputs = if is_refused { &item.search.furthest } else { &item.search.inputs }.clone();
            let is_accepted = matches!(item.status, Status::Accepted(_) | Status::Deleted);
            Sample { token: item.token.clone(), inputs, is_accepted }
        };
        Samples(self.items.iter().map(|(name, item)| (name.clone(), sample(item))).collect())
    }

    /// Each sample that crashed or hung the provider, after those that it needs.
    pub fn fatal(&self) -> Vec<Samples> {
        let (all, fatal) = (self.all(), self.items.iter().filter(|(_, item)| matches!(item.status, Status::Fatal)));
        fatal.map(|(name, _)| all.closure([name.as_str()], &[])).collect()
    }

    /// The accepted samples of each type that was asked for. A type without any gets the inputs that went furthest,
    /// and a sample that was being tried is kept too, since the provider may be stuck in it.
    pub fn samples(&self) -> Samples {
        let mut all = self.all();
        all.0.extend(self.revealing.clone().map(|sample| (REVEALING.into(), sample)));
        let mut names = Vec::new();
        for token in &self.request.types {
            let mut ids = HashSet::new();
            for role in [Role::Typical, Role::Bare, Role::Full] {
                let found = self.items.iter().find(|(_, item)| item.token == *token && item.role == role);
                let is_kept = |(_, item): &(&String, &Item)| match &item.status {
                    // Two samples with one ID would be one resource, and undo each other's changes.
                    Status::Accepted(_) | Status::Deleted => item.id.as_ref().is_none_or(|id| ids.insert(id.clone())),
                    Status::Trying(..) => true,
                    Status::Fatal => false,
                    Status::Waiting | Status::Refused => role == Role::Bare,
                };
                names.extend(found.filter(is_kept).map(|(name, _)| name.as_str()));
            }
        }
        all.closure(names.into_iter().chain([REVEALING]), &[])
    }
}

/// None if it is missing or empty, and so of no use as an input.
fn output_of(outcome: &Outcome, output: &str) -> Option<Value> {
    let value = if output == "id" {
        outcome.id.clone().map(Value::from)
    } else {
        outcome.outputs.decode().ok()?.shift_remove(output)
    };
    let value = value.filter(|value| special::revealed(value).as_str().is_some_and(|text| !text.is_empty()));
    value.or_else(|| outcome.partial.then(special::unknown))
}

/// The resource that a scenario with this declaration would register.
pub fn evaluated(name: &str, declaration: Value, bindings: Bindings) -> Option<Resource> {
    let variables: Value = bindings.variables.keys().map(|name| (name, "")).collect();
    let document =
        json!({"version": 1, "variables": variables, "resources": {name: declaration}, "steps": ["preview"]});
    let plan = Scenario::parse("a trial", &yaml::to_string(&document), Path::new(".")).ok()?.plan(&bindings).ok()?;
    match plan.steps[0].stack.declarations.first()?.members.member(0, &|_| Arc::default()).ok()? {
        Member::Resource(resource) => Some(*resource),
        Member::Invoke(_) | Member::Outputs(_) => None,
    }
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

    fn hear(&self, name: &str, result: Result<Outcome, String>) {
        self.0.lock().hear(name, result);
    }
}
