//! `watch`, `diagnose`, `import` and `replay` on the real Pulumi CLI.

use std::{
    fs,
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::{
    support::{BINARY, Bench, Ran, assert_has, wait_for},
    tools,
};

/// A folder with a YAML project and a local backend, where the reference provider is on PATH. The stack has the name
/// that the harness gives its own.
pub struct Project(pub Bench);

impl Project {
    pub fn new() -> Self {
        let project = Self(Bench::new());
        tools::find("pulumi-language-yaml");
        ["bin", "state"].iter().for_each(|folder| fs::create_dir(project.0.path(folder)).unwrap());
        symlink(BINARY, project.0.path("bin/pulumi-resource-reference")).unwrap();
        project.program("");
        project.run(&tools::find("pulumi"), &["stack", "init", "stress"]).exits(0);
        project
    }

    pub fn program(&self, text: &str) {
        self.0.write("Pulumi.yaml", format!("name: shop\nruntime: yaml\n{text}"));
    }

    /// With none of the user's environment, so that neither an account nor a cluster can be reached.
    pub fn command(&self, program: &Path) -> Command {
        let (mut command, home) = (Command::new(program), self.0.path(""));
        command.current_dir(&home).env_clear().env("HOME", &home).env("PULUMI_HOME", home.join(".pulumi"));
        command.env("PATH", format!("{}:{}", self.0.path("bin").display(), tools::path().display()));
        command.env("PULUMI_BACKEND_URL", format!("file://{}", self.0.path("state").display()));
        command.env("PULUMI_CONFIG_PASSPHRASE", "not-a-real-passphrase");
        command.envs(
            ["PULUMI_SKIP_UPDATE_CHECK", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"].map(|name| (name, "true")),
        );
        command
    }

    pub fn run(&self, program: &Path, args: &[&str]) -> Ran {
        self.0.finish(self.command(program).args(args).output().unwrap())
    }

    pub fn stress(&self, line: &str) -> Ran {
        self.run(Path::new(BINARY), &line.split(' ').collect::<Vec<_>>())
    }
}

const PROGRAM: &str = "
resources:
  vault: {type: 'reference:index:Thing', properties: {password: {'fn::secret': canary-password}}}
  group: {type: 'reference:index:Group', properties: {size: 2}}
  app: {type: 'reference:index:Thing', properties: {value: '${vault.uid}'}}
";

#[test]
fn a_healthy_run_is_quiet_and_its_log_imports_and_replays() {
    let project = Project::new();
    project.program(PROGRAM);
    let watched = project.stress("watch --keep-log --out out -- pulumi up --yes").quiet();
    assert_has(&watched.stdout, "created");
    let run = watched.first();
    assert_eq!((&run["resources"], &run["methods"]["Create"]["calls"]), (&json!(4), &json!(8)));
    project.stress("watch --keep-log --out out -- pulumi destroy --yes").quiet();

    let steps = project.stress("diagnose out/grpc.log --out out").quiet().first()["steps"].take();
    assert_eq!(
        Vec::from_iter(steps.as_array().unwrap().iter().map(|step| &step["name"])),
        ["preview", "up", "destroy"]
    );

    for (flags, creates) in [("", 4), (" --anonymize", 4), (" --apply", 8)] {
        _ = fs::remove_dir_all(project.0.path("imported"));
        project.stress(&format!("import out/grpc.log --out imported{flags}")).exits(0);
        assert!(!fs::read_to_string(project.0.path("imported/scenario.yaml")).unwrap().contains("canary"));
        let replayed = project.stress("replay imported/scenario.yaml --out out").quiet().first();
        assert_eq!((&replayed["resources"], &replayed["methods"]["Create"]["calls"]), (&json!(4), &json!(creates)));
    }
}

/// The whole command can fit between two samples, so the provider holds it up until it has been seen.
#[test]
fn watch_samples_the_cli_the_language_host_and_the_provider() {
    let project = Project::new();
    project.program(PROGRAM);
    let plugin = "bin/pulumi-resource-reference";
    fs::rename(project.0.path(plugin), project.0.path("pulumi-resource-reference")).unwrap();
    let script = "#!/bin/sh\nwhile [ -e ~/hold ]; do sleep 0.05; done\nexec ~/pulumi-resource-reference \"$@\"\n";
    project.0.write_executable(plugin, script);
    let hold = project.0.write("hold", "");

    let mut watch = project.command(Path::new(BINARY));
    watch.args("watch --stall 5m --out out -- pulumi up --yes".split(' '));
    let watch = watch.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_for("a sample of the provider", || {
        let events = project.0.events_so_far();
        let provider = &events.iter().find(|event| event["name"] == "reference")?["process"];
        events.iter().any(|event| event["process"] == *provider && event["rss_bytes"].as_u64() > Some(0)).then_some(())
    });
    fs::remove_file(hold).unwrap();

    let run = project.0.finish(watch.wait_with_output().unwrap()).quiet().first();
    for name in ["pulumi", "pulumi-language-yaml", "reference"] {
        let process = run["processes"].as_array().unwrap().iter().find(|process| process["name"] == name);
        assert!(process.is_some_and(|process| process["peak_rss_bytes"].as_u64() > Some(0)), "{name} was not sampled");
    }
}

#[test]
fn watch_names_the_call_in_which_the_provider_spins_and_so_do_its_log_and_its_import() {
    let project = Project::new();
    let faults = r#"[{"fault": "spin", "method": "Check", "resource": "app"}]"#;
    project.program(&format!("config:\n  reference:faults: {{value: '{faults}'}}{PROGRAM}"));
    let urn = "urn:pulumi:stress::shop::reference:index:Thing::app";

    let found = project.stress("watch --stall 8s --kill --keep-log --out out -- pulumi up --yes").exits(1).only("spin");
    assert_eq!([&found["process"], &found["method"], &found["urn"]], ["reference", "Check", urn]);

    let found = project.stress("diagnose out/grpc.log --out out").exits(1).only("blocked");
    assert_eq!([&found["method"], &found["urn"]], ["Check", urn]);

    project.stress("import out/grpc.log --keep-config --out imported").exits(0);
    let scenario = fs::read_to_string(project.0.path("imported/scenario.yaml")).unwrap();
    project.0.write("imported/scenario.yaml", scenario + "limits: {spin: 2s}\n");
    assert_eq!(project.stress("run imported/scenario.yaml --out out").exits(1).only("spin")["method"], "Check");
}
