//! The order in which one sample's inputs are tried.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    complaint::{Complaint, complaints, gist, without_context},
    reference,
    repair::Repairer,
};
use crate::analyses::provider_schema::{
    sample::is_generated,
    slots::{Edit, Slot},
};

/// For the least that is accepted. The last third go to guesses, if repairs have not succeeded by then.
const MOST_TRIALS: usize = 45;
const MOST_GUESSES: usize = 8;
/// For inputs beyond those.
const MOST_EXTRA_TRIALS: usize = 12;

/// What to try if the current inputs lead nowhere.
struct Alternative {
    inputs: Value,
    edits: Vec<Edit>,
    /// The gist of the refusal that the edits are meant to remove.
    against: Option<String>,
}

enum Strategy {
    /// Follows each refusal with repairs, depth first.
    Repair { examples: Vec<Value> },
    /// Drops optional inputs, down to these, which were accepted.
    Trim { floor: Value, repaired: HashSet<String> },
    /// Tries the alternatives as they are.
    InTurn,
}

pub struct Search {
    pub inputs: Value,
    /// Where the unbroken run of repairs ended that first got past validation, or else the first. If nothing is accepted, its refusal says the most.
    pub furthest: Value,
    strategy: Strategy,
    /// The next is last.
    alternatives: Vec<Alternative>,
    against: Option<String>,
    tried: HashSet<Edit>,
    trials: usize,
    has_backtracked: bool,
    has_guessed: bool,
    /// Some inputs have been refused for more than their form.
    is_past_validation: bool,
}

impl Search {
    fn new(mut candidates: Vec<Value>, strategy: Strategy) -> Self {
        let inputs = candidates.remove(0);
        let alternatives =
            candidates.into_iter().rev().map(|inputs| Alternative { inputs, edits: Vec::new(), against: None });
        let (furthest, alternatives) = (inputs.clone(), alternatives.collect());
        Self {
            inputs,
            furthest,
            strategy,
            alternatives,
            against: None,
            tried: HashSet::new(),
            trials: 0,
            has_backtracked: false,
            has_guessed: false,
            is_past_validation: false,
        }
    }

    /// Starts from each of `candidates` in turn, and from `examples` once those are exhausted.
    pub fn repairing(candidates: Vec<Value>, examples: Vec<Value>) -> Self {
        Self::new(candidates, Strategy::Repair { examples })
    }

    pub fn trimming(inputs: Value, floor: Value) -> Self {
        Self::new(vec![inputs], Strategy::Trim { floor, repaired: HashSet::new() })
    }

    pub fn in_turn(candidates: Vec<Value>) -> Self {
        Self::new(candidates, Strategy::InTurn)
    }

    /// Replaces each made-up text that is likely to be meant for another resource's output, the first time that it is seen.
    pub fn link(&mut self, repairer: &Repairer) {
        if !matches!(self.strategy, Strategy::Repair { .. }) {
            return;
        }
        let slots = repairer.package.slots(repairer.token, &self.inputs);
        // A value that a repair has put there stays.
        let is_made_up = |slot: &&Slot| {
            slot.value.is_some_and(|value| {
                (*value == repairer.made_up(slot) || is_generated(value))
                    && !self.tried.contains(&slot.set(value.clone()))
            })
        };
        let value = |slot: &Slot| {
            let known = repairer.linked(slot, true).into_iter().chain(repairer.shared(slot, &slots));
            known.chain(repairer.configured(slot)).next()
        };
        let links = slots.iter().filter(is_made_up).filter_map(|slot| Some(slot.set(value(slot)?)));
        let edits = Vec::from_iter(links.filter(|edit| !self.tried.contains(edit)));
        if !edits.is_empty() {
            self.apply(edits);
            // The samples that it now refers to may have more that it wants.
            self.link(repairer);
        }
    }

    /// Gives up a reference that cannot be followed. False if the inputs cannot do without it.
    pub fn unlink(&mut self, repairer: &Repairer, resource: &str, output: &str) -> bool {
        let uses_it = |value: &Value| reference::all_in(value).any(|found| found == (resource, output));
        let slots = repairer.package.slots(repairer.token, &self.inputs);
        let slot = slots.iter().rfind(|slot| slot.value.is_some_and(uses_it));
        let Some(slot) = slot.filter(|_| matches!(self.strategy, Strategy::Repair { .. })) else { return false };
        let others = repairer.linked(slot, true).into_iter().filter(|value| !uses_it(value));
        let other = others.map(|value| slot.set(value)).find(|edit| !self.tried.contains(edit));
        let edit = other.unwrap_or_else(|| slot.set(repairer.made_up(slot)));
        self.apply(vec![edit]);
        true
    }

    fn apply(&mut self, edits: Vec<Edit>) {
        edits.iter().for_each(|edit| edit.apply(&mut self.inputs));
        self.tried.extend(edits);
        if !self.has_backtracked {
            self.furthest = self.inputs.clone();
        }
    }

    /// Moves on from inputs that were refused. False if there is nothing more to try.
    pub fn advance(&mut self, repairer: &Repairer, refusal: &str) -> bool {
        let refusal = &without_context(refusal);
        self.trials += 1;
        match self.strategy {
            Strategy::Trim { .. } => return self.trials < MOST_EXTRA_TRIALS && self.trim(repairer, refusal),
            Strategy::Repair { .. } if self.trials >= MOST_TRIALS => return false,
            Strategy::Repair { .. } => {
                let known = self.alternatives.len();
                if !self.is_past_validation && complaints(refusal).iter().all(|complaint| !complaint.has_path()) {
                    (self.is_past_validation, self.has_backtracked) = (true, false);
                    self.furthest = self.inputs.clone();
                }
                // The same refusal again means that the last edits did not help.
                if self.against.as_ref() != Some(&gist(refusal))
                    || complaints(refusal).iter().any(Complaint::is_omission_of_several)
                {
                    self.add_repairs(repairer, refusal);
                }
                self.has_backtracked |= self.alternatives.len() == known;
                if !self.has_guessed && (self.alternatives.is_empty() || self.trials >= MOST_TRIALS * 2 / 3) {
                    self.add_guesses(repairer, refusal);
                }
            }
            Strategy::InTurn => {}
        }
        let Some(Alternative { inputs, edits, against }) = self.alternatives.pop() else { return false };
        (self.inputs, self.against) = (inputs, against);
        self.apply(edits);
        true
    }

    /// First the best edit for every complaint at once, and then the others, each in place of its complaint's best.
    fn add_repairs(&mut self, repairer: &Repairer, refusal: &str) {
        let slots = repairer.package.slots(repairer.token, &self.inputs);
        let mut choices: Vec<Vec<Edit>> = Vec::new();
        for complaint in complaints(refusal) {
            // Two inputs that conflict, or of which one is needed, each get a complaint.
            let concerned = if complaint.is_conflict() || complaint.is_omission() { usize::MAX } else { 1 };
            let suspects = complaint.suspects(&slots).into_iter().take(concerned).collect::<Vec<_>>();
            if !choices.iter().any(|edits| suspects.iter().any(|slot| edits[0].is_of(slot))) {
                let edits = repairer.edits(&complaint, &slots).into_iter().filter(|edit| !self.tried.contains(edit));
                choices.extend(Some(edits.collect::<Vec<_>>()).filter(|edits| !edits.is_empty()));
            }
        }
        let mut batches =
            Vec::from_iter((!choices.is_empty()).then(|| Vec::from_iter(choices.iter().map(|edits| edits[0].clone()))));
        for (at, edits) in choices.iter().enumerate() {
            for edit in &edits[1..] {
                batches.push(batches[0].clone());
                batches.last_mut().into_iter().for_each(|batch| batch[at] = edit.clone());
            }
        }
        let alternative = |edits| Alternative { inputs: self.inputs.clone(), edits, against: Some(gist(refusal)) };
        let alternatives: Vec<_> = batches.into_iter().rev().map(alternative).collect();
        self.alternatives.extend(alternatives);
    }

    fn add_guesses(&mut self, repairer: &Repairer, refusal: &str) {
        let Strategy::Repair { examples } = &mut self.strategy else { return };
        (self.has_guessed, self.has_backtracked) = (true, true);
        let guesses = repairer.guesses(&repairer.package.slots(repairer.token, &self.furthest));
        let guess =
            |edit| Alternative { inputs: self.furthest.clone(), edits: vec![edit], against: Some(gist(refusal)) };
        self.alternatives = guesses.into_iter().take(MOST_GUESSES).rev().map(guess).collect();
        self.alternatives.extend(examples.drain(..).rev().map(|inputs| Alternative {
            inputs,
            edits: Vec::new(),
            against: None,
        }));
    }

    /// Repairs an optional input once, and drops it the second time. If none is named, it drops the later half.
    fn trim(&mut self, repairer: &Repairer, refusal: &str) -> bool {
        let Strategy::Trim { floor, repaired } = &mut self.strategy else { return false };
        let before = self.inputs.clone();
        let is_extra = |key: &str| before.get(key) != floor.get(key);
        let (slots, mut dropped) = (repairer.package.slots(repairer.token, &before), Vec::new());
        let mut handled = HashSet::new();
        for complaint in complaints(refusal) {
            let suspects = complaint.suspects(&slots);
            let Some(slot) = suspects.iter().find(|slot| slot.value.is_some() && is_extra(slot.input())) else {
                continue;
            };
            if !handled.insert(slot.input()) {
                continue;
            }
            let is_usable = |edit: &Edit| {
                edit.is_of(slot) && edit.value().is_some_and(|value| reference::all_in(value).next().is_none())
            };
            let edit = repairer.edits(&complaint, &slots).into_iter().next().filter(is_usable);
            match edit.filter(|_| repaired.insert(slot.input().into())) {
                Some(edit) => edit.apply(&mut self.inputs),
                None => dropped.push(slot.input()),
            }
        }
        if handled.is_empty() {
            dropped = before
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.keys())
                .map(String::as_str)
                .filter(|key| is_extra(key))
                .collect();
            dropped.drain(..dropped.len() / 2);
        }
        for key in dropped {
            match floor.get(key) {
                Some(value) => self.inputs[key] = value.clone(),
                None => _ = self.inputs.as_object_mut().map(|fields| fields.shift_remove(key)),
            }
        }
        self.inputs != *floor
    }
}
