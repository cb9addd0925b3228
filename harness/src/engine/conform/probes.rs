//! The extra calls of a `conform` step. Each is one that Pulumi's engine makes for some program.

use model::{
    Method, Rule,
    tree::{self, Place},
    urn,
};
use pulumi_stress_proto::{Bag, special};
use serde_json::{Value, json};

use super::{Subject, unless_refused};
use crate::engine::{Deployment, Failed, audit::changed_paths, diff, marshal, paths::Path, state::State};

/// Of each resource's inputs, the shallowest are tried.
const MOST_PLACES: usize = 50;

impl Subject {
    fn breach(&self, rule: Rule, method: Method, path: Option<String>, problem: &str) {
        self.provider.plugin.breach(rule, method, &self.urn, path, problem);
    }
}

impl Deployment {
    pub(super) async fn probe_stability(&self, subject: &Subject) -> Result<(), Failed> {
        let Subject { urn, provider, inputs, .. } = subject;
        let check = async || unless_refused(provider.check(urn, None, inputs, self.seed_for(urn), self.preview).await);
        if let (Some(first), Some(second)) = (check().await?, check().await?)
            && let Some(path) = tree::disagreement(&first.decode()?.into(), &second.decode()?.into())
        {
            let problem = "gave two answers to the same Check with the same random seed";
            subject.breach(Rule::UnstableCheck, Method::Check, Some(path), problem);
        }
        Ok(())
    }

    pub(super) async fn probe_unknowns(&self, subject: &Subject) -> Result<(), Failed> {
        let _probing = self.engine.audit.probe();
        let inputs = subject.inputs.decode()?.into();
        let places = self.open_places(subject, &inputs).await?;
        let living = self.living(&subject.urn);
        for old in [None].into_iter().chain(living.as_deref().map(Some)) {
            // Only where the known inputs pass is the unknown to blame.
            if self.preview_with(subject, old, &inputs).await?.is_some() {
                continue;
            }
            for place in &places {
                let unknown = place.replaced(&inputs, special::unknown());
                if let Some((method, reason)) = self.preview_with(subject, old, &unknown).await? {
                    let problem = format!("failed {method} in a preview, because an input is unknown: {reason}");
                    subject.breach(Rule::UnknownRefused, method, Some(place.path.clone()), &problem);
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub(super) async fn probe_bad_inputs(&self, subject: &Subject) -> Result<(), Failed> {
        let _probing = self.engine.audit.probe();
        let inputs = subject.inputs.decode()?.into();
        let samples = [Value::Null, json!(7), json!("x"), json!(true), json!(["x"]), json!({"key": 7})];
        for place in self.open_places(subject, &inputs).await? {
            let kind = inputs.pointer(&place.pointer).map(special::revealed).map(std::mem::discriminant);
            for bad in samples.iter().filter(|bad| Some(std::mem::discriminant(*bad)) != kind) {
                let previewed = self.preview_with(subject, None, &place.replaced(&inputs, bad.clone())).await;
                if previewed.is_err() && !subject.provider.plugin.is_serving() {
                    let problem = format!("was given {bad} for `{}`, and should have refused it", place.path);
                    subject.breach(Rule::BadInputCrash, Method::Check, Some(place.path.clone()), &problem);
                }
                previewed?;
            }
        }
        Ok(())
    }

    /// The places at which a program could put something else: not those of a constant or a plain input.
    async fn open_places(&self, subject: &Subject, inputs: &Value) -> Result<Vec<Place>, Failed> {
        let type_token = urn::type_of(&subject.urn);
        let schema = self.schema(urn::package_of(type_token), &subject.provider).await?;
        let is_open = |place: &Place| {
            let key = place.pointer.split('/').nth(1).unwrap_or_default();
            schema.find(type_token).is_none_or(|(_, found)| !found.is_fixed(key))
        };
        Ok(tree::places(inputs).map(|(place, _)| place).filter(is_open).take(MOST_PLACES).collect())
    }

    /// Makes the calls of a preview of one resource. Gives the method that was refused, if any, and why.
    async fn preview_with(
        &self,
        Subject { urn, provider, .. }: &Subject,
        old: Option<&State>,
        inputs: &Value,
    ) -> Result<Option<(Method, String)>, Failed> {
        self.proceed()?;
        let (news, seed, mut method) = (Bag::from_value(inputs), self.seed_for(urn), Method::Check);
        let calls = async {
            let mut inputs = provider.check(urn, old, &news, seed, true).await?;
            if let Some(old) = old {
                method = Method::Diff;
                let diff = provider.diff(old, &inputs, &[], true).await?;
                if !diff::has_changes(&diff) {
                    return Ok(());
                } else if !diff::asks_to_replace(&diff) {
                    method = Method::Update;
                    let new = State { inputs, ..old.clone() };
                    return provider.update(old, &new, true).await.map(drop).map_err(|unmade| unmade.failed);
                }
                method = Method::Check;
                inputs = provider.check(urn, None, &news, seed, true).await?;
            }
            method = Method::Create;
            provider.create(urn, &inputs, None, true).await.map(drop).map_err(|unmade| unmade.failed)
        };
        match calls.await {
            Err(Failed::Excused(reason)) => Ok(Some((method, reason))),
            done => done.map(|()| None),
        }
    }

    /// After a refresh of a resource that has only just been made.
    pub(super) fn judge_refresh(&self, subject: &Subject, before: &State) {
        if self.living(&subject.urn).is_some() {
            return self.reach(&subject.urn, "Read");
        }
        subject.breach(Rule::Vanished, Method::Read, None, "says that a resource is gone, straight after creating it");
        // It most likely exists, and must not be left behind.
        self.engine.snapshot.lock().put(&before.clone().into());
    }

    pub(super) async fn probe_import(&self, subject: &Subject) -> Result<(), Failed> {
        let Subject { urn, provider, .. } = subject;
        let Some(state) = self.living(urn).filter(|_| subject.reached.contains("Read")) else { return Ok(()) };
        let Some(read) = unless_refused(provider.read(urn, state.id(), &Bag::default(), None).await)? else {
            return Ok(());
        };
        self.reach(urn, "import");
        let Some(read) = read else {
            subject.breach(
                Rule::LossyImport,
                Method::Read,
                None,
                "cannot find a resource by the ID that its Create gave",
            );
            return Ok(());
        };
        let Some(inputs) = read.inputs else {
            provider.import_without_inputs(urn);
            return Ok(());
        };
        let imported = State { id: Some(read.id), inputs, outputs: read.outputs, ..State::clone(&state) };
        // The checked inputs hold the generated name, which whoever imports a resource would write down.
        let calls = async {
            let news = provider.check(urn, Some(&imported), &state.inputs, self.seed_for(urn), false).await?;
            provider.diff(&imported, &news, &[], false).await
        };
        if let Some(diff) = unless_refused(calls.await)?.filter(diff::has_changes)
            && !self.engine.audit.has_found(Rule::PerpetualDiff, changed_paths(&diff).first().copied())
            && !are_all_secret(&changed_paths(&diff), &state.inputs)?
        {
            let occasion = "straight after importing it with the inputs that made it";
            provider.unasked_change(Rule::LossyImport, urn, &diff, occasion);
        }
        Ok(())
    }

    pub(super) async fn probe_gone(&self, subject: &Subject, state: &State) -> Result<(), Failed> {
        let read = subject.provider.read(&state.urn, state.id(), &state.outputs, Some(&state.inputs)).await;
        if let Some(read) = unless_refused(read)? {
            self.reach(&state.urn, "Delete");
            if read.is_some() {
                subject.breach(
                    Rule::StillThere,
                    Method::Read,
                    None,
                    "still finds a resource after its Delete succeeded",
                );
            }
        }
        Ok(())
    }
}

/// An import cannot know what was secret, and often cannot read it back at all.
fn are_all_secret(changed: &[&str], inputs: &Bag) -> Result<bool, Failed> {
    let tree = inputs.decode()?.into();
    let secrets = tree::places(&tree).filter(|(_, value)| special::is_secret(value));
    let secrets: Vec<_> = secrets.filter_map(|(place, _)| Path::parse(&place.path)).collect();
    let is_secret = |path: &&str| Path::parse(path).is_some_and(|path| secrets.iter().any(|at| at.overlaps(&path)));
    Ok(marshal::marks(inputs).secret && changed.iter().all(is_secret))
}
