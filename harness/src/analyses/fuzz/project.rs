//! A shrunk scenario as a plain Pulumi YAML project, with the commands that show its fault.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use model::{Finding, Kind, Method, text::plain, urn};
use scenario::{Bindings, Variables};
use serde_json::{Map, Value, json};

use super::batch::STEP;
use crate::analyses::learn::evaluated;

pub const COMMANDS: &str = "commands.sh";
/// The ID of a provider that is yet to be created is the one unknown value that every package has.
const UNKNOWN_SOURCE: &str = "not-yet-created";

const PRELUDE: &str = r#"#!/bin/sh
# Shows the fault with the Pulumi CLI alone. It needs no account, and keeps its state in a temporary folder.
cp -R "$(dirname "$0")/." "${work:=$(mktemp -d)}" && cd "$work" && mkdir state tmp || exit
export PULUMI_BACKEND_URL="file://$work/state" PULUMI_CONFIG_PASSPHRASE=stress PATH="$work/bin:$PATH"
export PULUMI_SKIP_UPDATE_CHECK=true PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true
# Python and JavaScript programs can send a value of any type.
export PULUMI_DEBUG_YAML_DISABLE_TYPE_CHECKING=true
status=0
pulumi stack init stress || exit
"#;

pub struct Project {
    pub folder: PathBuf,
    /// The secret settings, which the commands take from these environment variables.
    pub secrets: Vec<(String, String)>,
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A scenario's text as a word for the shell.
fn word(value: &Value) -> String {
    let parts: Vec<_> =
        plain(value).split("$${").map(|part| quoted(part).replace("${tmp}", r#"'"$work/tmp"'"#)).collect();
    parts.join("'${'")
}

/// Writes the project of one of `fuzz`'s scenarios, which has no secrets of the user's. `providers` is that part
/// with them, and `plugin` is the command that starts the provider.
pub fn write(
    document: &Value,
    providers: &Value,
    finding: &Finding,
    plugin: &[String],
    folder: &Path,
) -> anyhow::Result<Project> {
    let (package, keys) =
        document["providers"].as_object().and_then(|all| all.iter().next()).context("it has no provider")?;
    let executable = format!("bin/pulumi-resource-{}", keys["plugin"].as_str().unwrap_or(package));
    let launcher =
        format!("#!/bin/sh\nexec {} \"$@\"\n", Vec::from_iter(plugin.iter().map(|part| quoted(part))).join(" "));
    let (mut commands, mut secrets) = (PRELUDE.to_owned(), Vec::new());
    // A setting as a word for the shell, and whether it is secret.
    let mut setting = |section: &str, key: &str| {
        let (shown, real) = (&keys[section][key], &providers[package][section][key]);
        if shown == real && revealed(real) == *real {
            return (word(real), false);
        }
        let variable = format!("SECRET_{}", secrets.len() + 1);
        secrets.push((variable.clone(), plain(&revealed(real))));
        (format!("\"${{{variable}:?}}\""), true)
    };
    for name in keys["env"].as_object().into_iter().flat_map(Map::keys) {
        commands += &format!("export {}={}\n", quoted(name), setting("env", name).0);
    }
    if let Some(parameters) = keys["parameters"].as_array() {
        commands += "# Older YAML hosts report an error here, after they have written the package's declaration.\n";
        commands += &format!(
            "pulumi package add \"$work\"/{} -- {}\n",
            quoted(&executable),
            Vec::from_iter(parameters.iter().map(word)).join(" ")
        );
    }
    for key in keys["config"].as_object().into_iter().flat_map(Map::keys) {
        let ((value, is_secret), key) = (setting("config", key), quoted(&format!("{package}:{key}")));
        let flag = if is_secret { "--secret" } else { "--plaintext" };
        commands += &format!("pulumi config set {flag} -- {key} {value} || exit\n");
    }

    let mut variables = document["variables"].as_object().cloned().unwrap_or_default();
    let mut files = vec![("Pulumi.yaml".to_owned(), program(document, package, &variables, finding))];
    let mut is_applied = false;
    for (number, step) in (1..).zip(document["steps"].as_array().into_iter().flatten()) {
        let (name, settings) = step
            .as_object()
            .and_then(|step| step.iter().next())
            .map_or((plain(step), None), |(name, keys)| (name.clone(), keys["set"].as_object()));
        if let Some(settings) = settings {
            variables.extend(settings.clone());
            files.push((format!("step-{number}.yaml"), program(document, package, &variables, finding)));
            commands += &format!("cp step-{number}.yaml Pulumi.yaml\n");
            is_applied = false;
        }
        commands += match &*name {
            "preview" => "pulumi preview --diff || status=1\n",
            "up" if is_applied && finding.kind == Kind::PerpetualDiff => {
                "pulumi preview --diff --expect-no-changes || status=1\n"
            }
            "up" => "pulumi up --yes --skip-preview || status=1\npulumi stack export\n",
            "refresh" => "pulumi refresh --yes --skip-preview || status=1\n",
            _ => "pulumi destroy --yes --skip-preview || status=1\n",
        };
        is_applied = name == "up" || is_applied && name != "destroy";
    }
    files.extend([(executable, launcher), (COMMANDS.into(), commands + "exit $status\n")]);

    fs::create_dir_all(folder.join("bin"))?;
    for (name, text) in files {
        fs::write(folder.join(&name), &text)?;
        if text.starts_with("#!") {
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(Project { folder: folder.into(), secrets })
}

fn revealed(value: &Value) -> Value {
    match value {
        _ if value.get("fn::secret").is_some() => revealed(&value["fn::secret"]),
        Value::Array(items) => items.iter().map(revealed).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, revealed(field))).collect(),
        other => other.clone(),
    }
}

fn program(document: &Value, package: &str, variables: &Map<String, Value>, finding: &Finding) -> String {
    let mut resources = document["resources"].clone();
    for resource in resources.as_object_mut().into_iter().flat_map(Map::values_mut) {
        let list =
            resource["properties"].as_str().and_then(|text| variables.get(text.strip_prefix("${")?.split('[').next()?));
        let variable = list.and_then(|list| list.get(variables[STEP].as_u64()? as usize));
        resource["properties"] = in_pulumi_yaml(variable.unwrap_or(&resource["properties"]));
    }
    if resources.to_string().contains(UNKNOWN_SOURCE) {
        // An explicit provider takes no setting from the stack's configuration by itself.
        let keys = document["providers"][package]["config"].as_object().into_iter().flat_map(Map::keys);
        let settings: Map<_, _> = keys.map(|key| (key.clone(), format!("${{{package}:{key}}}").into())).collect();
        resources[UNKNOWN_SOURCE] = json!({"type": format!("pulumi:providers:{package}"), "properties": settings});
    }
    let mut program = json!({"name": "fault", "runtime": "yaml", "resources": resources});
    // A preview prints no resource's outputs, but it prints the stack's.
    let is_preview = |step: &Value| step == "preview" || step.get("preview").is_some();
    let has_preview = document["steps"].as_array().is_some_and(|steps| steps.iter().any(is_preview));
    if let Some(output) = leaked_output(finding, &resources).filter(|_| has_preview) {
        program["outputs"] = json!({"leaked": output});
    }
    yaml::to_string(&program)
}

/// A reference to the output of a Create or an Update that holds a secret in plain text.
fn leaked_output(finding: &Finding, resources: &Value) -> Option<String> {
    let method = Method::named(finding.method.as_deref()?);
    let is_leak = finding.kind == Kind::SecretLeak && matches!(method, Method::Create | Method::Update);
    let (name, key) = (urn::name_of(finding.urn.as_ref()?), finding.path.as_ref()?.split(['.', '[']).next()?);
    let is_plain_name = !key.is_empty() && key.chars().all(char::is_alphanumeric);
    // Shrinking has made the case the first one.
    let name = [name, "case-0"].into_iter().find(|name| resources.get(name).is_some())?;
    (is_leak && is_plain_name).then(|| format!("${{{name}.{key}}}"))
}

/// Without the two functions that Pulumi YAML lacks.
fn in_pulumi_yaml(value: &Value) -> Value {
    match value {
        _ if value.get("fn::unknown").is_some() => format!("${{{UNKNOWN_SOURCE}.id}}").into(),
        _ if value.get("fn::generate").is_some() => {
            let declaration = json!({"type": "any:index:Any", "properties": {"value": value}});
            let resource =
                evaluated("generated", declaration, Bindings { variables: Variables::new(), ..Bindings::default() });
            resource.and_then(|resource| resource.inputs.decode().ok()?.shift_remove("value")).unwrap_or_default()
        }
        Value::Array(items) => items.iter().map(in_pulumi_yaml).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, in_pulumi_yaml(field))).collect(),
        other => other.clone(),
    }
}
