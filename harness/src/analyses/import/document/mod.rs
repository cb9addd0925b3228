//! Writes the scenario. What differs between operations becomes a variable, which the steps set.

mod providers;
mod state;

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use model::{text::clipped, urn};
use scenario::Action;
use secrets::MASK;
use serde_json::{Map, Value, json};

use super::{
    Options,
    recording::{Identity, RecordedResource, Recording, identity},
    redact::Redactor,
    state_file::{STATE_FILE, StateFile},
    syntax::{FN_VARIABLE, Formatter, escaped},
    versions::Versions,
};

const KEY_CHARS: usize = 60;

pub struct Document {
    pub text: String,
    /// The contents of its state's file.
    pub state: Option<String>,
    pub resources: usize,
    /// Each resource's name in the scenario.
    pub names: HashMap<Identity, String>,
    pub steps: Vec<&'static str>,
    pub notes: Vec<String>,
}

struct Builder<'a> {
    versions: &'a Versions<'a>,
    redactor: &'a mut Redactor,
    options: Options,
    formatter: Formatter,
    /// Resources and variables share their names.
    taken: HashSet<String>,
    /// Those that never change.
    constants: Map<String, Value>,
    /// The value in each version.
    changing: IndexMap<String, Vec<Value>>,
    /// The resources that are written, and whether each is in every version.
    written: HashMap<&'a Identity, bool>,
    state: StateFile,
    notes: IndexSet<String>,
}

impl Document {
    pub fn new(recording: &Recording, versions: &Versions, redactor: &mut Redactor, options: Options) -> Self {
        let mut builder = Builder {
            versions,
            redactor,
            options,
            formatter: Formatter::default(),
            taken: ["index", "tmp", "dir", FN_VARIABLE].map(String::from).into(),
            constants: Map::new(),
            changing: IndexMap::new(),
            written: HashMap::new(),
            state: StateFile::default(),
            notes: IndexSet::new(),
        };
        let names = builder.name_resources();
        let tokens = versions.resources.iter().map(|identity| urn::type_of(identity));
        let packages: HashSet<_> =
            tokens.chain(recording.invokes.iter().map(|(token, _)| &**token)).map(urn::package_of).collect();
        let providers = recording.providers.iter().filter(|(package, _)| packages.contains(package.as_str()));
        let providers: Map<_, _> = providers
            .map(|(package, provider)| (package.clone(), builder.provider(package, provider, recording)))
            .collect();
        let mut resources = Map::new();
        for identity in &versions.resources {
            builder.add_to_state(identity, &names[*identity], recording);
            resources.extend(builder.resource(identity, &names[*identity]));
        }
        recording.invokes.iter().for_each(|(token, arguments)| builder.invoke(token, arguments));

        let (recorded, previews) = (builder.steps(false), builder.steps(true));
        let chosen = if options.apply { &recorded } else { &previews };
        let mut variables = std::mem::take(&mut builder.constants);
        variables.extend(builder.changing.iter().map(|(name, values)| (name.clone(), values[0].clone())));
        variables.extend(builder.formatter.uses_fn_variable.then(|| (FN_VARIABLE.into(), "fn".into())));
        let left_out = fault_left_out(recording, &names).filter(|_| !options.apply);
        let state = (!versions.state.is_empty()).then(|| std::mem::take(&mut builder.state).text());
        let notes = Vec::from_iter(left_out.into_iter().chain(builder.finish()));

        let mut text = header("a gRPC log", &notes);
        text.extend(state.as_ref().map(|_| format!("state: {STATE_FILE}\n")));
        for (key, section) in [("variables", variables), ("providers", providers), ("resources", resources)] {
            if !section.is_empty() {
                text += &format!("\n{}", yaml::to_string(&Value::from_iter([(key, section)])));
            }
        }
        let written = |steps: &[(&str, Value)]| {
            yaml::to_string(&json!({ "steps": Value::from_iter(steps.iter().map(|(_, step)| step.clone())) }))
        };
        text += &format!("\n{}", written(chosen));
        if *chosen != recorded {
            let warning = "The recorded steps. With real credentials they create and delete real things.";
            text += &format!("\n{}", commented(&format!("{warning}\n{}", written(&recorded))));
        }
        Self {
            text,
            state,
            resources: versions.resources.len(),
            names,
            steps: chosen.iter().map(|(name, _)| *name).collect(),
            notes,
        }
    }
}

/// Says so if the log's fault is in a call that no preview makes.
fn fault_left_out(recording: &Recording, names: &HashMap<Identity, String>) -> Option<String> {
    let (action, step) = &recording.steps[recording.faulty_step()?];
    let name = |resource: &Identity| names.get(resource).map_or(urn::type_of(resource), String::as_str).to_owned();
    let fault = match (action, step.unfinished.first()) {
        (Action::Preview, _) => return None,
        (Action::Up, Some((call, _))) if call.is_previewed => return None,
        (_, Some((call, true))) => format!("{} of {} failed", call.method, name(&call.resource)),
        (_, Some((call, false))) => format!("{} of {} never returned", call.method, name(&call.resource)),
        (_, None) => format!("the call after Check of {} may have hung", name(step.unsettled.as_ref()?)),
    };
    let advice = "The previews do not make that call; to reproduce it, import with --apply";
    Some(format!("in the log, {fault} during `{}`. {advice}", action.name()))
}

/// The start of a scenario that is made from `source`.
pub fn header(source: &str, notes: &[String]) -> String {
    let first = format!("Imported from {source}. Secrets are redacted; read it before you share it.");
    let comment = notes.iter().fold(first, |text, note| format!("{text}\nNote: {note}."));
    format!("{}version: 1\nname: imported\n", commented(&comment))
}

fn commented(text: &str) -> String {
    model::text::printable(text)
        .replace(['\u{2028}', '\u{2029}'], " ")
        .lines()
        .map(|line| format!("# {line}\n"))
        .collect()
}

impl<'a> Builder<'a> {
    /// A free name for a resource or variable, as near to `wish` as references allow.
    fn claim(&mut self, wish: &str) -> String {
        let base = clipped(wish, KEY_CHARS).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        numbered(if base.is_empty() { "unnamed" } else { &base }, |name| self.taken.insert(name.into()))
    }

    /// Components are left out, so two children of one type and name must now be told apart.
    fn name_resources(&mut self) -> HashMap<Identity, String> {
        let (mut names, mut used) = (HashMap::new(), HashSet::new());
        for identity in &self.versions.resources {
            let name = self.redactor.text(urn::name_of(identity));
            let name =
                numbered(&name, |name| !name.is_empty() && used.insert((urn::type_of(identity), name.to_owned())));
            let key = self.claim(&name);
            self.redactor.keys.insert((*identity).clone(), key);
            names.insert((*identity).clone(), name);
        }
        names
    }

    /// None for one that is only in the state.
    fn resource(&mut self, identity: &'a Identity, name: &str) -> Option<(String, Value)> {
        let key = self.redactor.keys[identity].clone();
        let history: Vec<Option<&RecordedResource>> =
            self.versions.all().map(|version| version.get(identity).copied()).collect();
        if history.iter().all(Option::is_none) && !self.versions.state.is_empty() {
            return None;
        }
        let is_constant = history.iter().all(Option::is_some);
        let mut keys = Map::from_iter([("type".into(), escaped(urn::type_of(identity)).into())]);
        if !is_constant {
            let counts = history.iter().map(|resource| u8::from(resource.is_some()).into()).collect();
            keys.insert("count".into(), self.variable(&format!("{key}_count"), counts));
            // Without `${index}` in its name, it would be numbered.
            keys.insert("name".into(), json!({ "fn::select": ["${index}", [escaped(name)]] }));
        } else if key != name {
            keys.insert("name".into(), escaped(name).into());
        }
        // While it is absent, it keeps the inputs that it had or will have.
        let mut nearest = history.iter().flatten().next().copied();
        let filled: Vec<_> = history
            .iter()
            .filter_map(|resource| {
                nearest = resource.or(nearest);
                nearest
            })
            .collect();
        if let Some(last) = filled.last() {
            let properties = self.properties(identity, &key, &filled);
            let options = self.resource_options(last, &properties);
            keys.extend([("properties".into(), properties), ("options".into(), options)]);
            keys.retain(|_, value| value.as_object().is_none_or(|fields| !fields.is_empty()));
        }
        if is_constant {
            self.formatter.resources.insert(key.clone(), format!("${{{key}}}"));
        }
        self.written.insert(identity, is_constant);
        Some((key, keys.into()))
    }

    fn properties(&mut self, identity: &Identity, key: &str, history: &[&RecordedResource]) -> Value {
        let (mut referring, mut literal) = (Vec::new(), Vec::new());
        for resource in history {
            let inputs = if urn::is_provider(identity) {
                self.settings(key, &resource.inputs)
            } else {
                self.redactor.bag(&resource.inputs)
            };
            self.formatter.outputs = resource.links.iter().flat_map(|(text, link)| self.links(text, link)).collect();
            for (refers, written) in [(true, &mut referring), (false, &mut literal)] {
                self.formatter.refers = refers;
                written.push(self.formatter.bag(&inputs));
            }
        }
        let first = &referring[0];
        if !referring.iter().all(|bag| bag.len() == first.len() && bag.keys().all(|name| first.contains_key(name))) {
            return self.variable(&format!("{key}_properties"), literal.into_iter().map(Value::from).collect());
        }
        let property = |(name, value): (&String, &Value)| {
            let values = || literal.iter().map(|bag| bag[name].clone()).collect();
            let is_steady = referring.iter().all(|bag| bag[name] == *value);
            (name.clone(), if is_steady { value.clone() } else { self.variable(&format!("{key}_{name}"), values()) })
        };
        first.iter().map(property).collect()
    }

    /// Each redacted form of an output, and how to refer to it.
    fn links(&mut self, text: &str, (source, path): &(Identity, Vec<String>)) -> Vec<(String, String)> {
        let is_safe = !self.options.anonymize || path.len() == 1 || path[0] == "metadata";
        let forms = self.redactor.forms(text);
        let path: Vec<_> = path.iter().map(|key| self.redactor.key(key, false)).collect();
        let key = self.redactor.keys.get(source).filter(|_| is_safe && self.written.get(source) == Some(&true));
        let reference = key.map(|key| format!("${{{key}.{}}}", path.join("."))).filter(|text| !text.contains(MASK));
        forms.into_iter().filter_map(|form| Some((form, reference.clone()?))).collect()
    }

    fn resource_options(&mut self, resource: &RecordedResource, properties: &Value) -> Value {
        let (registration, mut options) = (&resource.registration, Map::new());
        let text = |key: &str| registration[key].as_str().unwrap_or_default();
        for (option, target) in [("parent", text("parent")), ("provider", urn::of_reference(text("provider")))] {
            let target = identity(target);
            if let Some(is_constant) = self.written.get(&target) {
                let member = if *is_constant { "" } else { "[0]" };
                options.insert(option.into(), format!("${{{}{member}}}", self.redactor.keys[&target]).into());
            }
        }
        let referred = properties.to_string();
        let needed =
            resource.dependencies().filter(|one| self.written.contains_key(one)).map(|one| &self.redactor.keys[&one]);
        let needed = needed.filter(|key| !referred.contains(&format!("\"${{{key}."))).map(|key| format!("${{{key}}}"));
        options.insert("dependsOn".into(), needed.collect());
        if registration["deleteBeforeReplace"] == true || registration["deleteBeforeReplaceDefined"] == true {
            options.insert("deleteBeforeReplace".into(), (registration["deleteBeforeReplace"] == true).into());
        }
        let ignored = registration["ignoreChanges"].as_array().into_iter().flatten().filter_map(Value::as_str);
        options.insert("ignoreChanges".into(), ignored.map(|path| escaped(&self.redactor.path(path))).collect());
        let timeout = |key: &'static str| {
            let time = registration["customTimeouts"][key].as_str()?;
            scenario::parse_duration(time).is_ok().then_some((key, time))
        };
        options
            .insert("customTimeouts".into(), ["create", "update", "delete"].into_iter().filter_map(timeout).collect());
        options.insert("import".into(), escaped(&self.redactor.text(text("importId"))).into());
        options.retain(|_, value| ![json!([]), json!({}), json!("")].contains(value));
        options.into()
    }

    /// A preview does not call a function whose arguments it does not know, so each recorded call is complete.
    fn invoke(&mut self, token: &str, arguments: &Map<String, Value>) {
        self.formatter.refers = false;
        let arguments = self.formatter.bag(&self.redactor.bag(arguments));
        let name = self.claim(token.rsplit(':').next().unwrap_or(token));
        self.constants.insert(name, json!({ "fn::invoke": { "function": escaped(token), "arguments": arguments } }));
    }

    fn variable(&mut self, wish: &str, values: Vec<Value>) -> Value {
        let name = self.claim(wish);
        self.changing.insert(name.clone(), values);
        format!("${{{name}}}").into()
    }

    /// Each with its name. With `only_previews`, there is one for each distinct version.
    fn steps(&self, only_previews: bool) -> Vec<(&'static str, Value)> {
        let (mut steps, mut version) = (Vec::new(), 0usize);
        for (action, stack) in &self.versions.steps {
            let changed = self
                .changing
                .iter()
                .filter(|(_, values)| stack.is_some() && values[version] != values[version.saturating_sub(1)]);
            let set: Map<_, _> = changed.map(|(name, values)| (name.clone(), values[version].clone())).collect();
            version += usize::from(stack.is_some());
            let name = if only_previews { Action::Preview.name() } else { action.name() };
            if !set.is_empty() {
                steps.push((name, json!({ name: { "set": set } })));
            } else if !only_previews || steps.is_empty() {
                steps.push((name, name.into()));
            }
        }
        if steps.is_empty() { vec![(Action::Preview.name(), Action::Preview.name().into())] } else { steps }
    }

    fn finish(mut self) -> impl Iterator<Item = String> {
        if self.formatter.has_unknowns {
            self.notes.insert(
                "some inputs were only previewed, so they hold Pulumi's placeholder for an unknown value".into(),
            );
        }
        self.notes.into_iter().chain(self.redactor.notes())
    }
}

/// `base`, or else `base-2` and so on: the first that `accept` takes.
fn numbered(base: &str, mut accept: impl FnMut(&str) -> bool) -> String {
    let mut names = (1u64..).map(|number| if number == 1 { base.to_owned() } else { format!("{base}-{number}") });
    names.find(|name| accept(name)).unwrap_or_default()
}
