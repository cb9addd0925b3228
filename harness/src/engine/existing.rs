//! The resources that a run starts with, from the scenario's `state`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use model::{
    timeline::{EngineEvent, EventKind},
    urn::{self, Urn},
};
use pulumi_stress_proto::{
    Bag,
    rpc::{HookNames, View},
};
use recorder::Recorder;
use scenario::{SavedResource, SavedStack, Timeouts};

use super::{
    Deployment, Failed, marshal, output_values,
    registry::reference,
    snapshot::Snapshot,
    state::{Goal, Links, Options, Origin, ProviderChoice, Requested, State},
};

/// Of pending operations, this many are named.
const LISTED_OPERATIONS: usize = 5;

/// The stack before the first step. Its secrets are masked from now on.
pub fn load(saved: &SavedStack, recorder: &Recorder) -> Snapshot {
    saved.resources.iter().for_each(|resource| learn_secrets(resource, recorder));
    if !saved.pending_operations.is_empty() {
        let first = saved.pending_operations.iter().take(LISTED_OPERATIONS).cloned().collect();
        let count = saved.pending_operations.len() as u64;
        recorder.record(EventKind::Engine(EngineEvent::PendingOperations { count, first }));
    }
    saved.stand_ins.iter().for_each(|used| recorder.record(EventKind::Engine(EngineEvent::StandIns(used.clone()))));
    snapshot_of(&saved.resources)
}

fn snapshot_of(resources: &[SavedResource]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let mut views: HashMap<&str, Vec<View>> = HashMap::new();
    for resource in resources {
        if let Some(owner) = resource.view_of.as_deref().filter(|_| !resource.delete) {
            views.entry(owner).or_default().push(view_of(resource));
        }
    }
    for resource in resources.iter().filter(|resource| is_kept(resource)) {
        let views = views.get(&*resource.urn).cloned().unwrap_or_default();
        snapshot.restore(Arc::new(State { views, ..state_of(resource) }), resource.delete);
    }
    snapshot
}

pub(super) fn learn_secrets(resource: &SavedResource, recorder: &Recorder) {
    for bag in [&resource.inputs, &resource.outputs, &resource.replacement_trigger] {
        if marshal::marks(bag).secret {
            recorder.learn_secrets(bag.bytes());
        }
    }
}

fn view_of(saved: &SavedResource) -> View {
    let parent = saved.parent.as_deref().filter(|_| saved.parent != saved.view_of);
    View {
        r#type: urn::type_of(&saved.urn).into(),
        name: urn::name_of(&saved.urn).into(),
        parent_type: parent.map(urn::type_of).unwrap_or_default().into(),
        parent_name: parent.map(urn::name_of).unwrap_or_default().into(),
        inputs: respelled(&saved.inputs).field(),
        outputs: respelled(&saved.outputs).field(),
    }
}

/// As a registration's are, or a resource reference would differ from itself.
fn respelled(bag: &Bag) -> Bag {
    output_values::respelled(bag, false).unwrap_or_else(|_| bag.clone())
}

/// Pulumi's own provider has no process, and a view is a part of another resource.
fn is_kept(resource: &SavedResource) -> bool {
    !is_pulumis_provider(&resource.urn) && resource.view_of.is_none()
}

fn is_pulumis_provider(urn: &str) -> bool {
    urn::type_of(urn).strip_prefix(urn::PROVIDER_PREFIX) == Some("pulumi")
}

pub(super) fn state_of(saved: &SavedResource) -> State {
    let sources = saved.property_dependencies.iter().flatten();
    let by_input = sources.filter_map(|(key, urns)| Some((key.clone(), urns.clone().filter(|urns| !urns.is_empty())?)));
    let dependencies = saved.dependencies.iter().filter(|urns| !urns.is_empty()).map(|urns| urns[..].into());
    let inputs = respelled(&saved.inputs);
    State {
        urn: saved.urn.clone(),
        id: saved.custom.then(|| saved.id.clone()),
        inputs: inputs.clone(),
        outputs: respelled(&saved.outputs),
        links: Links {
            parent: saved.parent.clone(),
            dependencies: dependencies.collect(),
            by_input: by_input.collect(),
        },
        provider: saved.provider.clone().filter(|one| saved.custom && !is_pulumis_provider(urn::of_reference(one))),
        options: Arc::new(options_of(saved)),
        origin: if saved.external { Origin::External } else { Origin::Existing },
        import_id: saved.import_id.clone().filter(|id| !id.is_empty()),
        unfinished: !saved.init_errors.is_empty(),
        pending_replacement: saved.pending_replacement,
        tainted: saved.taint,
        refresh_before_update: saved.refresh_before_update,
        views: Vec::new(),
        // No provider of this run has that digest, so only an `upgrade` compares with it.
        requested: Some(Requested { inputs, config_digest: Default::default() }),
    }
}

fn options_of(saved: &SavedResource) -> Options {
    let timeout = |operation: &str| {
        let seconds = saved.custom_timeouts.as_ref()?.get(operation).filter(|seconds| **seconds > 0.0)?;
        Duration::try_from_secs_f64(*seconds).ok()
    };
    let hooks = |kind: &str| saved.resource_hooks.get(kind).cloned().unwrap_or_default();
    Options {
        ignore_changes: saved.ignore_changes.clone(),
        replace_on_changes: saved.replace_on_changes.clone(),
        replace_with: saved.replace_with.clone(),
        secret_outputs: saved.additional_secret_outputs.clone(),
        timeouts: Timeouts {
            create: timeout("create"),
            update: timeout("update"),
            delete: timeout("delete"),
            read: timeout("read"),
        },
        protect: saved.protect,
        retain_on_delete: saved.retain_on_delete,
        deleted_with: saved.deleted_with.clone(),
        hooks: HookNames {
            before_create: hooks("BeforeCreate"),
            after_create: hooks("AfterCreate"),
            before_update: hooks("BeforeUpdate"),
            after_update: hooks("AfterUpdate"),
            before_delete: hooks("BeforeDelete"),
            after_delete: hooks("AfterDelete"),
            on_error: hooks("OnError"),
        },
        replacement_trigger: respelled(&saved.replacement_trigger),
        extension: saved.extension.clone(),
        ..Options::default()
    }
}

/// Stands in for the program of a scenario that has only a `state`: it registers each resource as it was saved.
pub async fn register_again(deployment: &Arc<Deployment>, saved: &SavedStack) -> Result<(), Failed> {
    for resource in saved.resources.iter().filter(|resource| is_kept(resource) && !resource.delete) {
        let state = state_of(resource);
        let goal = goal_of(deployment, &state)?;
        let done = match state.origin {
            Origin::External if state.provider.is_none() => deployment.admit(&goal).map(|_| deployment.commit(state)),
            Origin::External => deployment.read_external(goal, resource.id.clone()).await,
            _ => deployment.register(goal).await,
        };
        if !matches!(done, Err(Failed::Tolerated(_))) {
            done?;
        }
    }
    Ok(())
}

fn goal_of(deployment: &Deployment, state: &State) -> Result<Goal, Failed> {
    let (type_token, mut inputs) = (urn::type_of(&state.urn), state.inputs.clone());
    if urn::is_default_provider(&state.urn) {
        let package = urn::package_of(type_token);
        let mut config = deployment.config.of_provider(package);
        let version = deployment.stack.providers.get(package).and_then(|spec| spec.version.clone());
        config.extend(version.map(|version| ("version".into(), version.into())));
        inputs = marshal::edit(&inputs, |fields| fields.extend(config))?;
    }
    // A provider that this step has replaced has another ID.
    let current = |saved: &Arc<str>| {
        let urn = Urn::from(urn::of_reference(saved));
        deployment.registrations.lock().get(&urn).map_or(saved.to_string(), |provider| reference(&urn, provider.id()))
    };
    // Without the program no hook can run. Those of a Delete stay, so that it is refused as in Pulumi.
    let HookNames { before_delete, after_delete, on_error, .. } = state.options.hooks.clone();
    let hooks = HookNames { before_delete, after_delete, on_error, ..HookNames::default() };
    Ok(Goal {
        type_token: type_token.into(),
        name: urn::name_of(&state.urn).into(),
        custom: state.id.is_some(),
        inputs,
        links: state.links.clone(),
        provider: ProviderChoice { explicit: state.provider.as_ref().map(current), ..ProviderChoice::default() },
        options: Arc::new(Options { hooks, ..Options::clone(&state.options) }),
        ..Goal::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn views_go_to_the_resource_that_they_are_part_of() {
        let urn = |name: &str| format!("urn:pulumi:dev::site::a:b:{name}::{}", name.to_lowercase());
        let resources = json!([
            {"urn": urn("Module")},
            {"urn": urn("Outer"), "viewOf": urn("Module"), "parent": urn("Module"), "outputs": {"size": 1}},
            {"urn": urn("Inner"), "viewOf": urn("Module"), "parent": urn("Outer")},
            {"urn": urn("Gone"), "viewOf": urn("Module"), "delete": true},
        ]);
        let snapshot = snapshot_of(&SavedResource::parse_list(resources.to_string().as_bytes()).unwrap());
        let [module] = &Vec::from_iter(snapshot.all())[..] else { panic!("a view is no resource of its own") };
        let names = module.views.iter().map(|view| [&*view.r#type, &*view.name, &*view.parent_name]);
        assert_eq!(Vec::from_iter(names), [["a:b:Outer", "outer", ""], ["a:b:Inner", "inner", "outer"]]);
        assert_eq!(module.views[0].outputs, Bag::from_value(&json!({"size": 1})).field());
    }
}
