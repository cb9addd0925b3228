use super::*;

const SOURCE: &str = include_str!("../fixtures/go/main.go");

#[test]
fn a_thousand_resources_are_healthy() {
    GO.hosts_a_thousand(go_module(), SOURCE, &[("sdk", "v3.277.0"), ("runtime", "Go 1.")]);
}

#[test]
fn each_fault_is_explained() {
    let (bench, own) = (go_module(), Sdk { program: "runtime: go", ..GO });
    let cases = [
        ("spin", SPIN, "spin", "main.churn"),
        ("block", STALL, "blocked", "main.awaitApproval"),
        ("error", "", "error", "the program failed: the quota is spent"),
        ("panic", "", "crash", "out of bounds"),
    ];
    for (fault, limits, kind, text) in cases {
        let ran = own.run_in(&bench, SOURCE, &format!("config: {{fault: {fault}}}\n{limits}"));
        assert_has(&ran.only(kind)["message"], text);
    }
}

#[test]
fn packages_need_no_module_and_the_folder_is_not_written_to() {
    let (bench, sdk) = (Bench::new(), Sdk { program: "runtime: go, packages: [github.com/pkg/errors@v0.9.1]", ..GO });
    let source = "package main\nimport \"github.com/pkg/errors\"\nfunc main() { panic(errors.New(\"it ran\")) }";
    assert_has(&sdk.run_in(&bench, source, "").only("crash")["message"], "it ran");
    assert_eq!(listing(&bench, "app"), ["main.go"]);
}
