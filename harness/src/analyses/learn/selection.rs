//! What a search has found: the samples to test together, those to test apart, and the types that have none.

use std::{collections::HashSet, time::Duration};

use indexmap::IndexMap;
use model::{Kind, result::TypeStatus, text::clipped};

use super::{
    Learnt, LeftOut, Sample, Samples,
    learner::{Item, Learner, REVEALING, Role, Status},
};

/// A refusal that took longer is not asked for again, since every other sample would have to wait for it.
const QUICK_REFUSAL: Duration = Duration::from_secs(15);

const NEEDS_FATAL: &str = "it needs a resource that crashes or hangs the provider";

fn why_fatal(fault: Kind) -> &'static str {
    if fault == Kind::Crash { "it crashes the provider" } else { "the provider gets stuck in it" }
}

impl Learnt {
    /// Moves the samples of these types to `fatal`, and leaves out those that need them. It does nothing, and gives
    /// false, if that would leave nothing to test.
    pub fn set_aside(&mut self, fault: Kind, types: &[String]) -> bool {
        let all = &self.samples;
        let is_fatal = |sample: &Sample| types.contains(&sample.token);
        let is_free = |name: &&str| !all.closure([*name], &[]).0.values().any(is_fatal);
        let rest = all.closure(all.0.keys().map(String::as_str).filter(is_free), &[]);
        if !rest.has_accepted() || rest.0.len() == all.0.len() {
            return false;
        }
        let lost = all.0.values().filter(|sample| !rest.0.values().any(|kept| kept.token == sample.token));
        for (token, is_fatal) in IndexMap::<_, _>::from_iter(lost.map(|sample| (&sample.token, is_fatal(sample)))) {
            let reason = if is_fatal { why_fatal(fault) } else { NEEDS_FATAL }.into();
            self.left_out.push(LeftOut { token: token.clone(), status: TypeStatus::Skipped, reason });
        }
        let names = all.0.iter().filter(|(_, sample)| is_fatal(sample)).map(|(name, _)| name.as_str());
        self.fatal.push(all.closure(names, &[]));
        self.samples = rest;
        true
    }
}

impl Learner {
    fn all(&self) -> Samples {
        let sample = |item: &Item| {
            let is_refused = matches!(item.status, Status::Refused);
            let inputs = if is_refused { &item.search.furthest } else { &item.search.inputs }.clone();
            Sample { token: item.token.clone(), inputs, is_accepted: matches!(item.status, Status::Accepted(_)) }
        };
        let mut all = Samples(self.items.iter().map(|(name, item)| (name.clone(), sample(item))).collect());
        all.0.extend(self.revealing.clone().map(|sample| (REVEALING.into(), sample)));
        all
    }

    /// For each crash or hang, the samples that caused it, after those that they need.
    pub fn fatal(&self) -> Vec<Samples> {
        let mut by_fault: IndexMap<usize, Vec<&str>> = IndexMap::new();
        for (name, item) in &self.items {
            if let Status::Fatal(_, number) = item.status {
                by_fault.entry(number).or_default().push(name);
            }
        }
        let all = self.all();
        by_fault.into_values().map(|names| all.closure(names, &[])).collect()
    }

    /// Whether a sample can be tested beside others without holding them up.
    fn is_safe(&self, all: &Samples, name: &str) -> bool {
        let needs = all.closure([name], &[]);
        needs.0.keys().filter_map(|name| self.items.get(name)).all(|item| match item.status {
            Status::Accepted(_) | Status::BrokeRule => true,
            Status::Refused => item.refusal.as_ref().is_none_or(|(_, took)| *took < QUICK_REFUSAL),
            // If the search ended at a fault, the test is to show that fault.
            Status::Waiting | Status::Trying(_) => !self.has_run_out,
            Status::Fatal(..) => false,
        })
    }

    /// The accepted samples of each type that was asked for. A type without any gets the inputs that went furthest,
    /// and a sample that was being tried is kept too, since the provider may be stuck in it.
    pub fn samples(&self) -> Samples {
        let (all, mut names) = (self.all(), Vec::new());
        for token in &self.request.types {
            let mut ids = HashSet::new();
            for role in [Role::Typical, Role::Bare, Role::Full] {
                let found = self.items.iter().find(|(_, item)| item.token == *token && item.role == role);
                let is_kept = |(_, item): &(&String, &Item)| match &item.status {
                    // Two samples with one ID would be one resource, and undo each other's changes.
                    Status::Accepted(_) => item.id.as_ref().is_none_or(|id| ids.insert(id.clone())),
                    Status::Trying(_) | Status::BrokeRule => true,
                    Status::Fatal(..) | Status::Waiting | Status::Refused => role == Role::Bare,
                };
                names.extend(
                    found.filter(|(name, _)| self.is_safe(&all, name)).filter(is_kept).map(|(name, _)| &**name),
                );
            }
        }
        all.closure(names.into_iter().chain([REVEALING]), &[])
    }

    /// The types that were asked for and have no sample in [`Self::samples`], each with the reason.
    pub fn left_out(&self) -> Vec<LeftOut> {
        let kept = self.samples();
        let is_left_out = |item: &&Item| {
            let mut tested = kept.0.iter().filter(|(name, _)| *name != REVEALING);
            item.role == Role::Bare && item.depth == 0 && !tested.any(|(_, sample)| sample.token == item.token)
        };
        let explained = |item: &Item| {
            let (status, reason) = match (&item.status, &item.refusal) {
                (Status::Fatal(kind, _), _) => (TypeStatus::Skipped, why_fatal(*kind).into()),
                (Status::Refused, Some((refusal, _))) => {
                    (TypeStatus::Refused, clipped(&Vec::from_iter(refusal.split_whitespace()).join(" "), 300))
                }
                (Status::Waiting | Status::Trying(_), _) if self.has_run_out => {
                    (TypeStatus::Skipped, "the search for its inputs ran out of time; raise --time".into())
                }
                _ => (TypeStatus::Skipped, NEEDS_FATAL.into()),
            };
            LeftOut { token: item.token.clone(), status, reason }
        };
        self.items.values().filter(is_left_out).map(explained).collect()
    }
}
