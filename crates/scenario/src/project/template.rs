//! A Pulumi YAML program. It is respelt as a scenario's `variables` and `resources`, each part keeping its place in
//! the file, and then read like them.

use std::{path::PathBuf, sync::Arc};

use indexmap::IndexMap;
use pulumi_stress_proto::special;
use secrets::find::FUNCTION;
use serde_json::{Map, Value, json};
use yaml::{Data, Entry, Node, Numbers, Scalar, Span};

use super::{Document, Problem, Project, config, referred};
use crate::{
    Bindings, Declaration, Scenario, Variables, declare,
    function::Function,
    manifest::Manifests,
    options::{InvokeOptionKeys, OptionKeys},
    reader::Reader,
    stack,
    template::{self, Piece},
};

const STACK_REFERENCE: &str = "pulumi:pulumi:StackReference";
const RESOURCE_KEYS: [&str; 6] = ["type", "name", "properties", "options", "get", "defaultProvider"];
const INVOKE_KEYS: [&str; 4] = ["function", "arguments", "options", "return"];

type Entries = IndexMap<String, Entry>;

pub struct Program {
    pub declarations: Vec<Declaration>,
    pub resources: usize,
    /// By token, the paths of the outputs that it refers to.
    pub referred: Value,
}

/// Reads the program, or the file that it is `compiled` into. `config` is the stack's, to which the project's own values are added.
pub fn read(
    project: &Project,
    compiled: Option<PathBuf>,
    stack: &str,
    config: &mut Map<String, Value>,
    manifests: &mut Manifests,
    outer: &mut Reader,
) -> Result<Program, Problem> {
    let (main, dir) = (compiled.unwrap_or_else(|| project.main()), project.program_dir());
    let candidates = [main, dir.join("Main.json"), dir.join("Main.yaml"), dir.join("Pulumi.yaml")];
    let separate = candidates.iter().find(|path| path.is_file()).map(|path| Document::read(path)).transpose()?;
    let Document { source, root } = separate.as_ref().unwrap_or(&project.file);
    let root = spelt(root, &["config", "configuration", "variables", "resources", "outputs"]);

    let mut values = Map::from_iter(project_values(project));
    values.extend(std::mem::take(config).into_iter().map(|(key, value)| (project.qualified(&key), value)));
    *config = values;
    let mut bound: Variables = config.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
    let own = format!("{}:", project.name().unwrap_or_default());
    bound.extend(config.iter().filter_map(|(key, value)| Some((key.strip_prefix(&own)?.to_owned(), value.clone()))));

    let mut respelling = Respelling::new(&root);
    let mut variables = Entries::new();
    for (key, entry) in ["configuration", "config"].iter().filter_map(|key| root.get(key)?.entries()).flatten() {
        let declaration = spelt(&entry.value, &["type", "name", "default", "value", "secret"]);
        let stored = declaration.get("name").and_then(Node::text).unwrap_or(key);
        let is_secret = declaration.get("secret").and_then(Node::text) == Some("true");
        let plain = declaration.entries().is_none().then_some(&declaration);
        match (
            config.get(&project.qualified(stored)),
            declaration.get("default").or(declaration.get("value")).or(plain),
        ) {
            (Some(value), default) => {
                let value = typed(value, &declaration, default);
                bound.insert(key.clone(), if is_secret { special::secret(value) } else { value });
            }
            (None, Some(default)) => {
                let value = respelling.value(default);
                let value = if is_secret { Node::map(value.at, [(FUNCTION.into(), value)]) } else { value };
                variables.insert(key.clone(), Entry { key_at: entry.key_at, value });
            }
            (None, None) => {
                outer.mistakes.add(source, config::missing(stored, entry.key_at));
                bound.insert(key.clone(), special::unknown());
            }
        }
    }
    let root = respelling.program(&root, variables);
    // The program's own names come before configuration that it has not declared.
    bound.retain(|name, _| {
        ["variables", "resources"].iter().all(|key| root.get(key).and_then(|all| all.get(name)).is_none())
    });
    let about = json!({
        "cwd": dir.to_string_lossy(),
        "organization": model::urn::ORGANIZATION,
        "project": project.name(),
        "rootDirectory": project.dir.to_string_lossy(),
        "stack": stack,
    });
    bound.insert("pulumi".into(), about);

    let scenario = Scenario { source: source.clone(), root, dir, is_pulumi_yaml: true, ..outer.scenario.clone() };
    let bindings = Bindings { variables: bound, ..outer.bindings.clone() };
    let reader = &mut Reader::new(&scenario, &bindings, outer.mistakes);
    let (resources, outputs) = (reader.field(&scenario.root, "resources"), reader.field(&scenario.root, "outputs"));
    stack::check_variables(reader);
    let (declarations, resources) = declare::declare(resources.unwrap_or_default(), outputs, manifests, reader);
    Ok(Program { declarations, resources, referred: referred::outputs(&scenario.root) })
}

/// The values that `Pulumi.yaml` gives to the configuration of providers, such as `aws:region`.
fn project_values(project: &Project) -> impl Iterator<Item = (String, Value)> {
    let entries = project.file.root.get("config").and_then(Node::entries).into_iter().flatten();
    entries.filter(|(key, _)| key.contains(':')).filter_map(|(key, Entry { value, .. })| {
        let value = if value.entries().is_some() { value.get("value").or(value.get("default"))? } else { value };
        Some((project.qualified(key), value.to_value(Numbers::AsSpelt)))
    })
}

/// A stack holds text, and the declaration or its default says what that text stands for.
fn typed(value: &Value, declaration: &Node, default: Option<&Node>) -> Value {
    let is_text = match (declaration.get("type").and_then(Node::text), default) {
        (Some(declared), _) => declared.eq_ignore_ascii_case("string"),
        (None, default) => default.is_none_or(|default| matches!(default.data, Data::Scalar(_, Scalar::Text))),
    };
    let plain = special::revealed(value);
    let parsed = match plain.as_str() {
        Some(text) if !is_text => serde_json::from_str(text).ok(),
        None if is_text && (plain.is_number() || plain.is_boolean()) => Some(plain.to_string().into()),
        _ => None,
    };
    parsed.map_or(value.clone(), |parsed| if special::is_secret(value) { special::secret(parsed) } else { parsed })
}

/// Pulumi YAML's own keys may be in any case.
fn spelt(node: &Node, keys: &[&str]) -> Node {
    let Some(entries) = node.entries() else { return node.clone() };
    let proper =
        |key: &str| keys.iter().copied().find(|known| known.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned();
    map(node.at, entries.iter().map(|(key, entry)| (proper(key), entry.clone())).collect())
}

fn map(at: Span, entries: Entries) -> Node {
    Node { at, data: Data::Map(Arc::new(entries)) }
}

fn text(at: Span, text: &str) -> Node {
    Node { at, data: Data::Scalar(text.into(), Scalar::Text) }
}

/// The map `node`, with `key` set or taken out.
fn with(node: &Node, key: &str, value: Option<Node>) -> Node {
    let mut entries = node.entries().cloned().unwrap_or_default();
    match value {
        Some(value) => entries.insert(key.into(), Entry { key_at: node.key_at(key), value }),
        None => entries.shift_remove(key),
    };
    map(node.at, entries)
}

struct Respelling {
    /// The resources with `defaultProvider`, by their package.
    defaults: IndexMap<String, String>,
    /// The resources that `fn::stackReference` stands for.
    stacks: Entries,
}

impl Respelling {
    fn new(root: &Node) -> Self {
        let default = |(key, entry): (&String, &Entry)| {
            let resource = spelt(&entry.value, &RESOURCE_KEYS);
            let package = resource.get("type")?.text()?.strip_prefix(model::urn::PROVIDER_PREFIX)?;
            (resource.get("defaultProvider")?.text()? == "true").then(|| (package.to_owned(), key.clone()))
        };
        let resources = root.get("resources").and_then(Node::entries).into_iter().flatten();
        Self { defaults: resources.filter_map(default).collect(), stacks: Entries::new() }
    }

    fn program(&mut self, root: &Node, mut variables: Entries) -> Node {
        let mut section = |key: &str, respell: fn(&mut Self, &Node) -> Node| -> Entries {
            let entries = root.get(key).and_then(Node::entries).into_iter().flatten();
            entries.map(|(key, entry)| (key.clone(), Entry { value: respell(self, &entry.value), ..*entry })).collect()
        };
        variables.extend(section("variables", Self::value));
        let (mut resources, outputs) = (section("resources", Self::resource), section("outputs", Self::value));
        resources.append(&mut self.stacks);
        let sections = [("variables", variables), ("resources", resources), ("outputs", outputs)];
        Node::map(root.at, sections.map(|(key, entries)| (key.to_owned(), map(root.value_at(key), entries))))
    }

    fn resource(&mut self, node: &Node) -> Node {
        if node.entries().is_none() {
            return node.clone();
        }
        let mut resource = with(&self.value(&spelt(node, &RESOURCE_KEYS)), "defaultProvider", None);
        let token = resource.get("type").and_then(Node::text).unwrap_or_default().to_owned();
        let options = resource.get("options").map(|options| spelt(options, OptionKeys::KEYS));
        resource = with(&resource, "options", self.with_default_provider(options, &token, node.at));
        if token == STACK_REFERENCE {
            // It is read, not created, and is named for its stack unless it says otherwise.
            let name =
                resource.get("properties").and_then(|properties| properties.get("name")).or(resource.get("name"));
            if let Some(name) = name.cloned() {
                let get = [("id".into(), name.clone()), ("state".into(), Node::map(name.at, [("name".into(), name)]))];
                return with(&with(&resource, "properties", None), "get", Some(Node::map(node.at, get)));
            }
        }
        with(&resource, "get", resource.get("get").map(|get| spelt(get, &["id", "state"])))
    }

    fn with_default_provider(&self, options: Option<Node>, token: &str, at: Span) -> Option<Node> {
        let has_own = options.as_ref().is_some_and(|options| options.get("provider").is_some());
        match self.defaults.get(model::urn::package_of(token)).filter(|_| !has_own && !token.starts_with("pulumi:")) {
            Some(name) => {
                Some(with(&options.unwrap_or(Node::map(at, [])), "provider", Some(text(at, &format!("${{{name}}}")))))
            }
            None => options,
        }
    }

    fn value(&mut self, node: &Node) -> Node {
        let data = match &node.data {
            // A scenario would keep `1.10` as text, for it may be a version.
            Data::Scalar(_, kind @ Scalar::Number(number)) => Data::Scalar(number.to_string().into(), kind.clone()),
            Data::Scalar(..) => node.data.clone(),
            Data::List(items) => Data::List(items.iter().map(|item| self.value(item)).collect()),
            Data::Map(entries) => {
                let entries: Entries = entries
                    .iter()
                    .map(|(key, entry)| (key.clone(), Entry { value: self.value(&entry.value), ..*entry }))
                    .collect();
                let call =
                    entries.first().filter(|_| entries.len() == 1).and_then(|(key, entry)| self.call(key, entry));
                return call.unwrap_or_else(|| map(node.at, entries));
            }
        };
        Node { at: node.at, data }
    }

    fn call(&mut self, key: &str, Entry { key_at: at, value }: &Entry) -> Option<Node> {
        let name = key.get(..4).filter(|start| start.eq_ignore_ascii_case("fn::")).map(|_| &key[4..])?;
        let (name, argument) = match &*name.to_lowercase() {
            "invoke" => ("fn::invoke", self.invoke(&spelt(value, &INVOKE_KEYS))),
            "stackreference" => return self.stack_reference(value),
            _ if name.contains(':') => {
                let long = Node::map(*at, [("function".into(), text(*at, name)), ("arguments".into(), value.clone())]);
                ("fn::invoke", self.invoke(&long))
            }
            _ => (Function::NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(key))?, value.clone()),
        };
        Some(Node::map(*at, [(name.to_owned(), argument)]))
    }

    fn invoke(&self, call: &Node) -> Node {
        if call.entries().is_none() {
            return call.clone();
        }
        let token = call.get("function").and_then(Node::text).unwrap_or_default();
        let options = call.get("options").map(|options| spelt(options, InvokeOptionKeys::KEYS));
        with(call, "options", self.with_default_provider(options, token, call.at))
    }

    /// `[STACK, OUTPUT]`, both plain text.
    fn stack_reference(&mut self, argument: &Node) -> Option<Node> {
        let [stack, output] = argument.items()? else { return None };
        let is_plain = |pieces: Vec<Piece>| pieces.iter().all(|piece| matches!(piece, Piece::Text(_)));
        let output = output.text().filter(|text| template::parse(text).is_ok_and(is_plain))?;
        let key = format!("stack:{}", stack.text()?.replace(|c: char| !c.is_alphanumeric() && c != '/', "-"));
        let resource =
            Node::map(stack.at, [("type".into(), text(stack.at, STACK_REFERENCE)), ("name".into(), stack.clone())]);
        let value = self.resource(&resource);
        self.stacks.insert(key.clone(), Entry { key_at: stack.at, value });
        Some(text(argument.at, &format!("${{{key}.outputs[{}]}}", Value::from(output))))
    }
}
