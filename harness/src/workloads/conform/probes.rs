//! The extra calls of a `conform` step. Each is one that Pulumi's engine makes for some program.

use model::{
    Method, Rule,
    timeline::{LifeStage, Occasion, Violation},
    tree::{self, Place},
    urn,
};
use pulumi_stress_proto::{Bag, special};
use serde_json::{Value, json};

use super::{Tester, progress::TestedResource, unless_refused};
use crate::{
    engine::{Failed, diff, marshal, paths::Path, state::State},
    workloads::rules::{changed_paths, record_unasked_change},
};

/// Of each resource's inputs, the shallowest are tried.
const MOST_PLACES: usize = 50;

impl TestedResource {
    fn broke(&self, violation: Violation, method: Method, path: Option<String>) {
        self.provider.plugin.broke(violation, method, &self.urn, path);
    }
}

impl Tester<'_> {
    pub(super) async fn probe_stability(&self, resource: &TestedResource) -> Result<(), Failed> {
        let TestedResource { urn, provider, inputs, .. } = resource;
        let check = async || {
            unless_refused(
                provider.check(urn, None, inputs, self.deployment.seed_for(urn), self.deployment.preview).await,
            )
        };
        if let (Some(first), Some(second)) = (check().await?, check().await?)
            && let Some(path) = tree::disagreement(&first.decode()?.into(), &second.decode()?.into())
        {
            resource.broke(Violation::UnstableCheck, Method::Check, Some(path));
        }
        Ok(())
    }

    pub(super) async fn probe_unknowns(&self, resource: &TestedResource) -> Result<(), Failed> {
        let inputs = resource.inputs.decode()?.into();
        let places = self.open_places(resource, &inputs).await?;
        let created = self.created(&resource.urn);
        for old in [None].into_iter().chain(created.as_deref().map(Some)) {
            // Only where the known inputs pass is the unknown to blame.
            if self.preview_with(resource, old, &inputs).await?.is_some() {
                continue;
            }
            for place in &places {
                let unknown = place.replaced(&inputs, special::unknown());
                if let Some((method, reason)) = self.preview_with(resource, old, &unknown).await? {
                    resource.broke(Violation::UnknownRefused { reason }, method, Some(place.path.clone()));
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub(super) async fn probe_bad_inputs(&self, resource: &TestedResource) -> Result<(), Failed> {
        let inputs = resource.inputs.decode()?.into();
        let samples = [Value::Null, json!(7), json!("x"), json!(true), json!(["x"]), json!({"key": 7})];
        for place in self.open_places(resource, &inputs).await? {
            let kind = inputs.pointer(&place.pointer).map(special::revealed).map(std::mem::discriminant);
            for bad in samples.iter().filter(|bad| Some(std::mem::discriminant(*bad)) != kind) {
                let previewed = self.preview_with(resource, None, &place.replaced(&inputs, bad.clone())).await;
                if previewed.is_err() && !resource.provider.plugin.is_serving() {
                    resource.broke(
                        Violation::BadInputCrash { value: bad.to_string() },
                        Method::Check,
                        Some(place.path.clone()),
                    );
                }
                previewed?;
            }
        }
        Ok(())
    }

    /// The places at which a program could put something else: not those of a constant or a plain input.
    async fn open_places(&self, resource: &TestedResource, inputs: &Value) -> Result<Vec<Place>, Failed> {
        let type_token = urn::type_of(&resource.urn);
        let schema =
            self.deployment.engine.schemas.of(self.deployment, urn::package_of(type_token), &resource.provider).await?;
        let is_open = |place: &Place| {
            let key = place.pointer.split('/').nth(1).unwrap_or_default();
            schema.find(type_token).is_none_or(|(_, found)| !found.is_fixed(key))
        };
        Ok(tree::places(inputs).map(|(place, _)| place).filter(is_open).take(MOST_PLACES).collect())
    }

    /// Makes the calls of a preview of one resource. Gives the method that was refused, if any, and why.
    async fn preview_with(
        &self,
        TestedResource { urn, provider, .. }: &TestedResource,
        old: Option<&State>,
        inputs: &Value,
    ) -> Result<Option<(Method, String)>, Failed> {
        self.deployment.control.proceed()?;
        let (news, seed, mut method) = (Bag::from_value(inputs), self.deployment.seed_for(urn), Method::Check);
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
                    return provider.update(old, &new, true).await.map(drop).map_err(|failure| failure.failed);
                }
                method = Method::Check;
                inputs = provider.check(urn, None, &news, seed, true).await?;
            }
            method = Method::Create;
            provider.create(urn, &inputs, None, true).await.map(drop).map_err(|failure| failure.failed)
        };
        match self.progress.expecting_refusals(calls).await {
            Err(Failed::Tolerated(reason)) => Ok(Some((method, reason))),
            done => done.map(|()| None),
        }
    }

    /// After a refresh of a resource that has only just been made.
    pub(super) fn check_refreshed(&self, resource: &TestedResource, before: &State) {
        if self.created(&resource.urn).is_some() {
            return self.progress.reach(&resource.urn, LifeStage::Refresh);
        }
        resource.broke(Violation::Vanished, Method::Read, None);
        // It most likely exists, and must not be left behind.
        self.deployment.engine.snapshot.lock().put(&before.clone().into());
    }

    pub(super) async fn probe_import(&self, resource: &TestedResource) -> Result<(), Failed> {
        let TestedResource { urn, provider, .. } = resource;
        let Some(state) = self.created(urn).filter(|_| resource.reached.contains(&LifeStage::Refresh)) else {
            return Ok(());
        };
        let Some(read) = unless_refused(provider.read(urn, state.id(), &Bag::default(), None).await)? else {
            return Ok(());
        };
        self.progress.reach(urn, LifeStage::Import);
        let Some(read) = read else {
            resource.broke(Violation::NotFoundByImport, Method::Read, None);
            return Ok(());
        };
        let Some(inputs) = read.inputs else {
            provider.import_without_inputs(urn);
            return Ok(());
        };
        let imported = State { id: Some(read.id), inputs, outputs: read.outputs, ..State::clone(&state) };
        // The checked inputs hold the generated name, which whoever imports a resource would write down.
        let calls = async {
            let news =
                provider.check(urn, Some(&imported), &state.inputs, self.deployment.seed_for(urn), false).await?;
            provider.diff(&imported, &news, &[], false).await
        };
        if let Some(diff) = unless_refused(calls.await)?.filter(diff::has_changes)
            && !self.has_perpetual_diff(changed_paths(&diff).first().copied())
            && !are_all_secret(&changed_paths(&diff), &state.inputs)?
        {
            record_unasked_change(provider, urn, &diff, Occasion::Import);
        }
        Ok(())
    }

    /// Whether any resource has shown one at this property.
    fn has_perpetual_diff(&self, path: Option<&str>) -> bool {
        self.deployment.engine.recorder.with_history(|history| {
            let mut broken = history.rule_breaks.iter();
            broken.any(|one| one.violation.rule() == Rule::PerpetualDiff && one.path.as_deref() == path)
        })
    }

    pub(super) async fn probe_gone(&self, resource: &TestedResource, state: &State) -> Result<(), Failed> {
        let read = resource.provider.read(&state.urn, state.id(), &state.outputs, Some(&state.inputs)).await;
        if let Some(read) = unless_refused(read)? {
            self.progress.reach(&state.urn, LifeStage::ReadAfterDelete);
            if read.is_some() {
                resource.broke(Violation::StillThere, Method::Read, None);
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
