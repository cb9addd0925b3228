//! Records how far a `conform` step took each type, and what it never got to.

use std::sync::Arc;

use model::{
    timeline::{EventKind, WorkloadEvent},
    urn::PROVIDER_PREFIX,
};
use pulumi_stress_proto::special;
use scenario::{Declaration, Member, Outcome, Resource};

use super::progress::Progress;
use crate::engine::Deployment;

pub async fn record(deployment: &Deployment, progress: &Progress) {
    let (engine, declarations) = (&deployment.engine, &deployment.stack.declarations);
    let record = |fact| engine.recorder.record(EventKind::Workload(fact));
    let refused = deployment.registrations.lock().refused.clone();
    let is_refused = |name: &str| refused.iter().any(|(_, refused)| refused == name);
    let mut unchosen = engine.schemas.tokens().await;

    let declared: Vec<_> = declarations.iter().map(|one| first_resource(one, declarations)).collect();
    let mut refused_types = Vec::new();
    for (resource, Declaration { needs, .. }) in declared.iter().zip(declarations) {
        let Some(Resource { name, type_token, .. }) = resource else { continue };
        let type_token = engine.schemas.full_token(type_token).await.unwrap_or_else(|| type_token.clone());
        unchosen.remove(&type_token);
        if !is_refused(name) && !progress.has_seen(name) {
            let mut needs = needs.iter().filter_map(|need| declared[*need].as_ref()).map(|need| &need.name);
            let needs = needs.find(|need| is_refused(need) || !progress.has_seen(need)).cloned();
            record(WorkloadEvent::NotReached { name: name.clone(), type_token, needs });
        }
    }
    for (type_token, _) in &refused {
        refused_types.push(engine.schemas.full_token(type_token).await.unwrap_or_else(|| type_token.clone()));
    }
    record(WorkloadEvent::NotChosen { types: unchosen.into_iter().collect() });
    record(progress.coverage(&refused_types, is_refused));
}

/// As a preview would see it, with all that it needs unknown. None for an invoke or a provider.
fn first_resource(declaration: &Declaration, all: &[Declaration]) -> Option<Resource> {
    let unknown = Outcome {
        urn: format!("::{PROVIDER_PREFIX}").into(),
        id: Some(special::UNKNOWN.into()),
        outputs: Default::default(),
        partial: true,
    };
    let outcomes = |need: usize| Arc::from(vec![unknown.clone(); all[need].count]);
    match (declaration.count > 0).then(|| declaration.members.member(0, &outcomes))? {
        Ok(Member::Resource(resource)) if !resource.type_token.starts_with(PROVIDER_PREFIX) => Some(*resource),
        _ => None,
    }
}
