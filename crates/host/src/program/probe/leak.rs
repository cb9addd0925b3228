//! The promises that a Node program left unsettled.

use model::units::counted;

use super::{
    Account,
    report::Report,
    stack::{Sources, listed, tally},
    waits,
};

const MOST_LISTED: usize = 4;

/// Whether a line on stderr is the SDK's complaint: with a count, with pending registrations, or in its debug form.
pub fn is_announced_by(line: &str) -> bool {
    let said = line.split_once("The Pulumi runtime detected that ").map_or("", |(_, rest)| rest);
    said.ends_with("still active") || said.starts_with("the program exited before") || line == "Promise leak detected:"
}

pub fn account(report: &Report, sources: &Sources) -> Account {
    let count = match report.promises.len() {
        0 => "promises".to_owned(),
        count => counted(count as u64, "promise"),
    };
    let (resources, site) = waits::resources(report, sources);
    let lines = [vec![format!("the program ended with {count} still active")], resources, promises(report, sources)];
    let site = site.or_else(|| report.promises.iter().find_map(|promise| sources.stack(&promise.stack).site()));
    Account { lines: lines.concat(), site, whole: waits::whole(report, sources) }
}

/// The unsettled promises, counted by resource and by the line that made them.
pub fn promises(report: &Report, sources: &Sources) -> Vec<String> {
    let by_resource = tally(report.promises.iter().filter_map(|promise| Some(promise.resource.as_ref()?.to_string())));
    let mut by_line = indexmap::IndexMap::new();
    for (stack, count) in tally(report.promises.iter().map(|promise| &promise.stack)) {
        sources.stack(stack).whence().into_iter().for_each(|line| *by_line.entry(line).or_insert(0) += count);
    }
    let by_line = by_line.sorted_by(|_, a, _, b| b.cmp(a)).collect();
    let groups = [("resource", by_resource), ("line", by_line)].into_iter().filter(|(_, groups)| !groups.is_empty());
    let listing = groups.flat_map(|(what, groups): (_, Vec<_>)| {
        let lines = listed(groups.into_iter().map(|(name, count)| format!("{count:>4}  {name}")), MOST_LISTED);
        [format!("unsettled promises by {what}:")].into_iter().chain(lines)
    });
    listing.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_each_wording_of_the_sdk() {
        assert!(is_announced_by("The Pulumi runtime detected that 1 promise was still active"));
        assert!(is_announced_by("The Pulumi runtime detected that 703 promises were still active"));
        assert!(is_announced_by("The Pulumi runtime detected that the program exited before the following resource"));
        assert!(is_announced_by("Promise leak detected:"));
        assert!(!is_announced_by("3 connections are still active"));
    }
}
