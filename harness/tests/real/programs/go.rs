use super::*;

const SOURCE: &str = include_str!("../fixtures/go/main.go");

#[test]
fn a_thousand_resources_are_healthy() {
    GO.hosts_a_thousand(SOURCE, &[("sdk", "v3.277.0"), ("runtime", "Go 1.")]);
}

#[test]
fn each_fault_is_explained_and_the_folder_is_not_written_to() {
    let bench = Bench::new();
    let cases = [
        ("spin", SPIN, "spin", "main.churn"),
        ("block", STALL, "blocked", "main.awaitApproval"),
        ("error", "", "error", "the program failed: the quota is spent"),
        ("panic", "", "crash", "out of bounds"),
    ];
    for (fault, limits, kind, text) in cases {
        let ran = GO.run_in(&bench, SOURCE, &format!("config: {{fault: {fault}}}\n{limits}"));
        assert_has(&ran.only(kind)["message"], text);
    }
    assert_eq!(listing(&bench, "app"), ["main.go"]);
}
