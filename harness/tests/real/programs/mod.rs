//! Programs on the real SDKs: hosting them, and explaining what goes wrong in them.

mod causes;
mod go;
mod node;
mod python;
mod secrets;

use serde_json::Value;

use crate::support::{Bench, Ran, assert_has, repository};

/// An SDK, as a scenario's `program` asks for it. Each is an environment that a cold run has to install, so they are
/// those of `scenarios/reported` where that will do.
pub struct Sdk {
    file: &'static str,
    program: &'static str,
}

pub const PYTHON: Sdk =
    Sdk { file: "__main__.py", program: "runtime: python, packages: [pulumi==3.272.0, pulumi-kubernetes==4.34.2]" };
pub const OLDEST_PYTHON: Sdk = Sdk { program: "runtime: python, python: '3.7', packages: [pulumi==3.3.1]", ..PYTHON };
pub const NODE: Sdk = Sdk {
    file: "index.js",
    program: "runtime: nodejs, packages: ['@pulumi/pulumi@3.279.0', '@pulumi/eks@4.3.0', '@pulumi/kubernetes@4.34.2']",
};
pub const OLDEST_NODE: Sdk = Sdk { program: "runtime: nodejs, packages: ['@pulumi/pulumi@3.3.1']", ..NODE };
pub const TYPESCRIPT: Sdk = Sdk {
    file: "index.ts",
    program: "runtime: nodejs, packages: ['@pulumi/pulumi@3.279.0', typescript@5.9.3, ts-node@10.9.2, '@types/node@20.19.0']",
};
pub const GO: Sdk =
    Sdk { file: "main.go", program: "runtime: go, packages: [github.com/pulumi/pulumi/sdk/v3@v3.277.0]" };

/// As tools/build.sh compiles the SDK, so that Go's build cache has it.
pub const GO_SETTINGS: [(&str, &str); 2] = [("CGO_ENABLED", "0"), ("GOFLAGS", "-trimpath -gcflags=all=-dwarf=false")];

/// With the requirements of the CLI that `make tools` builds, the SDK is in Go's build cache already.
pub fn go_module() -> Bench {
    let bench = Bench::new();
    for file in ["go.mod", "go.sum"] {
        bench.write(&format!("app/{file}"), std::fs::read(repository().join("tools/pulumi-cli").join(file)).unwrap());
    }
    bench
}

impl Sdk {
    /// Writes `source`, and a scenario that runs it with the echo provider as the package `test`. `rest` is more of the scenario.
    pub fn write(&self, bench: &Bench, source: &str, rest: &str) {
        bench.write(&format!("app/{}", self.file), source.trim_start_matches('\n'));
        let providers = if rest.contains("providers:") { "" } else { "providers: {test: {builtin: echo}}" };
        let steps = if rest.contains("steps:") { "" } else { "steps: [up]" };
        let program = self.program;
        bench.write(
            "scenario.yaml",
            format!("version: 1\nprogram: {{dir: app, {program}}}\n{providers}\n{steps}\n{rest}"),
        );
    }

    pub fn run_in(&self, bench: &Bench, source: &str, rest: &str) -> Ran {
        self.write(bench, source, rest);
        let mut command = bench.command(&["run", "scenario.yaml", "--out", "out"]);
        command.env("PATH", crate::tools::path()).envs(GO_SETTINGS);
        bench.finish(command.output().unwrap())
    }

    /// The only finding that `source` gives, which must be of this kind and have these texts in its message.
    #[track_caller]
    fn finds(&self, source: &str, rest: &str, kind: &str, texts: &[&str]) -> Value {
        let bench = Bench::new();
        let finding = self.run_in(&bench, source, rest).exits(1).only(kind);
        texts.iter().for_each(|text| assert_has(&finding["message"], text));
        assert_eq!(finding["process"], "program");
        finding
    }

    /// `source` makes one dynamic resource, whose ID is the output `vpc` of the stack `acme/network/prod`.
    #[track_caller]
    fn hosts_a_dynamic_resource(&self, source: &str) {
        let stacks = "stacks: {acme/network/prod: {vpc: vpc-1, token: {fn::secret: not-a-real-token}}}";
        let run = self.run_in(&Bench::new(), source, &format!("{stacks}\nsteps: [up, refresh, up]")).quiet().first();
        assert_eq!((&run["left_behind"][0]["id"], &run["methods"]["Create"]["calls"]), (&"vpc-1".into(), &1.into()));
        assert_has(&self.run_in(&Bench::new(), source, "").exits(3).first()["reason"], "give its outputs");
    }

    /// `source` makes one dynamic resource, whose ID is the setting `region` that its provider was configured with.
    #[track_caller]
    fn configures_a_dynamic_provider(&self, source: &str) {
        let run = self.run_in(&Bench::new(), source, "config: {region: north}").quiet().first();
        assert_eq!(run["left_behind"][0]["id"], "north");
    }

    /// `source` makes 1,000 resources, each of which depends on an earlier one, and exports from the last.
    #[track_caller]
    fn hosts_a_thousand(&self, bench: Bench, source: &str, facts: &[(&str, &str)]) {
        let ran = self.run_in(&bench, source, "steps: [up, destroy]\nlimits: {deadline: 15m}").quiet();
        assert_eq!(ran.first()["resources"], 1000);
        assert_eq!(ran.first()["methods"]["Delete"]["calls"], 1000);
        let told = ran.events().into_iter().find(|event| event["facts"]["sdk"].is_string()).unwrap();
        assert!(told["facts"]["arch"].is_string());
        facts.iter().for_each(|(name, text)| assert_has(&told["facts"][name], text));
    }
}

const SPIN: &str = "limits: {spin: 3s}";
const STALL: &str = "limits: {stall: 3s, spin: 10s}";
const EXIT: &str = "limits: {exit: 1s}";

fn first_line(finding: &Value) -> &str {
    finding["message"].as_str().unwrap().lines().next().unwrap()
}

/// The names in a folder, sorted.
fn listing(bench: &Bench, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(bench.path(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The cached environment that holds `file`, after a run on `sdk` has made sure that there is one.
pub fn installed(sdk: &Sdk, kind: &str, file: &str) -> std::path::PathBuf {
    sdk.run_in(&Bench::new(), "", "").quiet();
    let mut folders =
        std::fs::read_dir(crate::tools::folder().with_file_name(kind)).unwrap().map(|entry| entry.unwrap().path());
    let has_it =
        |folder: &std::path::PathBuf| glob::glob(folder.join(file).to_str().unwrap()).unwrap().next().is_some();
    folders.find(|folder| folder.join(".complete").exists() && has_it(folder)).unwrap()
}
