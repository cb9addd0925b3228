//! Every registration takes the same steps. This says what performs them for each kind of resource.

use std::sync::Arc;

use model::urn::{self, Urn};
use pulumi_stress_proto::{Bag, rpc::DiffResponse};

use super::{
    Deployment, Failed, builtin, diff,
    provider::{FailedWrite, Provider, Returned},
    provider_resource::ProviderResource,
    state::State,
};

pub enum Handler {
    /// They have no effect.
    Component,
    /// The engine does, for a type of the package `pulumi`.
    Builtin,
    /// The resource is itself a provider. To create or update it is to configure it.
    Provider(Box<ProviderResource>),
    Custom(Arc<Provider>),
}

impl Handler {
    pub fn provider(&self) -> Option<&Arc<Provider>> {
        if let Self::Custom(provider) = self { Some(provider) } else { None }
    }

    /// Gives the checked inputs.
    pub async fn check(
        &self,
        deployment: &Arc<Deployment>,
        urn: &Urn,
        old: Option<&State>,
        news: &Bag,
    ) -> Result<Bag, Failed> {
        match self {
            Self::Component => Ok(news.clone()),
            Self::Builtin => builtin::check(urn::type_of(urn), news),
            Self::Provider(resource) => Box::pin(resource.check(deployment, urn, old, news)).await,
            Self::Custom(provider) => {
                provider.check(urn, old, news, deployment.seed_for(urn), deployment.preview).await
            }
        }
    }

    pub async fn diff(
        &self,
        old: &State,
        news: &Bag,
        ignore_changes: &[String],
        unknowns: bool,
    ) -> Result<DiffResponse, Failed> {
        match self {
            Self::Component => Ok(diff::without_detail(&old.inputs, news)?),
            Self::Builtin => builtin::diff(old, news),
            Self::Provider(resource) => Box::pin(resource.diff(old, news, ignore_changes)).await,
            Self::Custom(provider) => provider.diff(old, news, ignore_changes, unknowns).await,
        }
    }

    /// The resource needs no change.
    pub async fn keep(&self, deployment: &Arc<Deployment>, urn: &Urn, old: &State) -> Result<(), Failed> {
        match self {
            Self::Provider(resource) => Box::pin(resource.keep(deployment, urn, old)).await,
            _ => Ok(()),
        }
    }

    pub async fn create(&self, deployment: &Arc<Deployment>, new: &State) -> Result<Returned, FailedWrite> {
        let State { urn, inputs, options, .. } = new;
        let own_id = || if deployment.preview { String::new() } else { deployment.seed_for(urn).uuid() };
        match self {
            Self::Component => Ok(Returned::default()),
            Self::Builtin => {
                Ok(Returned { id: own_id(), outputs: deployment.builtin_outputs(new, None)?, ..Returned::default() })
            }
            Self::Provider(resource) => Ok(Box::pin(resource.configure(deployment, urn, own_id(), inputs)).await?),
            Self::Custom(provider) => provider.create(urn, inputs, options.timeouts.create, deployment.preview).await,
        }
    }

    pub async fn update(
        &self,
        deployment: &Arc<Deployment>,
        old: &State,
        new: &State,
    ) -> Result<Returned, FailedWrite> {
        match self {
            Self::Component => Ok(Returned::default()),
            Self::Builtin => {
                Ok(Returned { outputs: deployment.builtin_outputs(new, Some(old))?, ..Returned::default() })
            }
            Self::Provider(resource) => {
                Ok(Box::pin(resource.configure(deployment, &new.urn, old.id().into(), &new.inputs)).await?)
            }
            Self::Custom(provider) => provider.update(old, new, deployment.preview).await,
        }
    }
}
