//! The `conform` step: takes the declared resources through their whole life with one launch of each provider, and
//! makes the extra calls that some rules need.

mod probes;

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;
use model::{
    timeline::EventKind,
    urn::{self, Urn},
};
use pulumi_stress_proto::Bag;
use scenario::{Conform, Stack};

use super::{
    Deployment, Failed,
    delete::Doomed,
    provider::Provider,
    state::{Origin, State},
};

/// What the step has learnt so far.
#[derive(Default)]
pub struct Progress {
    /// How many times the stack has been registered.
    pub passes: u64,
    /// By type and name. Each would only be refused again, perhaps after a long wait.
    pub refused: HashSet<(String, String)>,
    subjects: IndexMap<Urn, Subject>,
}

/// A resource whose inputs its provider has accepted.
#[derive(Clone)]
struct Subject {
    urn: Urn,
    provider: Arc<Provider>,
    /// Before Check.
    inputs: Bag,
    reached: HashSet<&'static str>,
}

/// The parts of a life, each with the rules that only it can test.
const STAGES: [(&str, &str); 5] = [
    ("Create", "all that needs a resource"),
    ("Read", "refresh"),
    ("import", "import"),
    ("Update", "update"),
    ("Delete", "Read after Delete"),
];

/// A refusal means only that there is nothing to judge.
fn unless_refused<T>(done: Result<T, Failed>) -> Result<Option<T>, Failed> {
    match done {
        Err(Failed::Excused(_)) => Ok(None),
        done => done.map(Some),
    }
}

impl Deployment {
    pub(super) async fn conform(self: &Arc<Self>, step: &Conform) -> Result<(), Failed> {
        let _conforming = self.engine.audit.conform();
        self.pass(&self.stack).await?;
        if !self.preview {
            self.pass(&self.stack).await?;
            self.refresh_fresh().await?;
            self.pass(&self.stack).await?;
        }
        for subject in self.subjects() {
            self.probe_stability(&subject).await?;
            self.probe_unknowns(&subject).await?;
            self.probe_import(&subject).await?;
        }
        if let Some(update) = &step.update {
            self.pass(update).await?;
            self.pass(update).await?;
        }
        if !self.preview {
            self.destroy_and_look().await?;
        }
        self.note_gaps();
        // These come last, since a crash ends the step.
        for subject in self.subjects() {
            self.probe_bad_inputs(&subject).await?;
        }
        Ok(())
    }

    /// Registers the stack as another `up` would.
    async fn pass(self: &Arc<Self>, stack: &Stack) -> Result<(), Failed> {
        {
            let mut ledger = self.ledger.lock();
            ledger.registered.retain(|urn, _| urn::is_default_provider(urn));
            ledger.outputs_registered.clear();
            ledger.vacated.clear();
            ledger.replaced.clear();
            ledger.conform.passes += 1;
        }
        self.register_declared(stack).await
    }

    /// Hears of a resource whose inputs Check has accepted, and previews the Create or Update that is to come.
    pub(super) async fn rehearse(
        &self,
        provider: &Arc<Provider>,
        old: Option<&State>,
        new: &State,
    ) -> Result<(), Failed> {
        let Some(asked) = new.asked.as_ref().filter(|_| self.engine.audit.is_conforming()) else { return Ok(()) };
        let (urn, inputs) = (new.urn.clone(), asked.inputs.clone());
        let subject = Subject { urn: urn.clone(), provider: provider.clone(), inputs, reached: HashSet::new() };
        self.ledger.lock().conform.subjects.entry(urn).or_insert(subject);
        let previewed = match old {
            _ if self.preview => return Ok(()),
            Some(old) => provider.update(old, new, true).await,
            None => provider.create(&new.urn, &new.inputs, new.options.timeouts.create, true).await,
        };
        previewed.map(drop).map_err(|unmade| unmade.failed)
    }

    /// Notes how far a resource has come, as one of [`STAGES`].
    pub(super) fn reach(&self, urn: &str, stage: &'static str) {
        if let Some(subject) = self.ledger.lock().conform.subjects.get_mut(urn).filter(|_| !self.preview) {
            subject.reached.insert(stage);
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        self.ledger.lock().conform.subjects.values().cloned().collect()
    }

    /// The resource, if this run has made it and all went well.
    fn living(&self, urn: &Urn) -> Option<Arc<State>> {
        let state = self.engine.snapshot.lock().current.get(urn).cloned();
        state.filter(|state| !state.unfinished && state.origin == Origin::Created)
    }

    async fn refresh_fresh(self: &Arc<Self>) -> Result<(), Failed> {
        for subject in self.subjects() {
            let Some(state) = self.living(&subject.urn) else { continue };
            if unless_refused(self.refresh_one(&state).await)?.is_some() {
                self.judge_refresh(&subject, &state);
            }
        }
        Ok(())
    }

    async fn destroy_and_look(self: &Arc<Self>) -> Result<(), Failed> {
        let readable = self.subjects().into_iter().filter(|subject| subject.reached.contains("Read"));
        let doomed: Vec<_> = readable.filter_map(|subject| Some((self.living(&subject.urn)?, subject))).collect();
        self.delete(Doomed::Created).await?;
        if self.engine.has_created() {
            return Err(self.fail("a resource could not be deleted".into()));
        }
        for (state, subject) in doomed {
            self.probe_gone(&subject, &state).await?;
        }
        Ok(())
    }

    /// Says what was not tested for each type.
    fn note_gaps(&self) {
        let ledger = self.ledger.lock();
        let mut types: IndexMap<&str, Option<HashSet<&str>>> = IndexMap::new();
        for Subject { urn, reached, .. } in ledger.conform.subjects.values() {
            types.entry(urn::type_of(urn)).or_default().get_or_insert_default().extend(reached);
        }
        let mut refused: Vec<_> = ledger.conform.refused.iter().map(|(type_token, _)| type_token).collect();
        refused.sort();
        refused.into_iter().for_each(|type_token| _ = types.entry(type_token).or_default());
        let mut gaps: IndexMap<String, Vec<&str>> = IndexMap::new();
        for (type_token, reached) in types {
            let gap = match reached {
                None => "anything".into(),
                Some(reached) => {
                    let missed = STAGES.iter().filter(|(stage, _)| !reached.contains(stage)).map(|(_, gap)| *gap);
                    missed
                        .take(if reached.contains("Create") { STAGES.len() } else { 1 })
                        .collect::<Vec<_>>()
                        .join(", ")
                }
            };
            gaps.entry(gap).or_default().push(type_token);
        }
        for (gap, types) in gaps.iter().filter(|(gap, _)| !gap.is_empty()) {
            self.engine
                .recorder
                .record(EventKind::Note { text: format!("not tested: {gap}, for {}", types.join(", ")) });
        }
        if ledger.conform.subjects.is_empty() && ledger.contents.is_empty() {
            let reason = "nothing was tested: the provider accepted no resource".into();
            self.engine.recorder.record(EventKind::Inconclusive { reason });
        }
    }
}
