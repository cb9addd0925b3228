//! Between the monitor's messages and the engine's own terms.

use std::{sync::Arc, time::Duration};

use model::urn::{self, Urn};
use pulumi_stress_proto::{Bag, rpc::*, special};
use scenario::Timeouts;

use crate::engine::{
    Deployment, Failed,
    marshal::{self, Keep},
    state::{Goal, Links, Options, ProviderChoice},
};

pub fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn choice(provider: String, version: String, package_ref: String) -> ProviderChoice {
    ProviderChoice {
        explicit: given(provider),
        version: given(version),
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

pub fn from_request(deployment: &Deployment, request: RegisterResourceRequest) -> Result<Goal, Failed> {
    let mut aliases: Vec<Urn> = request.alias_urns.iter().map(|urn| urn.as_str().into()).collect();
    aliases.extend(
        request.aliases.iter().filter_map(|alias| Some(alias_urn(deployment, alias.alias.as_ref()?, &request))),
    );
    let timeouts = request.custom_timeouts.unwrap_or_default();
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
        },
        protect: request.protect.unwrap_or_default(),
        retain_on_delete: request.retain_on_delete.unwrap_or_default(),
        deleted_with: given(request.deleted_with).map(Into::into),
        hooks: request.hooks.unwrap_or_default(),
    };
    let by_input = request.property_dependencies.into_iter().filter(|(_, sources)| !sources.urns.is_empty());
    let by_input = by_input.map(|(key, sources)| (key, sources.urns.into_iter().map(Urn::from).collect())).collect();
    Ok(Goal {
        type_token: request.r#type,
        name: request.name,
        custom: request.custom,
        inputs: request.object.into(),
        links: Links { by_input, ..links(request.parent, request.dependencies) },
        provider: ProviderChoice {
            by_package: request.providers,
            ..choice(request.provider, request.version, request.package_ref)
        },
        aliases,
        import: given(request.import_id),
        options: Arc::new(options),
    })
}

fn alias_urn(deployment: &Deployment, alias: &alias::Alias, request: &RegisterResourceRequest) -> Urn {
    fn or<'a>(part: &'a str, current: &'a str) -> &'a str {
        if part.is_empty() { current } else { part }
    }
    let spec = match alias {
        alias::Alias::Urn(urn) => return urn.as_str().into(),
        alias::Alias::Spec(spec) => spec,
    };
    let parent = match &spec.parent {
        Some(alias::spec::Parent::NoParent(true)) => "",
        Some(alias::spec::Parent::ParentUrn(parent)) => or(parent, &request.parent),
        _ => &request.parent,
    };
    let (stack, project) =
        (or(&spec.stack, &deployment.engine.stack_name), or(&spec.project, &deployment.engine.project));
    urn::new(
        stack,
        project,
        Some(parent).filter(|parent| !parent.is_empty()),
        or(&spec.r#type, &request.r#type),
        or(&spec.name, &request.name),
    )
}

fn timeout(text: &str) -> Result<Option<Duration>, Failed> {
    let parse = || {
        humantime::parse_duration(text)
            .map_err(|error| Failed::Invalid(format!("{text:?} in customTimeouts is no duration: {error}")))
    };
    (!text.is_empty()).then(parse).transpose()
}

/// Outputs as an SDK can take them. An old one must not see a property that is only partly known.
pub fn for_sdk(outputs: &Bag, secrets: bool, references: bool, partial_values: bool) -> Result<Bag, Failed> {
    let mut outputs = Keep { secrets, references, ..Keep::STATE }.apply(outputs)?;
    if !partial_values && marshal::marks(&outputs).unknown {
        outputs = marshal::edit(&outputs, |fields| {
            fields.retain(|_, value| !special::descendants(value).any(special::is_unknown))
        })?;
    }
    Ok(outputs)
}
