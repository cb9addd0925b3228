//! The order of docs/architecture.md: each layer uses only those before it.

use std::{fs, path::Path};

use regex_lite::Regex;

use crate::support::repository;

/// Those in one row do not use each other.
const CRATES: [&[&str]; 7] = [
    &["stacks"],
    &["model"],
    &["secrets", "cache"],
    &["yaml", "recorder", "checks"],
    &["scenario", "host"],
    &["builtin"],
    &["harness"],
];
const MODULES: [&[&str]; 8] = [
    &["rpc", "store"],
    &["engine"],
    &["workloads"],
    &["sources"],
    &["analyses"],
    &["report"],
    &["cli", "library"],
    &["bench", "fuzzing", "lib", "main"],
];

#[track_caller]
fn row(rows: &[&[&str]], name: &str) -> usize {
    rows.iter().position(|row| row.contains(&name)).unwrap_or_else(|| panic!("{name} is in no layer: add it to one"))
}

/// Each Rust file under `folder`, by its path from there, without its unit tests and comments.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    let read = files.map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        (path.strip_prefix(folder).unwrap().to_str().unwrap().to_owned(), code)
    });
    read.filter(|(name, _)| !name.contains("tests")).collect()
}

/// The first name of each path that starts with `crate::`, those within braces included.
fn modules_used(code: &str) -> Vec<&str> {
    let name = |text| str::split(str::trim_start(text), |c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let mut used = Vec::new();
    for rest in code.split("crate::").skip(1) {
        used.push(name(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => used.push(name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    used.retain(|name| name.starts_with(char::is_lowercase));
    used
}

#[test]
fn each_crate_depends_only_on_those_before_it() {
    let dependency = Regex::new(r"(?m)^(\w+)\.workspace").unwrap();
    for folder in fs::read_dir(repository().join("crates")).unwrap().map(|entry| entry.unwrap().path()) {
        let (name, manifest) = (folder.file_name().unwrap().to_str().unwrap(), folder.join("Cargo.toml"));
        for found in dependency.captures_iter(&fs::read_to_string(manifest).unwrap()) {
            let is_ours = repository().join("crates").join(&found[1]).is_dir();
            assert!(!is_ours || row(&CRATES, &found[1]) < row(&CRATES, name), "{name} depends on {}", &found[1]);
        }
    }
}

#[test]
fn each_module_imports_only_those_before_it() {
    assert_eq!(
        modules_used("use crate::{\n    Results, a::{b, c},\n    d::E,\n};\ncrate::f::g(h, i)"),
        ["a", "d", "f"]
    );
    for (file, code) in sources(&repository().join("harness/src")) {
        let own = file.split(['/', '.']).next().unwrap();
        for used in modules_used(&code).into_iter().filter(|used| *used != own) {
            assert!(row(&MODULES, used) < row(&MODULES, own), "{file} imports {used}");
        }
    }
}

#[test]
fn only_the_checks_make_findings_and_verdicts_and_only_the_last_layers_print() {
    let (judging, printing) = (Regex::new(r"Finding::new|\.verdict = ").unwrap(), Regex::new(r"print(ln)?!").unwrap());
    for (file, code) in ["crates", "harness/src"].into_iter().flat_map(|folder| sources(&repository().join(folder))) {
        let is_in = |folders: &[&str]| folders.iter().any(|folder| file.starts_with(folder));
        assert!(is_in(&["checks/"]) || !judging.is_match(&code), "{file} judges");
        // The built-in providers are processes of their own.
        assert!(is_in(&["report/", "cli/", "builtin/"]) || !printing.is_match(&code), "{file} prints");
    }
}
