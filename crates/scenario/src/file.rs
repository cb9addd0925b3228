//! The keys of a scenario file. The doc comments are what an editor shows.

use std::time::Duration;

use indexmap::IndexMap;
use model::{Kind, Rule, spec::Runtime};
use pulumi_stress_proto::special;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use yaml::{Mistake, Node, Numbers};

use super::{
    budget::BudgetKeys,
    compile::Template,
    download_url::DownloadUrl,
    fault::FaultStep,
    load::LoadKeys,
    options::OptionKeys,
    reader::Reader,
    setting::{Bytes, Placed, Setting, Word, section},
};

section! {
    pub struct File {
        /// The version of this format: 1.
        version: u64,
        /// What results call this scenario. Default: the file's name.
        name: Node,
        /// What this scenario shows.
        description: Node,
        /// Values for `${name}`. `--set`, `matrix` and a step's `set` change them.
        variables: IndexMap<String, Node>,
        /// By package name. One that is not listed is found as Pulumi finds it, unless there is an entry `"*"`.
        providers: IndexMap<String, Provider>,
        /// Stack configuration, by `NAMESPACE:KEY` or, for the project's own, by bare key.
        config: IndexMap<String, Value>,
        /// The outputs of other stacks, by the name that a program's `StackReference` uses.
        stacks: IndexMap<String, IndexMap<String, Value>>,
        /// The resources to register, by name.
        resources: IndexMap<String, Resource>,
        /// A real Pulumi program, instead of or beside `resources`.
        program: Program,
        /// A `pulumi stack export` to start from. Without `resources` or a `program`, its own resources are registered.
        state: String,
        /// Default: preview, up, up, destroy. With `state`: preview.
        steps: Vec<StepEntry>,
        /// How many resource operations may be in flight at once.
        parallel: usize,
        /// One run for each combination of these variables' values. `exclude` and `include` list cells to drop and add.
        matrix: IndexMap<String, Node>,
        /// When a run counts as stuck, or a message as too large.
        limits: Limits,
        /// For `sweep`: the steepest growth of CPU time that is allowed, such as `linear`.
        scaling: Word<model::Growth>,
        /// What the run may cost.
        budget: BudgetKeys,
        /// Findings that must appear.
        expect: Vec<Expect>,
        /// Delays, fails or withholds the responses to some calls.
        answers: Vec<Answer>,
        /// Rules or kinds whose findings are only warnings, each with a reason.
        waive: Vec<Waive>,
        /// Warnings fail the run, unless they are waived.
        strict: bool,
        /// A provider may refuse any of `resources`: that is noted, and the step goes on without it.
        allow_refusals: bool,
    }

    pub struct Provider {
        /// The plugin's version. It is downloaded if it is neither on PATH nor in Pulumi's plugin folder.
        version: String,
        /// What the plugin is built for, such as `aarch64` or `linux-amd64`. A foreign one runs under qemu.
        target: model::Target,
        /// Where its releases are, as in Pulumi's `pluginDownloadURL`: one URL, or a list that is tried in order.
        download_url: Vec<DownloadUrl>,
        /// The SHA-256 that a downloaded archive must have.
        sha256: String,
        /// Starts the provider, in the scenario's folder.
        command: Command,
        /// One of the providers that come with pulumi-stress.
        builtin: Word<Builtin>,
        /// The port of a provider that is already running on this machine.
        attach: u16,
        /// The folder of a provider that is source code, with a `PulumiPlugin.yaml`.
        dir: String,
        /// For `dir`: installed into a cached environment. Left out, the folder's own is used.
        packages: Vec<String>,
        /// Configuration of the default provider.
        config: IndexMap<String, Value>,
        /// Environment variables.
        env: IndexMap<String, EnvValue>,
        /// Environment variables to pass on, with `*` as a wildcard.
        inherit_env: Vec<String>,
        /// Arguments that make this package out of a parameterized provider.
        parameters: Vec<String>,
        /// The parameterized provider that `parameters` go to, such as `terraform-provider`.
        plugin: String,
        /// In place of `parameters`: what the package's generated SDK sends, as in its `pulumi-plugin.json`.
        parameterization: Parameterization,
        /// For `builtin: echo`: the result of each function, by token.
        invokes: IndexMap<String, Value>,
        /// For `builtin: echo`: the outputs of each component, by type.
        components: IndexMap<String, Value>,
        /// For `builtin: echo`: the outputs of each resource, by type.
        outputs: IndexMap<String, Value>,
        /// For `builtin: echo`: a PULUMI_DEBUG_GRPC log whose responses it repeats.
        log: String,
        /// For `builtin: echo`: a schema file to make other outputs up from, or `installed` to ask the real provider.
        schema: String,
    }

    pub struct Resource {
        /// A type token, such as `kubernetes:core/v1:ConfigMap`.
        type_token as "type": String,
        /// Kubernetes objects, each of which becomes a resource.
        manifest: Manifest,
        /// Makes this many, named KEY-0, KEY-1 and so on. `${index}` is each one's number.
        count: usize,
        /// The resource's name, or the prefix of a manifest's. Default: its key.
        name: Template,
        /// The inputs.
        properties: Template,
        /// Pulumi's resource options.
        options: OptionKeys,
        /// Reads an existing resource, in place of creating one.
        get: Get,
    }

    pub struct Get {
        /// Its ID.
        id: Template,
        /// Properties that help the provider to find it.
        state: Template,
    }

    pub struct Manifest {
        /// A file, a folder or a glob, or a list of them.
        path: Vec<Placed<String>>,
        /// Where to download it: one URL, or a list that is tried in order.
        url: Vec<Placed<String>>,
        /// The SHA-256 of the file. A `url` needs it.
        sha256: String,
        /// Added to every object.
        annotations: IndexMap<String, String>,
    }

    pub struct Timeouts {
        /// For Create.
        create: Duration,
        /// For Update.
        update: Duration,
        /// For Delete.
        delete: Duration,
        /// For Read.
        read: Duration,
    }

    pub struct Program {
        /// Default: what the folder's `Pulumi.yaml` says.
        runtime: Word<Runtime>,
        /// The program's folder. Default: the scenario's.
        dir: String,
        /// The stack's name. Its `Pulumi.STACK.yaml` is read, and `config` overrides that.
        stack: String,
        /// Runs it under its language's own `pulumi-language-NAME`, as is done for Java and .NET.
        language_host: bool,
        /// The entry point, relative to `dir`.
        main: String,
        /// Installed into a cached environment. Left out, the folder's own is used.
        packages: Vec<String>,
        /// A version such as "3.9", or the path of an interpreter.
        python: String,
        /// The same for Node: a version such as "20.17", or a path.
        node_version as "node": String,
        /// Files to download, by the environment variable that tells the program where each is.
        downloads: IndexMap<String, Download>,
        /// Environment variables.
        env: IndexMap<String, EnvValue>,
        /// Environment variables to pass on, with `*` as a wildcard.
        inherit_env: Vec<String>,
    }

    pub struct Parameterization {
        /// The package's version.
        version: String,
        /// In base64.
        value: String,
    }

    pub struct Download {
        /// One URL, or a list that is tried in order.
        url: Vec<Placed<String>>,
        /// The SHA-256 of the file.
        sha256: String,
    }

    /// A step has exactly one of these keys.
    pub struct StepKeys {
        /// Shows what `up` would do.
        preview: StepOptions,
        /// Creates, updates, replaces and deletes resources.
        up: StepOptions,
        /// Reads every resource back.
        refresh: StepOptions,
        /// Deletes every resource.
        destroy: StepOptions,
        /// Sends calls at some concurrency or rate, and looks for what grows.
        load: LoadKeys,
        /// Lets the engine misbehave in the middle of a call.
        fault: FaultStep,
        /// An `up` whose `set` swaps a provider. No resource whose inputs are the same may change.
        upgrade: StepOptions,
        /// Takes `resources` through their whole life, and checks every rule.
        conform: ConformOptions,
    }

    pub struct StepOptions {
        /// New values of variables, for this step and those after it.
        set: IndexMap<String, Value>,
    }

    pub struct ConformOptions {
        /// New values of variables, for the update half-way through this step alone.
        update: IndexMap<String, Value>,
        /// Makes only the calls of a preview.
        preview_only: bool,
    }

    pub struct Waive {
        /// The rule's name.
        rule: Word<Rule>,
        /// A kind of finding, such as `orphan`.
        kind: Word<Kind>,
        /// Why it may be broken. Results show this.
        reason: String,
        /// Only for this URN or resource name, with `*` as a wildcard.
        urn: String,
        /// Only for this property, with `*` as a wildcard.
        path: String,
    }

    pub struct Limits {
        /// The whole run. Default: 5m, not counting the time under load.
        deadline: Duration,
        /// Until a provider's port, or a program's first call. Default: 30s. If given, it also bounds each call of a
        /// provider's start-up, such as GetSchema, which otherwise has 4m.
        start: Duration,
        /// How long a run may be idle without progress. Default: 60s.
        stall: Duration,
        /// How long a process may be busy without progress. Default: 10s, or `stall` if that is shorter.
        spin: Duration,
        /// How long a process may take to exit once its work is done. Default: 5s.
        exit: Duration,
        /// The largest message. Default: 400MiB, as in Pulumi.
        message_bytes: Bytes,
        /// The deepest property bag. Default: none.
        depth: u32,
        /// The most that a provider or program may hold, with its descendants. Default: together, 80% of what is free.
        memory: Bytes,
    }

    pub struct ExpectKeys {
        /// The kind of finding.
        kind: Word<Kind>,
        /// Text that its message, URN, path or site must contain: one, or a list.
        text: Vec<String>,
        /// Only in runs where each of these variables has this value, or one in this list.
        when: IndexMap<String, Value>,
    }

    pub struct Answer {
        /// Such as `Create` or `Invoke`. Default: every call about a resource or function.
        method: String,
        /// A URN, resource name or function token, with `*` as a wildcard.
        urn: String,
        /// Delays the response by this long.
        delay: Duration,
        /// Up to this much more delay, drawn from the seed.
        jitter: Duration,
        /// Fails the call with this message.
        fail: String,
        /// Never responds.
        withhold: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Builtin {
    Reference,
    Echo,
}

/// A step's name, or a map from its name to its options.
pub struct StepEntry(pub StepKeys);

impl Setting for StepEntry {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let (name, options) = match (node.text(), node.entries().filter(|entries| entries.len() == 1)) {
            (Some(name), _) => (name, None),
            (_, Some(entries)) => entries.keys().next().map(|name| (name.as_str(), node.get(name)))?,
            _ => {
                let mistake = Mistake::new(node.at, "a step is a name such as `up`, or a map with that one key");
                return reader
                    .fail(mistake.help("indent a step's options under its name, as in `- up: {set: {n: 2}}`"));
            }
        };
        let at = node.key_at(name);
        if !StepKeys::KEYS.contains(&name) {
            return reader.fail(Mistake::unknown(at, "step", name, StepKeys::KEYS.iter().copied()));
        }
        let options = options.cloned().unwrap_or_else(|| Node::map(at, []));
        StepKeys::from_node(&Node::map(at, [(name.to_owned(), options)]), reader).map(Self)
    }

    fn literal_schema() -> Value {
        json!({ "anyOf": [{ "enum": StepKeys::KEYS }, StepKeys::literal_schema()] })
    }
}

/// A kind of finding, or a map that says more.
pub struct Expect(pub ExpectKeys);

impl Setting for Expect {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let keys = if node.text().is_some() { &Node::map(node.at, [("kind".to_owned(), node.clone())]) } else { node };
        ExpectKeys::from_node(keys, reader).map(Self)
    }

    fn literal_schema() -> Value {
        json!({ "anyOf": [Word::<Kind>::literal_schema(), ExpectKeys::literal_schema()] })
    }
}

/// A list of words, or one line that is split as a shell would split it.
pub struct Command(pub Vec<String>);

impl Setting for Command {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let words = match node.text() {
            Some(line) => shlex::split(line).unwrap_or_default(),
            None => Vec::from_node(node, reader)?,
        };
        if words.first().is_none_or(String::is_empty) {
            return reader
                .fail(Mistake::new(node.at, "expected a program and its arguments, such as [node, provider.js]"));
        }
        Some(Self(words))
    }

    fn literal_schema() -> Value {
        Vec::<String>::literal_schema()
    }
}

/// Text that may be a secret.
pub struct EnvValue {
    pub text: String,
    pub is_secret: bool,
}

impl Setting for EnvValue {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let is_secret = special::is_secret(&node.to_value(Numbers::AsSpelt));
        let plain = if is_secret { node.get("value").unwrap_or(node) } else { node };
        let text = if plain.is_null() { String::new() } else { String::from_node(plain, reader)? };
        Some(Self { text, is_secret })
    }

    fn literal_schema() -> Value {
        String::literal_schema()
    }
}

/// The JSON Schema of a scenario file, for editors.
pub fn schema() -> Value {
    let mut file = File::literal_schema();
    schemars::json_schema!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "pulumi-stress scenario",
        "type": "object",
        "required": ["version"],
        "properties": file["properties"].take(),
        "patternProperties": file["patternProperties"].take(),
        "additionalProperties": false,
        "$defs": { "computed": {
            "description": "Left empty, interpolated, or the result of a function.",
            "anyOf": [
                { "type": "null" },
                { "type": "string", "pattern": "\\$\\{" },
                { "type": "object", "minProperties": 1, "maxProperties": 1, "propertyNames": { "pattern": "^fn::" } },
            ],
        } },
    })
    .to_value()
}
