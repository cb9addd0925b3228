//! The stacks of a stuck process, in a finding.

use model::{Finding, timeline::StackReading};
use stacks::Language;

const PROCESSES_SHOWN: usize = 3;

/// Adds the frames that matter, or else why there are none and what to run. The first line of code becomes the site.
pub fn add<'a>(mut finding: Finding, readings: impl IntoIterator<Item = &'a StackReading>) -> Finding {
    for (at, reading) in readings.into_iter().enumerate() {
        finding.evidence.extend(reading.file.clone());
        if at >= PROCESSES_SHOWN {
            continue;
        }
        let whose = reading.child.as_ref().map(|name| format!(" of {name} (pid {})", reading.pid)).unwrap_or_default();
        if let Some(dump) = reading.dump.as_ref().filter(|dump| !dump.groups.is_empty()) {
            let (mut lines, site) = dump.excerpt(&Vec::from_iter(&dump.groups));
            lines.extend(dump.is_cut_short.then(|| "(there were more stacks than could be read in time)".into()));
            let title = match (reading.language, reading.is_of_running) {
                (Language::Go, true) => "running goroutines",
                (Language::Go, false) => "waiting goroutines",
                _ => "stack",
            };
            let how = if reading.was_signalled && reading.language == Language::Node {
                ", through Node's inspector, which SIGUSR1 opened"
            } else {
                ""
            };
            finding.add_line(format!("{title}{whose}{how}:"));
            lines.iter().for_each(|line| finding.add_line(format!("  {line}")));
            finding.site = finding.site.or(site);
        }
        if let Some(why) = &reading.unreadable {
            let what = if reading.dump.is_some() { "running stacks" } else { "stacks" };
            finding.add_line(format!("the {what}{whose} were not read: {}", why.advice(reading.pid, reading.language)));
        }
    }
    finding
}
