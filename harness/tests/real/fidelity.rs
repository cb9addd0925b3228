//! The same program goes through the real CLI and through our engine, and each resource must get the same calls.
//!
//! What may differ is in [`normalize`], and docs/engine.md gives the reasons.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
};

use regex_lite::Regex;
use serde_json::{Value, json};

use crate::{
    cli::Project,
    support::{BINARY, repository},
    tools,
};

/// Each step is an operation with a value for `${n}`.
struct Case<'a> {
    package: &'a str,
    config: Value,
    resources: &'a str,
    steps: &'a [(&'a str, u32)],
    /// The last step fails, and our engine's clean-up stands for a `destroy`.
    fails: bool,
    /// Patterns of what the provider makes up anew each time.
    random: &'a [&'a str],
}

/// By URN or token, in order: the method, the request and the error's code.
type Calls = BTreeMap<String, Vec<(String, Value, Value)>>;

impl Case<'_> {
    fn through_pulumi(&self, kubeconfig: Option<&Path>) -> Calls {
        let project = Project::new();
        let setting = |(key, value): (&String, &Value)| (format!("{}:{key}", self.package), json!({ "value": value }));
        let config = Value::from_iter(self.config.as_object().unwrap().iter().map(setting));
        let clean_up = self.fails.then_some(("destroy", 0));
        for (index, (step, n)) in self.steps.iter().copied().chain(clean_up).enumerate() {
            project.program(&format!("config: {config}\nvariables: {{n: '{n}'}}\nresources:{}", self.resources));
            let mut command = project.command(&tools::find("pulumi"));
            command.args([step, "--parallel=8"]).args(["--yes", "--skip-preview"].iter().filter(|_| step != "preview"));
            Self::finish(&project, command, kubeconfig, self.fails && index + 1 == self.steps.len());
        }
        self.calls(&project)
    }

    fn through_ours(&self, kubeconfig: Option<&Path>) -> Calls {
        let project = Project::new();
        let steps =
            Value::from_iter(self.steps.iter().map(|(step, n)| json!({ *step: {"set": {"n": n.to_string()}} })));
        let providers = json!({ self.package: {"config": self.config, "inherit_env": ["KUBECONFIG"]} });
        let head = format!("version: 1\nname: shop\nvariables: {{n: '0'}}\nproviders: {providers}\nsteps: {steps}");
        project.0.write("scenario.yaml", format!("{head}\nresources:{}", self.resources));
        let mut command = project.command(Path::new(BINARY));
        command.args(["run", "scenario.yaml", "--out", "out"]);
        Self::finish(&project, command, kubeconfig, self.fails);
        self.calls(&project)
    }

    fn finish(project: &Project, mut command: Command, kubeconfig: Option<&Path>, fails: bool) {
        command.env("PULUMI_DEBUG_GRPC", project.0.path("grpc.log")).envs(kubeconfig.map(|path| ("KUBECONFIG", path)));
        let ran = project.0.finish(command.output().unwrap());
        assert_eq!(ran.code != Some(0), fails, "{command:?}\n{}\n{}", ran.stdout, ran.stderr);
    }

    fn calls(&self, project: &Project) -> Calls {
        let mut log = fs::read_to_string(project.0.path("grpc.log")).unwrap();
        for pattern in self.random {
            log = Regex::new(pattern).unwrap().replace_all(&log, "${1}random").into_owned();
        }
        let mut calls = Calls::new();
        for mut entry in log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let Some(method) = entry["method"].as_str().unwrap().strip_prefix("/pulumirpc.ResourceProvider/") else {
                continue;
            };
            let (method, mut request) = (method.to_owned(), entry["request"].take());
            let subject =
                ["urn", "tok", "name"].iter().find_map(|key| request[key].as_str()).unwrap_or(&method).to_owned();
            if entry["progress"] == "response_completed" && method != "GetSchema" {
                normalize(&method, &mut request);
                let code = entry["errors"][0].as_str().and_then(|error| error.split(' ').nth(4));
                // Pulumi does not wait for Configure, so it has no fixed place among the other calls.
                let subject = if method == "Configure" { format!("Configure of {subject}") } else { subject };
                calls.entry(subject).or_default().push((method, request, code.into()));
            }
        }
        calls
    }

    /// `methods` must all occur, so that agreement is not that of two silences.
    #[track_caller]
    fn agrees(&self, kubeconfig: Option<&Path>, methods: &[&str]) {
        let (real, ours) = (self.through_pulumi(kubeconfig), self.through_ours(kubeconfig));
        let mut differences = Vec::new();
        for subject in real.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
            let [real, ours] = [&real, &ours].map(|calls| calls.get(subject).cloned().unwrap_or_default());
            let [real_methods, our_methods] = [&real, &ours]
                .map(|calls| Vec::from_iter(calls.iter().map(|(method, _, code)| format!("{method} {code}"))));
            if real_methods != our_methods {
                differences.push(format!("{subject}\n  Pulumi: {real_methods:?}\n  ours:   {our_methods:?}"));
                continue;
            }
            for (index, ((method, real, _), (_, ours, _))) in real.iter().zip(&ours).enumerate() {
                let fields: BTreeSet<_> =
                    [real, ours].iter().flat_map(|request| request.as_object().unwrap().keys()).collect();
                for field in fields.into_iter().filter(|field| real.get(field) != ours.get(field)) {
                    differences.push(format!(
                        "{subject}, call {index}, {method}.{field}\n  Pulumi: {}\n  ours:   {}",
                        real[field], ours[field]
                    ));
                }
            }
        }
        assert!(differences.is_empty(), "\n{}", differences.join("\n"));
        for method in methods {
            assert!(real.values().flatten().any(|call| call.0 == *method), "there was no {method}");
        }
    }
}

/// Leaves only whether an address, a token or a seed was there, and drops what we knowingly do not send.
fn normalize(method: &str, request: &mut Value) {
    let fields = request.as_object_mut().unwrap();
    let varying = [
        "engineAddress",
        "loaderTarget",
        "monitorEndpoint",
        "rootDirectory",
        "programDirectory",
        "randomSeed",
        "resourceStatusAddress",
        "resourceStatusToken",
    ];
    for (key, value) in fields.iter_mut() {
        let is_providers_id = method == "Configure" && key == "id" && !pulumi_stress_proto::special::is_unknown(value);
        if varying.contains(&key.as_str()) || is_providers_id {
            *value = "present".into();
        }
    }
    fields.retain(|key, _| !["mapperTarget", "resolverTarget", "stackTraceHandle"].contains(&key.as_str()));
}

fn reference<'a>(config: Value, resources: &'a str, steps: &'a [(&'a str, u32)]) -> Case<'a> {
    Case { package: "reference", config, resources, steps, fails: false, random: &[] }
}

const LIFE: [(&str, u32); 7] =
    [("preview", 1), ("up", 1), ("up", 1), ("preview", 2), ("up", 2), ("refresh", 2), ("destroy", 2)];
const LIFE_METHODS: [&str; 7] = ["DiffConfig", "Check", "Diff", "Create", "Update", "Read", "Delete"];

#[test]
fn updates_both_replaces_secrets_and_unknowns_agree() {
    let resources = "
  same: {type: 'reference:index:Thing', properties: {name: same, value: {a: [1, true, text]}}}
  updated:
    type: reference:index:Thing
    properties: {name: updated, value: 'v${n}', tags: {ignored: 'v${n}'}, password: {'fn::secret': 'hunter-${n}'}}
    options: {ignoreChanges: [tags.ignored], customTimeouts: {create: 5m, update: 90s, delete: 1h}}
  replaced: {type: 'reference:index:Thing', properties: {name: replaced, key: 'k${n}'}}
  follower: {type: 'reference:index:Thing', properties: {name: follower, value: {of: '${replaced.uid}', secret: '${updated.password}'}}}
  deletedFirst: {type: 'reference:index:Thing', properties: {name: first, key: 'k${n}', deleteBeforeReplace: true}}
  condemned: {type: 'reference:index:Thing', properties: {name: condemned, key: '${deletedFirst.uid}'}}
  spared: {type: 'reference:index:Thing', properties: {name: spared, value: '${deletedFirst.uid}'}}
  byOption: {type: 'reference:index:Thing', properties: {name: option, key: 'k${n}'}, options: {deleteBeforeReplace: true}}
  child: {type: 'reference:index:Thing', properties: {name: child}, options: {parent: '${same}'}}
";
    reference(json!({"region": "north"}), resources, &LIFE).agrees(None, &LIFE_METHODS);
}

#[test]
fn an_explicit_provider_and_its_replacement_agree() {
    let resources = "
  moved: {type: 'pulumi:providers:reference', properties: {region: 'r${n}'}}
  rekeyed: {type: 'pulumi:providers:reference', properties: {token: {'fn::secret': 'token-${n}'}}}
  a: {type: 'reference:index:Thing', properties: {name: a}, options: {provider: '${moved}'}}
  b: {type: 'reference:index:Thing', properties: {name: b, value: 'v${n}'}, options: {provider: '${rekeyed}'}}
";
    reference(json!({}), resources, &LIFE).agrees(None, &LIFE_METHODS);
}

#[test]
fn the_options_of_pulumi_yaml_agree() {
    let resources = "
  kept: {type: 'reference:index:Thing', properties: {name: kept}, options: {retainOnDelete: true, additionalSecretOutputs: [uid]}}
  heir: {type: 'reference:index:Thing', properties: {name: heir, value: '${kept.uid}'}, options: {parent: '${kept}'}}
  watched: {type: 'reference:index:Thing', properties: {name: watched, value: 'v${n}'}, options: {replaceOnChanges: [value], deleteBeforeReplace: true}}
  part: {type: 'reference:index:Thing', properties: {name: part}, options: {deletedWith: '${watched}', hideDiffs: [value]}}
";
    reference(json!({}), resources, &LIFE).agrees(None, &["Check", "Diff", "Create", "Read", "Delete"]);
}

#[test]
fn construct_and_import_agree() {
    let resources = "
  source: {type: 'reference:index:Thing', properties: {name: source}}
  group: {type: 'reference:index:Group', properties: {size: 2, value: {of: '${source.uid}', n: '${n}'}}}
  adopted: {type: 'reference:index:Thing', properties: {name: old, value: 'v${n}'}, options: {import: thing-old}}
";
    let config = json!({"existing": json!({"thing-old": {"name": "old", "value": "v1"}}).to_string()});
    // The children's names come from the random seed, and their IDs from their names.
    let random = &["(group-\\d-)[0-9a-f]{8}", "(thing-)[0-9a-f]{12}", "(\"uid\":\")[0-9a-f]{16}"];
    Case { random, ..reference(config, resources, &LIFE) }.agrees(None, &["Construct", "Read", "Update"]);
}

#[test]
fn a_partial_failure_agrees() {
    let resources = "\n  half: {type: 'reference:index:Thing', properties: {name: half, value: 'v${n}'}}";
    for (method, steps) in [("Create", &[("up", 1)][..]), ("Update", &[("up", 1), ("up", 2)])] {
        let config = json!({"faults": json!([{"fault": "partial-failure", "method": method}]).to_string()});
        Case { fails: true, ..reference(config, resources, steps) }.agrees(None, &[method, "Delete"]);
    }
}

/// A local API server, for as long as this lives.
struct Cluster(tempfile::TempDir);

impl Cluster {
    fn script(&self, verb: &str) -> std::process::Output {
        Command::new(repository().join("tools/cluster.sh"))
            .arg(verb)
            .arg(self.0.path())
            .env("PATH", tools::path())
            .output()
            .unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.script("stop");
    }
}

#[test]
fn the_kubernetes_provider_on_a_real_api_server_agrees() {
    tools::find("pulumi-resource-kubernetes");
    let cluster = Cluster(tempfile::tempdir().unwrap());
    let started = cluster.script("start");
    assert!(started.status.success(), "{}", String::from_utf8_lossy(&started.stderr));
    let kubeconfig = String::from_utf8(started.stdout).unwrap();

    let resources = "
  settings:
    type: kubernetes:core/v1:ConfigMap
    properties:
      metadata: {name: settings, annotations: {pulumi.com/deletionPropagationPolicy: background}}
      data: {revision: 'r${n}'}
  login:
    type: kubernetes:core/v1:Secret
    properties:
      metadata: {name: login, annotations: {pulumi.com/deletionPropagationPolicy: background}}
      stringData: {password: {'fn::secret': hunter-two}}
  group:
    type: kubernetes:yaml/v2:ConfigGroup
    properties:
      objs:
        - apiVersion: v1
          kind: ServiceAccount
          metadata: {name: robot, labels: {n: 'n${n}'}, annotations: {pulumi.com/deletionPropagationPolicy: background, pulumi.com/skipAwait: 'true'}}
";
    let random = &["(\"(?:uid|resourceVersion|creationTimestamp|time)\":\")[^\"]*", "(pulumi-kubernetes-)[0-9a-f]{8}"];
    let config = json!({"context": "pulumi-stress"});
    let case = Case { package: "kubernetes", config, resources, steps: &LIFE, fails: false, random };
    case.agrees(Some(Path::new(kubeconfig.trim())), &[&LIFE_METHODS[..], &["Construct"]].concat());
}
