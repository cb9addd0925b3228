//! `inspect` on the real Pulumi CLI, with real providers.

use std::{
    fs,
    os::unix::{fs::lchown, process::CommandExt},
    path::Path,
    process::Command,
};

use serde_json::{Value, json};

use crate::{
    cli::Project,
    support::{BINARY, assert_has, beside::Beside, repository},
    tools,
};

const UP: &str = "pulumi up --yes --skip-preview";
/// No account has it. Tests that run as root use it, to show what needs no privilege.
const UNPRIVILEGED: u32 = 61_842;

/// An API server without controllers, on loopback.
struct Cluster(tempfile::TempDir);

impl Cluster {
    fn start() -> Self {
        let cluster = Self(tempfile::tempdir().unwrap());
        assert!(cluster.script("start").output().unwrap().status.success());
        cluster
    }

    fn script(&self, verb: &str) -> Command {
        let mut script = Command::new(repository().join("tools/cluster.sh"));
        script.arg(verb).arg(self.0.path());
        script
    }

    fn kubeconfig(&self) -> String {
        fs::read_to_string(self.0.path().join("kubeconfig")).unwrap()
    }

    fn request(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        let config: Value = serde_yaml_ng::from_str(&self.kubeconfig()).unwrap();
        let [server, token] = [&config["clusters"][0]["cluster"]["server"], &config["users"][0]["user"]["token"]];
        let kind = if method == "PATCH" { "merge-patch+json" } else { "json" };
        let mut curl = Command::new("curl");
        // Over HTTP/2 the server resets a stream whose body it has not read, which curl may take for a failure.
        curl.args(["--silent", "--show-error", "--http1.1", "--noproxy", "*", "--request", method]);
        curl.args(["--retry", "3", "--retry-all-errors"]);
        curl.args(body.iter().flat_map(|body| ["--data".into(), body.to_string()]));
        curl.args([
            "--oauth2-bearer",
            token.as_str().unwrap(),
            "--header",
            &format!("Content-Type: application/{kind}"),
        ]);
        curl.arg("--cacert").arg(self.0.path().join("certs/apiserver.crt"));
        curl.arg(format!("{}/apis/apps/v1/namespaces/default/{path}", server.as_str().unwrap()));
        let output = curl.output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            let log = fs::read_to_string(self.0.path().join("kube-apiserver.log")).unwrap();
            panic!("{log}\n{method} {path} got no JSON: {output:?}")
        })
    }

    /// Does what the missing controllers would.
    fn make_ready(&self, deployment: &Value) {
        let revision = json!({"deployment.kubernetes.io/revision": "1"});
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": deployment["metadata"]["uid"]});
        let spec = json!({"selector": deployment["spec"]["selector"], "template": deployment["spec"]["template"]});
        let metadata = json!({"name": "web-1", "annotations": revision, "ownerReferences": [owner]});
        self.request("POST", "replicasets", Some(json!({"metadata": metadata, "spec": spec})));
        let mut status = json!({"replicas": 1, "readyReplicas": 1, "availableReplicas": 1, "observedGeneration": 1});
        self.request("PATCH", "replicasets/web-1/status", Some(json!({"status": status})));
        let changed = self.request("PATCH", "deployments/web", Some(json!({"metadata": {"annotations": revision}})));
        status["observedGeneration"] = changed["metadata"]["generation"].clone();
        status["conditions"] = json!([
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ]);
        self.request("PATCH", "deployments/web/status", Some(json!({"status": status})));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        _ = self.script("stop").status();
    }
}

fn link_or_copy(from: &Path, to: &Path) {
    fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop)).unwrap();
}

/// A shell for the project that is not root's, and the binary for it to run. Root's own files may be closed to it.
fn unprivileged_shell(project: &Project, needs: &[&str]) -> (Command, String) {
    let mut shell = project.command(Path::new("/bin/sh"));
    if !nix::unistd::geteuid().is_root() {
        return (shell, BINARY.into());
    }
    for entry in walkdir::WalkDir::new(project.0.path("")) {
        lchown(entry.unwrap().path(), Some(UNPRIVILEGED), Some(UNPRIVILEGED)).unwrap();
    }
    let copy = |file: &Path| project.0.path("bin").join(file.file_name().unwrap());
    for file in needs.iter().map(|name| tools::find(name)).chain([BINARY.into()]) {
        link_or_copy(&file, &copy(&file));
    }
    shell.uid(UNPRIVILEGED).gid(UNPRIVILEGED).env("USER", "unprivileged");
    (shell, copy(Path::new(BINARY)).display().to_string())
}

#[test]
fn the_kubernetes_providers_wait_for_a_deployment_is_named_and_then_ends_well() {
    let (cluster, project) = (Cluster::start(), Project::new());
    project.program(
        "resources:
  web:
    type: kubernetes:apps/v1:Deployment
    properties:
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: none}]}}",
    );
    let kubeconfig = project.0.write("kubeconfig", cluster.kubeconfig());
    let (mut shell, binary) =
        unprivileged_shell(&project, &["pulumi", "pulumi-language-yaml", "pulumi-resource-kubernetes"]);
    shell.env("KUBECONFIG", kubeconfig);
    let mut beside = Beside::start_with(&project.0, shell, UP, &binary);
    let cli = beside.pid_of("--skip-preview");
    let deployment = beside.wait_for("the Deployment", || {
        Some(cluster.request("GET", "deployments/web", None)).filter(|found| found["kind"] == "Deployment")
    });
    beside.await_rest();

    let ran = beside.inspect(&format!("{cli} --for 2s")).exits(1);
    let found = ran.only("blocked");
    assert_eq!([&found["process"], &found["method"]], ["kubernetes", "Create"]);
    assert_has(&found["site"], "/pkg/await/deployment.go:");
    assert_has(&found["message"], "Without a log, a hang cannot be told from a wait");
    for shown in ["3.277.0", "language host", "awaits Create"] {
        assert_has(&ran.stdout, shown);
    }

    cluster.make_ready(&deployment);
    assert_has(&beside.succeeds(), "2 created");
}

/// A project whose one resource is served by a script that becomes the Node provider, with this fault in Create.
fn behind_exec(fault: &str) -> Project {
    let project = Project::new();
    project.program("resources: {item: {type: 'memory:index:Item', properties: {value: a}}}");
    let script = tools::find("pulumi-resource-memory").canonicalize().unwrap();
    let settings = format!("MEMORY_FAULT={fault} MEMORY_FAULT_METHOD=Create");
    let launcher = format!("#!/bin/sh\n{settings} exec node --inspect-port=0 {script:?} \"$@\"\n");
    project.0.write_executable("bin/pulumi-resource-memory", launcher);
    project
}

/// Starts `pulumi up` after `prefix`, and gives the CLI's pid once it has sent Create.
fn in_create<'a>(project: &'a Project, prefix: &str) -> (Beside<'a>, i32) {
    let command = format!("{prefix} PULUMI_DEBUG_GRPC=calls {UP}");
    let mut beside = Beside::start(&project.0, project.command(Path::new("/bin/sh")), &command);
    let cli = beside.pid_of("--skip-preview");
    beside.wait_for("Create", || {
        fs::read_to_string(project.0.path("calls")).ok().filter(|log| log.contains("Provider/Create"))
    });
    (beside, cli)
}

#[test]
fn a_node_provider_behind_exec_is_named_and_gets_a_signal_only_with_the_flag() {
    for (flag, told) in [("", "`pulumi-stress inspect --signal-node "), ("--signal-node", "which SIGUSR1 opened")] {
        let project = behind_exec("spin");
        let (mut beside, cli) = in_create(&project, "");
        let found = beside.inspect(&format!("{cli} --for 3s {flag}")).exits(1).only("spin");
        assert_eq!([&found["process"], &found["method"]], ["memory", "Create"]);
        assert_has(&found["message"], told);
        assert_eq!(found["site"].as_str().is_some_and(|site| site.contains("index.js:")), !flag.is_empty());
    }
}

#[test]
fn the_call_that_a_node_provider_waits_in_is_known_from_the_cli() {
    let project = behind_exec("block");
    let (mut beside, cli) = in_create(&project, "");
    beside.await_rest();
    let found = beside.inspect(&format!("{cli} --for 1s")).exits(1).only("blocked");
    assert_has(&found["message"], "memory is blocked in Create");
}

#[test]
fn a_slow_deployment_makes_progress() {
    let project = Project::new();
    let chain = (1..200).map(|at| {
        format!("  r{at}: {{type: 'reference:index:Thing', properties: {{value: '${{r{}.uid}}'}}}}\n", at - 1)
    });
    let config = "config: {'reference:latency': {value: 200ms}}";
    project.program(&format!(
        "{config}\nresources:\n  r0: {{type: 'reference:index:Thing'}}\n{}",
        chain.collect::<String>()
    ));
    let (mut beside, cli) = in_create(&project, "");
    assert_has(&beside.inspect(&format!("{cli} --for 4s")).quiet().stdout, "there was progress");
}

/// In a namespace of its own, so that it sees no process but the test's.
#[test]
#[cfg(target_os = "linux")]
fn without_a_pid_it_finds_the_running_command_whatever_its_file_is_called() {
    let project = Project::new();
    let config = r#"config: {'reference:faults': {value: '[{"fault": "block", "method": "Create"}]'}}"#;
    project.program(&format!("{config}\nresources: {{item: {{type: 'reference:index:Thing'}}}}"));
    link_or_copy(&tools::find("pulumi"), &project.0.path("bin/deploy"));
    let script = r#""$0" inspect 2> none; echo $? >> none
        PULUMI_DEBUG_GRPC=calls deploy up --yes --skip-preview > log 2>&1 &
        until grep -qs Provider/Create calls; do kill -0 $! || exit 9; sleep 0.1; done
        sleep 1; exec "$0" inspect --for 1s --out out"#;
    let mut alone = project.command(&tools::find("unshare"));
    alone.args(["--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, BINARY]);
    let ran = project.0.finish(alone.output().unwrap()).exits(1);
    let found = ran.only("blocked");
    assert_eq!([&ran.first()["scenario"], &found["process"], &found["method"]], ["pulumi up", "reference", "Create"]);
    let none = fs::read_to_string(project.0.path("none")).unwrap();
    assert!(none.contains("no `pulumi` command of yours is running") && none.ends_with("3\n"), "{none}");
}
