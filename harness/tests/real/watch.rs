//! What `watch` says of a stall of the real Pulumi CLI.

use std::{fs, path::Path};

use host::process::Tree;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{
    cli::Project,
    programs::{self, PYTHON},
    support::{BINARY, Ran, assert_has, repository, wait_for},
    tools,
};

const PROVIDER: &str = r#"const provider = require("@pulumi/pulumi/provider");
function normalizeTags(tags) {
    for (let turn = 0; tags.length < 10; turn = (turn + 1) % 1000);
}
provider.main({
    version: "1.0.0",
    schema: JSON.stringify({ name: "mine", resources: { "mine:index:Box": {
        inputProperties: { mode: { type: "string" }, password: { type: "string" } },
    } } }),
    async create(urn, inputs) {
        if (inputs.mode === "spin") normalizeTags([]);
        return { id: "box", outs: inputs };
    },
}, process.argv.slice(2));
"#;

/// Both resources need the other's ID.
const INLINE_PYTHON: &str = r#"import pulumi
from pulumi import automation

def program():
    egg = pulumi.CustomResource("reference:index:Thing", "egg", {"value": pulumi.Output.from_input(1).apply(lambda _: hen.id)})
    hen = pulumi.CustomResource("reference:index:Thing", "hen", {"value": egg.id})

automation.create_stack("dev", project_name="inline", program=program).up()
"#;

fn watch(project: &Project, args: &str) -> Ran {
    project.run(Path::new(BINARY), &Vec::from_iter("watch --out out".split(' ').chain(args.split(' '))))
}

/// The stall's finding, which comes first, and names exactly one process ID.
#[track_caller]
fn stall(ran: &Ran, kind: &str) -> Value {
    let found = ran.first()["findings"][0].take();
    assert_eq!(found["kind"], kind, "{}", ran.stderr);
    let pid = found["message"].as_str().unwrap().lines().find_map(|line| line.strip_prefix("pid: ")).unwrap();
    assert_has(&ran.stderr, &format!("(pid {})", pid.parse::<u32>().unwrap()));
    found
}

#[test]
fn a_provider_behind_exec_is_named_with_its_line_and_its_scenario_spins_again() {
    let project = Project::new();
    project.0.write("bin/provider.js", PROVIDER);
    let sdk = tools::folder().join("packages/pulumi-resource-memory/node_modules");
    std::os::unix::fs::symlink(sdk, project.0.path("bin/node_modules")).unwrap();
    // Only one process on a machine can have the inspector's default port.
    project.0.write_executable(
        "bin/pulumi-resource-mine",
        "#!/bin/sh\nexec node --inspect-port=0 \"$(dirname \"$0\")/provider.js\" \"$@\"\n",
    );
    project.program(
        "resources:
  first: {type: 'mine:index:Box', properties: {mode: ok}}
  database: {type: 'mine:index:Box', properties: {mode: spin, password: {'fn::secret': canary-password}}, options: {dependsOn: ['${first}']}}",
    );
    let ran = watch(&project, "--stall 8s --kill -- pulumi up --yes --skip-preview").exits(1);
    let found = stall(&ran, "spin");
    assert_eq!([&found["process"], &found["method"]], ["mine", "Create"]);
    assert_has(&found["message"], "provider.js:3");
    assert_has(&found["site"], "provider.js:3");
    ["peak memory", "max request"].iter().for_each(|heading| assert_has(&ran.stderr, heading));

    let next = ran.stderr.lines().rev().find_map(|line| line.strip_prefix("  pulumi-stress run ")).unwrap();
    let scenario = fs::read_to_string(project.0.path(next)).unwrap();
    assert!(scenario.contains("database") && !scenario.contains("canary"), "{scenario}");
    let again = project.run(Path::new(BINARY), &["run", next, "--limit", "spin=2s", "--out", "out"]);
    assert_eq!(again.exits(1).only("spin")["method"], "Create");
}

#[test]
fn the_host_of_an_inline_node_program_is_the_program_and_its_probe_names_its_error() {
    let (project, report) = (Project::new(), repository().join("scenarios/reported/inline-automation-hang"));
    for file in ["index.js", "package.json"] {
        project.0.write(file, fs::read(report.join(file)).unwrap());
    }
    let mut npm = std::process::Command::new("npm");
    npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--silent"]);
    assert!(npm.current_dir(project.0.path("")).status().unwrap().success());

    let found = stall(&watch(&project, "--stall 8s --kill --probe -- node index.js").exits(1), "blocked");
    assert_eq!([&found["process"], &found["site"]], ["program", "index.js:8"]);
    assert_has(&found["message"], "unknown size huge");
    assert!(!found["message"].as_str().unwrap().contains("not measured"), "{found}");
}

#[test]
fn the_probe_finds_a_wait_cycle_in_an_inline_python_program() {
    let project = Project::new();
    project.0.write("deploy.py", INLINE_PYTHON);
    let python =
        programs::installed(&PYTHON, "python", "lib/*/site-packages/pulumi-3.272.0.dist-info").join("bin/python");
    let ran = watch(&project, &format!("--stall 8s --kill --probe -- {} deploy.py", python.display())).exits(1);
    let found = stall(&ran, "blocked");
    assert_eq!(found["process"], "program");
    assert_has(&found["message"], r#""hen" (deploy.py:6) waits for the output `id` of "egg""#);
    assert_has(&found["message"], "wait cycle");
}

/// A tmux server of our own, which is killed with all that runs in it.
struct Terminal<'a>(&'a Project, Option<Tree>);

impl Terminal<'_> {
    fn tmux(&self, args: &[&str]) -> String {
        let tmux = which::which("tmux").expect("install tmux");
        let output = self.0.command(&tmux).args(["-S", "tmux.socket", "-f", "/dev/null"]).args(args).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.1.iter_mut().flat_map(Tree::members).for_each(|member| member.signal(Signal::SIGKILL));
    }
}

#[test]
fn the_report_stays_on_the_screen_while_the_cli_redraws() {
    let project = Project::new();
    let resources: String = (1..=15).map(|n| format!("  r{n}: {{type: 'reference:index:Thing'}}\n")).collect();
    let faults = r#"[{"fault": "block", "resource": "r15"}]"#;
    project.program(&format!("config:\n  reference:faults: {{value: '{faults}'}}\nresources:\n{resources}"));
    let command = format!("TMPDIR=$PWD '{BINARY}' watch --stall 5s --out out -- pulumi up --yes --skip-preview");
    let mut terminal = Terminal(&project, None);
    let server = terminal.tmux(&["new-session", "-d", "-P", "-F", "#{pid}", "-x", "130", "-y", "50", &command]);
    terminal.1 = Tree::of(server.trim().parse().unwrap());

    let screen = || terminal.tmux(&["capture-pane", "-p"]);
    wait_for("the report", || screen().contains("a stall in reference").then_some(()));
    // The display counts the seconds for which the resource has been waited for.
    let mut rows = std::collections::HashSet::new();
    let screen = wait_for("the CLI to redraw three times", || {
        let screen = screen();
        rows.extend(screen.lines().find(|line| line.contains(" r15 ") && line.contains("creating")).map(str::to_owned));
        (rows.len() >= 3 && screen.contains("a stall in reference")).then_some(screen)
    });
    for text in ["reference is blocked in Create", "in flight:", "Thing::r15", "pid: "] {
        assert_has(&screen, text);
    }
}
