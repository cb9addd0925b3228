//! Between the monitor's messages and the engine's own terms.

use std::{sync::Arc, time::Duration};

use model::{
    timeline::EngineEvent,
    urn::{self, PROVIDER_PREFIX, Urn},
};
use pulumi_stress_proto::{Bag, rpc::*, special};
use scenario::Timeouts;
use tonic::metadata::MetadataMap;

use crate::engine::{
    Deployment, Failed,
    marshal::{self, Keep},
    output_values,
    state::{GivenOptions, Goal, Links, Options, ProviderChoice},
};

pub fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn choice(provider: String, version: String, download_url: String, package_ref: String) -> ProviderChoice {
    ProviderChoice {
        explicit: given(provider),
        version: given(version),
        download_url: given(download_url),
        package_ref: given(package_ref),
        ..Default::default()
    }
}

pub fn links(parent: String, dependencies: Vec<String>) -> Links {
    let dependencies = (!dependencies.is_empty()).then(|| dependencies.into_iter().map(Urn::from).collect());
    Links {
        parent: given(parent).map(Into::into),
        dependencies: dependencies.into_iter().collect(),
        ..Links::default()
    }
}

pub fn is_from_node(metadata: &MetadataMap) -> bool {
    let text = |key| metadata.get(key).and_then(|value| value.to_str().ok());
    match text("pulumi-runtime") {
        Some(runtime) => runtime == "nodejs",
        None => text("user-agent").is_some_and(|agent| agent.starts_with("grpc-node-js/")),
    }
}

/// Old Node SDKs say "no parent" where they mean "the same parent", and the other way round.
fn correct_node_alias(Alias { alias }: &mut Alias) {
    use alias::spec::Parent::{NoParent, ParentUrn};
    if let Some(alias::Alias::Spec(spec)) = alias {
        spec.parent = match spec.parent.take() {
            Some(NoParent(true)) => None,
            None => Some(NoParent(true)),
            Some(ParentUrn(parent)) if parent.is_empty() => Some(NoParent(true)),
            other => other,
        };
    }
}

/// Fills in what an SDK may leave out. Transforms see the request as it is after this.
pub fn complete(
    deployment: &Deployment,
    request: &mut RegisterResourceRequest,
    is_from_node: bool,
) -> Result<(), Failed> {
    if !request.env_var_mappings.is_empty() && !request.r#type.starts_with(PROVIDER_PREFIX) {
        return Err(Failed::Invalid("only a provider can have the option envVarMappings".into()));
    }
    if is_from_node && !request.alias_specs {
        request.aliases.iter_mut().for_each(correct_node_alias);
    }
    let urns = request.alias_urns.drain(..).map(|urn| Alias { alias: Some(alias::Alias::Urn(urn)) });
    request.aliases.splice(..0, urns);
    // An SDK that does not say which input needs what makes each need everything.
    if request.property_dependencies.is_empty() && !request.remote && !request.uses_output_values {
        let (inputs, all) = (Bag::from(request.object.clone()), Urns { urns: request.dependencies.clone() });
        request.property_dependencies.extend(inputs.root().members().map(|(key, _)| (key.to_owned(), all.clone())));
    }

    let registrations = deployment.registrations.lock();
    let is_local = !request.custom && !request.remote;
    let inherited = registrations.inheritance(&request.parent, (!is_local).then_some(request.r#type.as_str()));
    request.protect = request.protect.or(inherited.protect);
    request.retain_on_delete = request.retain_on_delete.or(inherited.retain_on_delete);
    if request.deleted_with.is_empty() {
        request.deleted_with = inherited.deleted_with.as_deref().unwrap_or_default().into();
    }
    if request.provider.is_empty() && is_local {
        request.provider = inherited.provider.unwrap_or_default();
    } else if request.provider.is_empty() && !request.r#type.starts_with(PROVIDER_PREFIX) {
        let package = urn::package_of(&request.r#type);
        let chosen = inherited.provider.or_else(|| request.providers.get(package).cloned());
        request.provider = chosen.or_else(|| registrations.handed_down(&request.parent, package)).unwrap_or_default();
    }
    Ok(())
}

pub fn from_request(deployment: &Deployment, mut request: RegisterResourceRequest) -> Result<Goal, Failed> {
    let inputs = Bag::from(request.object);
    if marshal::marks(&inputs).output {
        output_values::add_dependencies(&mut request.property_dependencies, &inputs)?;
    }
    if !request.hide_diffs.is_empty() {
        deployment.control.record(EngineEvent::OptionIgnored { option: "hideDiffs".into() });
    }
    for Alias { alias } in &mut request.aliases {
        use alias::spec::Parent::{NoParent, ParentUrn};
        if let Some(alias::Alias::Spec(spec)) = alias {
            spec.parent.take_if(|parent| [NoParent(false), ParentUrn(String::new())].contains(parent));
        }
    }
    let timeouts = request.custom_timeouts.clone().unwrap_or_default();
    let options = Options {
        delete_before_replace: (request.delete_before_replace || request.delete_before_replace_defined)
            .then_some(request.delete_before_replace),
        ignore_changes: request.ignore_changes,
        replace_on_changes: request.replace_on_changes,
        replace_with: request.replace_with,
        secret_outputs: request.additional_secret_outputs,
        timeouts: Timeouts {
            create: timeout(&timeouts.create)?,
            update: timeout(&timeouts.update)?,
            delete: timeout(&timeouts.delete)?,
            read: timeout(&timeouts.read)?,
        },
        protect: request.protect.unwrap_or_default(),
        retain_on_delete: request.retain_on_delete.unwrap_or_default(),
        deleted_with: given(request.deleted_with).map(Into::into),
        hooks: request.hooks.unwrap_or_default(),
        replacement_trigger: deployment
            .accept_as(Keep { outputs: request.remote, ..Keep::ALL }, &Bag::holding(request.replacement_trigger))?,
        extension: None,
    };
    let by_input =
        request.property_dependencies.into_iter().filter(|(_, sources)| request.remote || !sources.urns.is_empty());
    let by_input = by_input.map(|(key, sources)| (key, sources.urns.into_iter().map(Urn::from).collect())).collect();
    let by_package = match request.custom {
        true => Default::default(),
        false => deployment.registrations.lock().with_handed_down(&request.parent, request.providers),
    };
    Ok(Goal {
        type_token: request.r#type,
        name: request.name,
        custom: request.custom,
        inputs,
        links: Links { by_input, ..links(request.parent, request.dependencies) },
        provider: ProviderChoice {
            by_package,
            ..choice(request.provider, request.version, request.plugin_download_url, request.package_ref)
        },
        aliases: request.aliases,
        import: given(request.import_id),
        options: Arc::new(options),
        env_var_mappings: request.env_var_mappings,
        as_given: GivenOptions {
            protect: request.protect,
            retain_on_delete: request.retain_on_delete,
            timeouts: request.custom_timeouts,
        },
        migrations: Vec::new(),
    })
}

fn timeout(text: &str) -> Result<Option<Duration>, Failed> {
    let parse = || {
        humantime::parse_duration(text)
            .map_err(|error| Failed::Invalid(format!("{text:?} in customTimeouts is not a duration: {error}")))
    };
    (!text.is_empty()).then(parse).transpose()
}

/// An old SDK must not see a property that is only partly known.
pub fn without_partial_values(outputs: &Bag) -> Result<Bag, Failed> {
    if !marshal::marks(outputs).unknown {
        return Ok(outputs.clone());
    }
    Ok(marshal::edit(outputs, |fields| {
        fields.retain(|_, value| !special::descendants(value).any(special::is_unknown))
    })?)
}

#[cfg(test)]
mod tests {
    use alias::spec::Parent::{NoParent, ParentUrn};

    use super::*;

    #[test]
    fn an_old_node_sdk_is_recognised_and_its_aliases_are_corrected() {
        let mut metadata = MetadataMap::new();
        metadata.insert("user-agent", "grpc-node-js/1.8.16".parse().unwrap());
        assert!(is_from_node(&metadata));
        metadata.insert("pulumi-runtime", "python".parse().unwrap());
        assert!(!is_from_node(&metadata));

        let alias = |parent| Alias { alias: Some(alias::Alias::Spec(alias::Spec { parent, ..Default::default() })) };
        let named = || Some(ParentUrn("urn".into()));
        let pairs = [(Some(NoParent(true)), None), (None, Some(NoParent(true))), (named(), named())];
        for (sent, meant) in pairs {
            let mut sent = alias(sent);
            correct_node_alias(&mut sent);
            assert_eq!(sent, alias(meant));
        }
    }
}
