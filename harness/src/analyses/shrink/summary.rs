//! The page that goes into a bug report.

use std::{fs, path::Path};

use model::{Finding, text::printable, units};

use super::{Bundle, SCENARIO_FILE, Shrunk, is_same_fault};

pub const SUMMARY_FILE: &str = "summary.md";
/// A longer file is named, but not shown.
const LONGEST_SHOWN: usize = 8 << 10;
const FILES_TITLE: &str = "## Files written by pulumi-stress";

/// A block that no text can end early.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", printable(text.trim_end()))
}

/// Whether an earlier summary names this among the files that were written with it.
pub fn lists(summary: &str, name: &str) -> bool {
    summary.rsplit_once(FILES_TITLE).is_some_and(|(_, files)| files.lines().any(|line| line == name))
}

/// `is_untested` says that the files differ from those that were run, since secrets were taken out of them.
pub fn render(best: &Shrunk, sought: &Finding, bundle: &Bundle, folder: &Path, is_untested: bool) -> String {
    let Shrunk { run, reproduced: (runs, hits), .. } = best;
    let finding = run.findings.iter().find(|finding| is_same_fault(sought, finding)).unwrap_or(sought);
    let mut parts = vec![format!("# A small reproduction of `{}`\n", finding.kind), fenced("text", &finding.message)];

    let repeat = if hits < runs { " --repeat 10" } else { "" };
    parts.extend([
        "## Run it\n".into(),
        fenced("sh", &format!("pulumi-stress run {SCENARIO_FILE} --seed {}{repeat}", run.seed)),
    ]);
    let (before, after) = (units::bytes(best.bytes_before), units::bytes(best.bytes));
    let ending = if best.finished { "Nothing more could be removed" } else { "There was no time to try everything" };
    parts.push(format!(
        "The original showed this in {hits} of {runs} runs. Its scenario and manifests went from {before} to {after} in {} runs. {ending}.\n",
        best.runs
    ));
    if is_untested {
        let warning = "**Secrets were replaced by `xxxx`, and the finding has not been confirmed with these stand-ins.** \
                       If it does not show, put the real values back.\n";
        parts.push(warning.into());
    }
    if !bundle.outside.is_empty() {
        parts.extend([
            "It also needs these, which are not in this folder:\n".into(),
            fenced("text", &bundle.outside.join("\n")),
        ]);
    }

    let mut versions = vec![format!("pulumi-stress {} on {}", env!("CARGO_PKG_VERSION"), run.target)];
    for process in &run.processes {
        versions.extend(process.facts.iter().map(|(name, fact)| format!("{}: {name} {fact}", process.name)));
    }
    parts.extend(["## Versions\n".into(), fenced("text", &versions.join("\n")), "## What is left\n".into()]);
    let manifests = best.tree["manifests"].as_object().into_iter().flat_map(|files| files.keys().map(String::as_str));
    for name in [SCENARIO_FILE].into_iter().chain(manifests) {
        let text = fs::read_to_string(folder.join(name)).ok().filter(|text| (1..=LONGEST_SHOWN).contains(&text.len()));
        parts.extend(text.map(|text| fenced("yaml", &format!("# {name}\n{text}"))));
    }
    parts.extend([
        format!("{FILES_TITLE}\n"),
        fenced("text", &Vec::from_iter(bundle.files().chain([SUMMARY_FILE])).join("\n")),
    ]);
    parts.join("\n")
}
