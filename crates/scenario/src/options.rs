//! Pulumi's options of a resource or an invoke.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use pulumi_stress_proto::special;
use serde_json::Value;
use yaml::Mistake;

use super::{
    Alias, FixedOptions, Invoke, Resource, Timeouts,
    compile::Template,
    expr::{Context, Expr, Form},
    file, function,
    reference::referred,
    setting::section,
};

type Urns = Arc<[Arc<str>]>;

section! {
    pub struct OptionKeys {
        /// A resource, such as `${app}`.
        parent: Template,
        /// A resource of type `pulumi:providers:PACKAGE`.
        provider: Template,
        /// Such resources, for a component and its descendants.
        providers: Template,
        /// Resources that must be done first.
        depends_on as "dependsOn": Template,
        /// Keeps the resource from being deleted or replaced. Its children inherit this.
        protect: bool,
        /// Drops the resource from the stack without a Delete. Its children inherit this.
        retain_on_delete as "retainOnDelete": bool,
        /// A resource whose Delete also removes this one, so that it needs none of its own.
        deleted_with as "deletedWith": Template,
        /// Resources whose replacement also replaces this one.
        replace_with as "replaceWith": Template,
        /// Any value. When it changes, the resource is replaced.
        replacement_trigger as "replacementTrigger": Template,
        /// Deletes the old resource before creating its replacement.
        delete_before_replace as "deleteBeforeReplace": bool,
        /// Paths of properties whose changes are ignored.
        ignore_changes as "ignoreChanges": Vec<String>,
        /// Paths of properties whose changes replace the resource.
        replace_on_changes as "replaceOnChanges": Vec<String>,
        /// Outputs to make secret.
        additional_secret_outputs as "additionalSecretOutputs": Vec<String>,
        /// Paths that Pulumi leaves out when it shows a diff. The harness shows none.
        hide_diffs as "hideDiffs": Vec<String>,
        /// Earlier identities: each a URN, or a map of `name`, `type`, `parent`, `noParent`, `stack` and `project`.
        aliases: Template,
        /// How long the provider may take.
        custom_timeouts as "customTimeouts": file::Timeouts,
        /// The ID of an existing resource to adopt.
        import: Template,
        /// The version of the provider, unless `providers` at the top names one.
        version: String,
        /// Part of a default provider's identity. Downloads come from `providers` at the top.
        plugin_download_url as "pluginDownloadURL": String,
        /// For a provider: it sees each of these environment variables under the name given here.
        env_var_mappings as "envVarMappings": IndexMap<String, String>,
    }

    pub struct InvokeOptionKeys {
        /// A resource of type `pulumi:providers:PACKAGE`.
        provider: Template,
        /// A resource whose provider is used.
        parent: Template,
        /// Resources that must exist first.
        depends_on as "dependsOn": Template,
        /// The version of the provider, unless `providers` at the top names one.
        version: String,
        /// Part of a default provider's identity.
        plugin_download_url as "pluginDownloadURL": String,
    }
}

#[derive(Debug, Default)]
pub struct Options {
    parent: Option<Arc<Expr>>,
    provider: Option<Arc<Expr>>,
    providers: Vec<Arc<Expr>>,
    /// A URN is the same in every step, so an entry that is the same for every member keeps its list.
    depends_on: Vec<(Arc<Expr>, OnceLock<Urns>)>,
    deleted_with: Option<Arc<Expr>>,
    replace_with: Vec<Arc<Expr>>,
    replacement_trigger: Option<Arc<Expr>>,
    aliases: Vec<Arc<Expr>>,
    import: Option<Arc<Expr>>,
    /// The ID in `get`.
    pub read: Option<Arc<Expr>>,
    fixed: Arc<FixedOptions>,
}

fn one(template: Option<Template>) -> Option<Arc<Expr>> {
    template.map(|template| template.0)
}

/// Where a list is wanted, a single item will do.
fn entries(template: Option<Template>) -> Vec<Arc<Expr>> {
    let entries =
        one(template).map(|list| if let Form::List(entries) = &list.form { entries.clone() } else { vec![list] });
    entries.unwrap_or_default()
}

fn dependencies(template: Option<Template>) -> Vec<(Arc<Expr>, OnceLock<Urns>)> {
    entries(template).into_iter().map(|entry| (entry, OnceLock::new())).collect()
}

impl Options {
    pub fn new(keys: OptionKeys) -> Self {
        let timeouts = keys.custom_timeouts.map(|file::Timeouts { create, update, delete, read, .. }| Timeouts {
            create,
            update,
            delete,
            read,
        });
        Self {
            parent: one(keys.parent),
            provider: one(keys.provider),
            providers: entries(keys.providers),
            depends_on: dependencies(keys.depends_on),
            deleted_with: one(keys.deleted_with),
            replace_with: entries(keys.replace_with),
            replacement_trigger: one(keys.replacement_trigger),
            aliases: entries(keys.aliases),
            import: one(keys.import),
            read: None,
            fixed: Arc::new(FixedOptions {
                protect: keys.protect,
                retain_on_delete: keys.retain_on_delete,
                delete_before_replace: keys.delete_before_replace,
                ignore_changes: keys.ignore_changes.unwrap_or_default(),
                replace_on_changes: keys.replace_on_changes.unwrap_or_default(),
                additional_secret_outputs: keys.additional_secret_outputs.unwrap_or_default(),
                hide_diffs: keys.hide_diffs.unwrap_or_default(),
                timeouts: timeouts.unwrap_or_default(),
                version: keys.version,
                plugin_download_url: keys.plugin_download_url,
                env_var_mappings: keys.env_var_mappings.into_iter().flatten().collect(),
            }),
        }
    }

    pub fn of_invoke(keys: InvokeOptionKeys) -> Self {
        let InvokeOptionKeys { version, plugin_download_url, .. } = keys;
        Self {
            parent: one(keys.parent),
            provider: one(keys.provider),
            depends_on: dependencies(keys.depends_on),
            fixed: Arc::new(FixedOptions { version, plugin_download_url, ..FixedOptions::default() }),
            ..Self::default()
        }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Arc<Expr>> {
        let single =
            [&self.parent, &self.provider, &self.deleted_with, &self.replacement_trigger, &self.import, &self.read];
        let lists = [&self.providers, &self.replace_with, &self.aliases].into_iter().flatten();
        single.into_iter().flatten().chain(lists).chain(self.depends_on.iter().map(|(entry, _)| entry))
    }

    /// The number of the parent's entry in `resources`.
    pub fn parent_number(&self) -> Option<usize> {
        self.parent.as_ref()?.needs.first().copied()
    }

    /// Tries the options that refer to resources one by one, so that each mistake is reported.
    pub fn mistakes(&self, context: &mut Context) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        mistakes.extend(
            [&self.parent, &self.deleted_with].into_iter().flatten().filter_map(|expr| urn(expr, context).err()),
        );
        mistakes.extend(self.provider.iter().chain(&self.providers).filter_map(|expr| provider(expr, context).err()));
        mistakes.extend(self.depends_on.iter().filter_map(|(entry, kept)| urns(entry, kept, context).err()));
        mistakes
    }

    pub fn resource(&self, context: &mut Context) -> Result<Resource, Mistake> {
        let leaders = self.replace_with.iter().map(|entry| urns(entry, &OnceLock::new(), context));
        let replace_with = leaders.collect::<Result<Vec<_>, _>>()?.concat();
        let trigger = self.replacement_trigger.as_ref().map(|value| value.evaluate(context)).transpose()?;
        Ok(Resource {
            parent: self.parent.as_ref().map(|expr| urn(expr, context)).transpose()?,
            provider: self.provider.as_ref().map(|expr| provider(expr, context)).transpose()?,
            providers: self.providers.iter().map(|expr| provider(expr, context)).collect::<Result<_, _>>()?,
            depends_on: self
                .depends_on
                .iter()
                .map(|(entry, kept)| urns(entry, kept, context))
                .collect::<Result<_, _>>()?,
            deleted_with: self.deleted_with.as_ref().map(|expr| urn(expr, context)).transpose()?,
            replace_with,
            replacement_trigger: trigger.filter(|value| !value.is_null()),
            aliases: self.aliases.iter().map(|expr| alias(expr, context)).collect::<Result<_, _>>()?,
            import: self.import.as_ref().map(|id| id.key(context)).transpose()?,
            read: self.read.as_ref().map(|id| id.key(context)).transpose()?,
            fixed: self.fixed.clone(),
            ..Resource::default()
        })
    }

    pub fn invoke(&self, context: &mut Context) -> Result<Invoke, Mistake> {
        let Resource { parent, provider, depends_on, .. } = self.resource(context)?;
        let (version, plugin_download_url) = (self.fixed.version.clone(), self.fixed.plugin_download_url.clone());
        Ok(Invoke {
            parent,
            provider,
            depends_on: depends_on.concat(),
            version,
            plugin_download_url,
            ..Invoke::default()
        })
    }
}

fn urn(expr: &Expr, context: &mut Context) -> Result<Arc<str>, Mistake> {
    Ok(referred(&expr.evaluate(context)?, expr.at)?.0.into())
}

fn provider(expr: &Expr, context: &mut Context) -> Result<String, Mistake> {
    match referred(&expr.evaluate(context)?, expr.at)? {
        (urn, Some(id)) if urn.contains("pulumi:providers:") => {
            Ok(format!("{urn}::{}", if id.is_empty() { special::UNKNOWN } else { id }))
        }
        _ => Err(expr.mistake("expected a resource of type `pulumi:providers:PACKAGE`")),
    }
}

fn alias(expr: &Expr, context: &mut Context) -> Result<Alias, Mistake> {
    const PARTS: [&str; 6] = ["name", "type", "parent", "noParent", "stack", "project"];
    let value = expr.evaluate(context)?;
    let expected = |found: &str| {
        expr.mistake(format!("expected a URN, or a map with the parts of the earlier URN, but found {found}"))
            .help(format!("the parts are {}", PARTS.join(", ")))
    };
    let parts = match &value {
        Value::String(urn) if urn.starts_with("urn:pulumi:") => return Ok(Alias::Urn(urn.clone())),
        Value::Object(parts) if special::signature(&value).is_none() => parts,
        _ => return Err(expected(function::describe(&value))),
    };
    let is_valid = |(key, part): &(&String, &Value)| match key.as_str() {
        "noParent" => part.is_boolean(),
        "parent" => part.is_string() || special::signature(part) == Some(special::REFERENCE),
        key => PARTS.contains(&key) && part.is_string(),
    };
    if let Some((key, part)) = parts.iter().find(|entry| !is_valid(entry)) {
        return Err(expected(&format!("`{key}` with {}", function::describe(part))));
    }
    let text = |key: &str| value[key].as_str().unwrap_or_default().to_owned();
    Ok(Alias::Parts {
        name: text("name"),
        type_token: text("type"),
        stack: text("stack"),
        project: text("project"),
        parent: value["parent"].as_str().or(value["parent"]["urn"].as_str()).map(Into::into),
        has_no_parent: value["noParent"] == true,
    })
}

fn urns(entry: &Expr, kept: &OnceLock<Urns>, context: &mut Context) -> Result<Urns, Mistake> {
    if let Some(urns) = kept.get() {
        return Ok(urns.clone());
    }
    context.used.clear();
    let (mut urns, mut pending) = (Vec::new(), vec![entry.evaluate(context)?]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items.into_iter().rev()),
            // An output that lists resources, or a manifest that is yet to be downloaded.
            _ if special::is_unknown(&value) => urns.append(&mut context.used),
            _ => urns.push(referred(&value, entry.at)?.0.into()),
        }
    }
    let is_lasting =
        !entry.varies && context.done.is_some() && matches!(&entry.form, Form::Resource(_, path) if path.is_empty());
    Ok(if is_lasting { kept.get_or_init(|| urns.into()).clone() } else { urns.into() })
}
