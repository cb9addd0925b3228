//! Previews of a resource or a component with something else in one place of its inputs: an unknown, a secret, or a
//! value of the wrong type. A program can put any of those anywhere.

use std::sync::Arc;

use model::{
    Method,
    timeline::Violation,
    tree::{self, Place},
    urn::{self, Urn},
};
use pulumi_stress_proto::{Bag, special};
use serde_json::{Value, json};

use super::{
    Tester,
    progress::{TestedComponent, TestedResource},
};
use crate::engine::{
    Failed, diff,
    provider::Provider,
    state::{Goal, State},
};

/// Of each resource's inputs, the shallowest are tried.
const MOST_PLACES: usize = 50;

#[derive(Clone, Copy)]
pub enum Previewed<'a> {
    /// As a new resource, or as a change to this state.
    Resource(&'a TestedResource, Option<&'a State>),
    Component(&'a TestedComponent),
}

/// Each is made once for each place of each type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Probe {
    Create,
    Change,
    WrongType,
}

/// The method that was refused, and why.
type Refusal = Option<(Method, String)>;

impl<'a> Previewed<'a> {
    fn parts(self) -> (&'a Urn, &'a Arc<Provider>, &'a Bag) {
        match self {
            Self::Resource(resource, _) => (&resource.urn, &resource.provider, &resource.inputs),
            Self::Component(component) => (&component.urn, &component.provider, &component.goal.inputs),
        }
    }
}

impl Tester<'_> {
    /// It stops at the first place that fails for each, since the others most likely do so for the same cause.
    pub(super) async fn probe_unknowns_and_secrets(&self, previewed: Previewed<'_>) -> Result<(), Failed> {
        let (urn, provider, inputs) = previewed.parts();
        let inputs = inputs.decode()?.into();
        // Only where the plain inputs pass is the unknown or the secret to blame.
        if self.preview(previewed, &inputs).await?.is_some() {
            return Ok(());
        }
        let is_change = matches!(previewed, Previewed::Resource(_, Some(_)));
        let (mut takes_unknowns, mut takes_secrets) = (true, true);
        for place in self.new_places(previewed, &inputs, if is_change { Probe::Change } else { Probe::Create }).await? {
            let broke = |violation, method| provider.plugin.broke(violation, method, urn, Some(place.path.clone()));
            let value = inputs.pointer(&place.pointer).cloned().unwrap_or_default();
            if takes_unknowns
                && let Some((method, reason)) =
                    self.preview(previewed, &place.replaced(&inputs, special::unknown())).await?
            {
                broke(Violation::UnknownRefused { reason }, method);
                // To a component, a secret is an Output just as an unknown is.
                (takes_unknowns, takes_secrets) =
                    (false, takes_secrets && !matches!(previewed, Previewed::Component(_)));
            }
            // One mark covers the whole value, as in an SDK.
            let holds_secret = special::descendants(&value).any(special::is_secret);
            let hidden = place.replaced(&inputs, special::secret(value.clone()));
            if takes_secrets
                && !holds_secret
                && let Some((method, reason)) = self.preview(previewed, &hidden).await?
            {
                broke(Violation::SecretRefused { reason }, method);
                takes_secrets = false;
            }
            if takes_secrets && matches!(previewed, Previewed::Component(_)) {
                self.plant_secret(previewed, &inputs, &place).await?;
            }
        }
        Ok(())
    }

    /// Puts a secret that `secret-leak` can recognise in place of a text. The provider may refuse it, but not repeat it.
    async fn plant_secret(&self, previewed: Previewed<'_>, inputs: &Value, place: &Place) -> Result<(), Failed> {
        if self.has_quoted_a_secret()
            || !inputs.pointer(&place.pointer).is_some_and(|value| special::revealed(value).is_string())
        {
            return Ok(());
        }
        let (urn, _, own) = previewed.parts();
        let canary = format!("canary0{}", &hex::encode(self.deployment.seed_for(urn).with(&place.path).bytes())[..17]);
        let planted = place.replaced(inputs, special::secret(canary.into()));
        let bag = Bag::from_value(&planted);
        self.deployment.engine.recorder.learn_secrets(bag.bytes());
        self.leaks.registering(urn, &bag);
        let done = self.preview(previewed, &planted).await;
        self.leaks.registering(urn, own);
        done.map(drop)
    }

    /// A provider that quotes one refused value will quote them all.
    fn has_quoted_a_secret(&self) -> bool {
        let recorder = &self.deployment.engine.recorder;
        recorder.with_history(|history| {
            history.rule_breaks.iter().any(|one| matches!(one.violation, Violation::SecretInText { .. }))
        })
    }

    pub(super) async fn probe_bad_inputs(&self, resource: &TestedResource) -> Result<(), Failed> {
        let (previewed, inputs) = (Previewed::Resource(resource, None), resource.inputs.decode()?.into());
        let samples = [Value::Null, json!(7), json!("x"), json!(true), json!(["x"]), json!({"key": 7})];
        for place in self.new_places(previewed, &inputs, Probe::WrongType).await? {
            let kind = inputs.pointer(&place.pointer).map(special::revealed).map(std::mem::discriminant);
            let explain_crash = |value: String| {
                if !resource.provider.plugin.is_serving() {
                    resource.broke(Violation::BadInputCrash { value }, Method::Check, Some(place.path.clone()));
                }
            };
            for bad in samples.iter().filter(|bad| Some(std::mem::discriminant(*bad)) != kind) {
                self.preview(previewed, &place.replaced(&inputs, bad.clone()))
                    .await
                    .inspect_err(|_| explain_crash(bad.to_string()))?;
            }
            self.plant_secret(previewed, &inputs, &place)
                .await
                .inspect_err(|_| explain_crash("a made-up secret".into()))?;
        }
        Ok(())
    }

    /// The places that have not had this probe, but for those of a constant or a plain input.
    async fn new_places(&self, previewed: Previewed<'_>, inputs: &Value, probe: Probe) -> Result<Vec<Place>, Failed> {
        let (urn, provider, _) = previewed.parts();
        let type_token = urn::type_of(urn);
        let schema = self.deployment.engine.schemas.of(self.deployment, urn::package_of(type_token), provider).await?;
        let is_open = |place: &Place| {
            let key = place.pointer.split('/').nth(1).unwrap_or_default();
            schema.find(type_token).is_none_or(|(_, found)| !found.is_fixed(key))
        };
        let places = tree::places(inputs).map(|(place, _)| place).filter(is_open).take(MOST_PLACES);
        Ok(places
            .filter(|place| self.probed.borrow_mut().insert((probe, type_token.into(), place.path.clone())))
            .collect())
    }

    async fn preview(&self, previewed: Previewed<'_>, inputs: &Value) -> Result<Refusal, Failed> {
        self.deployment.control.proceed()?;
        let (news, mut method) = (Bag::from_value(inputs), Method::Construct);
        let done = match previewed {
            Previewed::Resource(resource, old) => {
                self.progress.expecting_refusals(self.preview_resource(resource, old, &news, &mut method)).await
            }
            Previewed::Component(component) => {
                self.progress.expecting_refusals(self.preview_component(component, news)).await
            }
        };
        match done {
            Err(Failed::Tolerated(reason)) => Ok(Some((method, reason))),
            done => done.map(|()| None),
        }
    }

    /// Makes the calls of a preview. `method` is left at the last one.
    async fn preview_resource(
        &self,
        TestedResource { urn, provider, .. }: &TestedResource,
        old: Option<&State>,
        news: &Bag,
        method: &mut Method,
    ) -> Result<(), Failed> {
        let seed = self.deployment.seed_for(urn);
        *method = Method::Check;
        let mut inputs = provider.check(urn, old, news, seed, true).await?;
        if let Some(old) = old {
            *method = Method::Diff;
            let diff = provider.diff(old, &inputs, &[], true).await?;
            if !diff::has_changes(&diff) {
                return Ok(());
            } else if !diff::asks_to_replace(&diff) {
                *method = Method::Update;
                let new = State { inputs, ..old.clone() };
                return provider.update(old, &new, true).await.map(drop).map_err(|failure| failure.failed);
            }
            *method = Method::Check;
            inputs = provider.check(urn, None, news, seed, true).await?;
        }
        *method = Method::Create;
        provider.create(urn, &inputs, None, true).await.map(drop).map_err(|failure| failure.failed)
    }

    /// Its children are not sent to their providers: see [`super::progress::Progress`].
    async fn preview_component(
        &self,
        TestedComponent { urn, provider, goal }: &TestedComponent,
        inputs: Bag,
    ) -> Result<(), Failed> {
        self.deployment.restart();
        let mut goal = Goal { inputs: inputs.clone(), ..goal.clone() };
        goal.links.parent = Some(self.deployment.register_root().await?);
        let constructed = self.deployment.try_construct(urn, goal).await?;
        self.leaks.received(&provider.plugin, Method::Construct, urn, &inputs, &constructed.outputs);
        Ok(())
    }
}
