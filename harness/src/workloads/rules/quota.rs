//! A rule that is costly to check takes only so many resources. They are counted by type, so that many of one type
//! cannot keep another from being checked.

use std::collections::{HashMap, HashSet};

use model::{
    Rule,
    timeline::{EventKind, WorkloadEvent},
    urn::{self, Urn},
};
use recorder::Recorder;

const MOST_OF_A_TYPE: usize = 200;

pub struct Quota {
    recorder: Recorder,
    rule: Rule,
    /// By type: the resources that are checked, and whether any other has been turned away.
    types: HashMap<String, (HashSet<Urn>, bool)>,
}

impl Quota {
    pub fn new(recorder: &Recorder, rule: Rule) -> Self {
        Self { recorder: recorder.clone(), rule, types: HashMap::new() }
    }

    /// Whether the rule is to check this resource. The first of a type that it is not to check is recorded.
    pub fn admits(&mut self, urn: &Urn) -> bool {
        let type_token = urn::type_of(urn);
        let (checked, is_exceeded) = self.types.entry(type_token.into()).or_default();
        if checked.len() < MOST_OF_A_TYPE || checked.contains(urn) {
            checked.insert(urn.clone());
            return true;
        }
        if !std::mem::replace(is_exceeded, true) {
            let (rule, type_token, checked) = (self.rule, type_token.into(), MOST_OF_A_TYPE as u64);
            self.recorder.record(EventKind::Workload(WorkloadEvent::PartlyChecked { rule, type_token, checked }));
        }
        false
    }
}
