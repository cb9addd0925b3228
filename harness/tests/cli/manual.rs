//! The README, the pages under docs and `--help`: their examples work, and their links lead somewhere.

use std::{fs, path::PathBuf};

use regex_lite::Regex;

use crate::support::{Bench, assert_has, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages
        .chain([repository().join("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Fails unless the flags of each `pulumi-stress` command in `script` are taken. Gives the number of commands.
fn check_commands(script: &str) -> usize {
    let script = script.replace("\\\n", " ");
    let commands: Vec<_> =
        script.lines().filter_map(|line| line.trim().trim_start_matches("$ ").strip_prefix("pulumi-stress ")).collect();
    for line in &commands {
        let words = shlex::split(line).unwrap_or_else(|| panic!("cannot split {line}"));
        let own =
            words.iter().map(String::as_str).take_while(|word| !["--", ">", ">>", "|", "&&", "||"].contains(word));
        // Flags are read in order, so a wrong one is refused before the help is reached.
        let ran = Bench::new().cli(&own.chain(["--help"]).collect::<Vec<_>>());
        assert_eq!(ran.code, Some(0), "{line}\n{}", ran.stderr);
    }
    commands.len()
}

#[test]
fn every_documented_command_is_taken() {
    let checked: usize = pages().iter().flat_map(|(_, page)| blocks(page, "sh")).map(check_commands).sum();
    assert!(checked > 10, "only {checked} commands were found");
}

#[test]
fn every_documented_scenario_that_needs_nothing_else_passes() {
    let needs_more = ["program:", "manifest:", "command:", "duration:", "matrix:"];
    let pages = pages();
    let scenarios = pages.iter().flat_map(|(_, page)| blocks(page, "yaml")).filter(|block| {
        let code: String = block.lines().filter_map(|line| line.split('#').next()).collect();
        code.starts_with("version: 1") && code.contains("builtin:") && !needs_more.iter().any(|key| code.contains(key))
    });
    assert!(scenarios.inspect(|scenario| _ = Bench::new().run(scenario).exits(0)).count() >= 3);
}

#[test]
fn every_shipped_scenario_is_valid_and_those_that_need_nothing_pass() {
    let scenarios = repository().join("scenarios");
    Bench::new().cli(&["validate", scenarios.to_str().unwrap()]).exits(0);
    Bench::new().cli(&["run", scenarios.join("reference/life-cycle.yaml").to_str().unwrap()]).exits(0);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |wanted: &str| {
                let text = fs::read_to_string(&target).unwrap_or_default();
                text.lines().any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == wanted)
            };
            if !target.exists() || found.get(2).is_some_and(|wanted| !has_heading(wanted.as_str())) {
                broken.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_command_has_an_example_in_its_help_and_a_completion() {
    let bench = Bench::new();
    let (help, completions) =
        (bench.cli(&["--help"]).exits(0).stdout, bench.cli(&["completions", "bash"]).exits(0).stdout);
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands =
        listed.lines().filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        let help = bench.cli(&[command, "--help"]).exits(0).stdout;
        let (_, examples) = help.split_once("Example").unwrap_or_else(|| panic!("{command} has no example"));
        assert!(check_commands(examples) > 0, "{command} has no example");
        assert_has(&completions, command);
    }
    assert_has(&bench.cli(&["--version"]).exits(0).stdout, env!("CARGO_PKG_VERSION"));
}
