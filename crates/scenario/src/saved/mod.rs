//! Reads the file of `state`: a `pulumi stack export`, a providertest `stack.json`, or a local backend's checkpoint.

mod values;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use model::{timeline::StandIns, urn};
use pulumi_stress_proto::{Bag, rpc::Parameterization};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use values::Decoder;

const MAX_FILE_BYTES: u64 = 2 << 30;
/// The versions of Pulumi's deployment format that we read. Pulumi 1.0 already wrote the first.
const VERSIONS: std::ops::RangeInclusive<u64> = 3..=4;

/// A stack as Pulumi saved it. Its bags are in wire form, with their secrets decrypted and marked.
#[derive(Debug, Default)]
pub struct SavedStack {
    /// Each comes after all that it needs.
    pub resources: Vec<SavedResource>,
    /// What Pulumi was doing when it was interrupted, such as `creating`, each with its URN.
    pub pending_operations: Vec<(String, String)>,
    pub stand_ins: Option<StandIns>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedResource {
    pub urn: Arc<str>,
    pub custom: bool,
    pub id: String,
    #[serde(skip)]
    pub inputs: Bag,
    #[serde(skip)]
    pub outputs: Bag,
    pub parent: Option<Arc<str>>,
    /// `URN::ID`.
    pub provider: Option<Arc<str>>,
    pub dependencies: Option<Vec<Arc<str>>>,
    pub property_dependencies: Option<BTreeMap<String, Option<Vec<Arc<str>>>>>,
    /// It has been replaced, and is yet to be deleted.
    pub delete: bool,
    /// It has been deleted, and its replacement is yet to be created.
    pub pending_replacement: bool,
    /// It is to be replaced.
    pub taint: bool,
    pub refresh_before_update: bool,
    pub external: bool,
    pub protect: bool,
    pub retain_on_delete: bool,
    pub deleted_with: Option<Arc<str>>,
    pub replace_with: Vec<String>,
    pub init_errors: Vec<String>,
    #[serde(rename = "importID")]
    pub import_id: Option<String>,
    pub additional_secret_outputs: Vec<String>,
    pub ignore_changes: Vec<String>,
    pub replace_on_changes: Vec<String>,
    /// In seconds, by operation.
    pub custom_timeouts: Option<BTreeMap<String, f64>>,
    /// Names, by such keys as `BeforeDelete`.
    pub resource_hooks: BTreeMap<String, Vec<String>>,
    pub view_of: Option<Arc<str>>,
    /// Empty, or its property `value` is the trigger.
    #[serde(skip)]
    pub replacement_trigger: Bag,
    extension_ref: String,
    /// The package that adds its type to its provider.
    #[serde(skip)]
    pub extension: Option<Parameterization>,
}

/// All the forms in one: each of them has some of these keys.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Layer<'a> {
    version: Option<u64>,
    #[serde(borrow, alias = "checkpoint", alias = "latest")]
    deployment: Option<Box<Layer<'a>>>,
    manifest: Option<&'a RawValue>,
    secrets_providers: Value,
    resources: Option<Vec<&'a RawValue>>,
    pending_operations: Option<Vec<PendingOperation>>,
    extensions: BTreeMap<String, Extension>,
}

#[derive(Deserialize)]
struct Extension {
    name: String,
    version: String,
    /// In base64.
    value: Option<String>,
}

#[derive(Deserialize)]
struct PendingOperation {
    r#type: String,
    resource: Named,
}

#[derive(Deserialize)]
struct Named {
    urn: String,
}

#[derive(Deserialize)]
struct Bags<'a> {
    #[serde(borrow)]
    inputs: Option<&'a RawValue>,
    outputs: Option<&'a RawValue>,
    #[serde(rename = "replacementTrigger")]
    trigger: Option<&'a RawValue>,
}

impl SavedStack {
    /// An error gives only the cause. It needs a large stack.
    pub fn read(path: &Path) -> Result<Arc<Self>, String> {
        type Version = (PathBuf, u64, SystemTime);
        // A scenario is bound several times for each run, and the file may be large.
        static LAST: Mutex<Option<(Version, Arc<SavedStack>)>> = Mutex::new(None);
        let version = path.metadata().and_then(|file| Ok((path.to_owned(), file.len(), file.modified()?)));
        let version = version.map_err(|error| error.to_string())?;
        let mut last = LAST.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, stack)) = last.as_ref().filter(|(known, _)| *known == version) {
            return Ok(stack.clone());
        }
        let stack = Arc::new(Self::parse(&yaml::read_text(path, MAX_FILE_BYTES)?)?);
        Ok(last.insert((version, stack)).1.clone())
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        const HINT: &str = "`pulumi stack export --file FILE` writes one";
        let mut layer: Layer = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("it is not a stack export ({error}); {HINT}"))?;
        if let Some(version) = layer.version.filter(|version| !VERSIONS.contains(version)) {
            let (first, last) = VERSIONS.into_inner();
            return Err(format!("its format has version {version}, and this release reads {first} to {last}"));
        }
        let is_wrapped = layer.deployment.is_some();
        while let Some(inner) = layer.deployment {
            layer = *inner;
        }
        if !is_wrapped && layer.manifest.is_none() {
            return Err(format!("it is not a stack export, since it has no `deployment`; {HINT}"));
        }
        let mut decoder = Decoder::new(&layer.secrets_providers);
        let mut resources = resources(&layer.resources.unwrap_or_default(), &mut decoder)?;
        for resource in resources.iter_mut().filter(|resource| !resource.extension_ref.is_empty()) {
            let extension = layer.extensions.get(&resource.extension_ref).and_then(Extension::decoded);
            let problem = || format!("the extension of {} is missing from `extensions`, or damaged", resource.urn);
            resource.extension = Some(extension.ok_or_else(problem)?);
        }
        let pending = layer.pending_operations.into_iter().flatten();
        let pending_operations = pending.map(|operation| (operation.r#type, operation.resource.urn)).collect();
        Ok(Self { resources, pending_operations, stand_ins: decoder.stand_ins() })
    }

    /// The names of the stack and of its project, unless it is empty.
    pub fn names(&self) -> Option<(&str, &str)> {
        urn::stack_and_project(&self.resources.first()?.urn)
    }

    /// The package of each provider, apart from Pulumi's own.
    pub fn packages(&self) -> impl Iterator<Item = &str> {
        let custom = self.resources.iter().filter(|resource| resource.custom);
        let providers = custom.map(|resource| resource.provider.as_deref().map_or(&*resource.urn, urn::of_reference));
        providers.map(|urn| urn::package_of(urn::type_of(urn))).filter(|package| *package != "pulumi")
    }
}

impl Extension {
    fn decoded(&self) -> Option<Parameterization> {
        let value = BASE64_STANDARD.decode(self.value.as_deref().unwrap_or_default()).ok()?.into();
        Some(Parameterization { name: self.name.clone(), version: self.version.clone(), value })
    }
}

impl SavedResource {
    /// A JSON array of resources whose secrets are in plain text. It needs a large stack.
    pub fn parse_list(json: &[u8]) -> Result<Vec<Self>, String> {
        let texts: Vec<&RawValue> = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let mut decoder = Decoder::new(&Value::Null);
        let resources = resources(&texts, &mut decoder)?;
        decoder.stand_ins().map_or(Ok(resources), |_| Err("a secret is encrypted".into()))
    }
}

fn resources(texts: &[&RawValue], decoder: &mut Decoder) -> Result<Vec<SavedResource>, String> {
    let read = texts.iter().enumerate().map(|(index, text)| {
        resource(text.get(), decoder).map_err(|problem| {
            let urn = serde_json::from_str(text.get()).map(|Named { urn }| format!(" ({urn})"));
            format!("resource {}{}: {problem}", index + 1, urn.unwrap_or_default())
        })
    });
    read.collect()
}

fn resource(text: &str, decoder: &mut Decoder) -> Result<SavedResource, String> {
    // A line and column within the resource would mislead.
    let cause = |error: serde_json::Error| error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
    let mut resource: SavedResource = serde_json::from_str(text).map_err(cause)?;
    if urn::stack_and_project(&resource.urn).is_none() {
        return Err("it needs a `urn` of the form urn:pulumi:STACK::PROJECT::TYPE::NAME".into());
    }
    for link in [&mut resource.parent, &mut resource.provider, &mut resource.deleted_with, &mut resource.view_of] {
        link.take_if(|text| text.is_empty());
    }
    let Bags { inputs, outputs, trigger } = serde_json::from_str(text).map_err(cause)?;
    for (name, text, bag) in [("inputs", inputs, &mut resource.inputs), ("outputs", outputs, &mut resource.outputs)] {
        if let Some(text) = text {
            *bag = decoder.bag(text.get()).map_err(|problem| format!("in its {name}, {problem}"))?;
        }
    }
    if let Some(trigger) = trigger {
        let bag = decoder.bag(&format!(r#"{{"value": {trigger}}}"#));
        resource.replacement_trigger = bag.map_err(|problem| format!("in its replacementTrigger, {problem}"))?;
    }
    Ok(resource)
}

#[cfg(test)]
mod tests {
    use pulumi_stress_proto::special::{SECRET, SIGNATURE, secret};
    use serde_json::json;

    use super::*;

    const URN: &str = "urn:pulumi:dev::my site::a:b:C::one";

    fn with_inputs(inputs: Value) -> Result<SavedStack, String> {
        let deployment =
            json!({"secrets_providers": {"type": "service"}, "resources": [{"urn": URN, "inputs": inputs}]});
        SavedStack::parse(&json!({"version": 3, "deployment": deployment}).to_string())
    }

    #[test]
    fn reads_an_export_a_checkpoint_and_a_bare_deployment() {
        let deployment = json!({
            "manifest": {},
            "resources": [{"urn": URN, "parent": "", "dependencies": null, "propertyDependencies": {"a": null}}],
            "pending_operations": [{"type": "creating", "resource": {"urn": "other"}}],
        });
        let export = json!({"version": 4, "features": ["views"], "deployment": deployment});
        let checkpoint = json!({"version": 3, "checkpoint": {"stack": "dev", "latest": deployment}});
        for form in [export, checkpoint, deployment] {
            let stack = SavedStack::parse(&form.to_string()).unwrap();
            assert_eq!((stack.names(), &stack.resources[0].parent), (Some(("dev", "my site")), &None));
            assert_eq!(stack.pending_operations, [("creating".into(), "other".into())]);
        }
        assert_eq!(SavedStack::parse(r#"{"version": 3, "deployment": {}}"#).unwrap().names(), None);
    }

    #[test]
    fn plain_secrets_are_marked_and_unreadable_ones_get_stand_ins() {
        let plain = |value: Value| json!({SIGNATURE: SECRET, "plaintext": value.to_string()});
        let sealed = |text| json!({SIGNATURE: SECRET, "ciphertext": text});
        let inputs = json!({"a": plain(json!({"b": plain(json!(1))})), "c": [sealed("x"), sealed("y"), sealed("x")]});
        let stack = with_inputs(inputs).unwrap();
        let read = stack.resources[0].inputs.decode().unwrap();
        assert_eq!(read["a"], secret(json!({"b": secret(json!(1))})));
        assert!(read["c"][0] == read["c"][2] && read["c"][0] != read["c"][1] && read["c"][1]["value"].is_string());
        assert_eq!(stack.stand_ins.unwrap().count, 2);
    }

    #[test]
    fn an_infinity_is_a_number_on_the_wire_and_survives_an_edit() {
        let infinity = pulumi_stress_proto::special::non_finite(f64::INFINITY);
        let stack = with_inputs(json!({"most": infinity})).unwrap();
        let inputs = &stack.resources[0].inputs;
        assert!(inputs.bytes().ends_with(&f64::INFINITY.to_le_bytes()));
        assert_eq!(&Bag::encode(&inputs.decode().unwrap()), inputs);
    }

    #[test]
    fn a_resource_gets_the_extension_that_it_names() {
        let export = |name| {
            let extensions = json!({"e": {"name": "crds", "version": "1.0.0", "value": "cA=="}});
            json!({"deployment": {"extensions": extensions, "resources": [{"urn": URN, "extensionRef": name}]}})
        };
        let extension = SavedStack::parse(&export("e").to_string()).unwrap().resources.remove(0).extension.unwrap();
        assert_eq!((&*extension.name, &*extension.value), ("crds", &b"p"[..]));
        assert!(SavedStack::parse(&export("other").to_string()).unwrap_err().contains("missing from `extensions`"));
    }

    #[test]
    fn an_error_names_the_place_and_the_cause() {
        let error = |text: &str| SavedStack::parse(text).unwrap_err();
        assert!(error("{\"version\": 3,\n \"deployment\": {").contains("line 2"));
        assert!(error(r#"{"version": 9, "deployment": {}}"#).contains("version 9"));
        assert!(error(r#"{"method": "/pulumirpc.ResourceProvider/Check"}"#).contains("no `deployment`"));
        assert!(error(r#"{"deployment": {"resources": [{"urn": "one"}]}}"#).starts_with("resource 1 (one): it needs"));
        assert!(with_inputs(json!({"a": {SIGNATURE: SECRET}})).unwrap_err().contains("in its inputs, a secret has"));
        let deep = format!(
            r#"{{"deployment": {{"resources": [{{"urn": "{URN}", "inputs": {{"a": {}{}}}}}]}}}}"#,
            "[".repeat(99_999),
            "]".repeat(99_999)
        );
        assert!(error(&deep).contains("deeper than"));
    }
}
