//! When two findings are the same fault: within a run, and between runs.

use model::{Finding, Kind, text::clipped, timeline::Tally, units};

/// The cause of a finding that stands for several causes already, and says so.
pub(crate) const VARIOUS_CAUSES: &str = "\0various";
/// How alike the texts of two errors must be, from 0 to 1. Names and values in them may differ.
const SAME_WORDING: f64 = 0.6;
const COMPARED_CHARS: usize = 300;

/// What differs between the runs of two findings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Across {
    /// The resources, their inputs or the steps. The code is the same, so lines can be compared.
    Inputs,
    /// The version of a provider or an SDK, in which lines move.
    Versions,
}

/// Whether findings of different runs are one fault.
pub fn is_same(a: &Finding, b: &Finding, across: Across) -> bool {
    // The same file may be in another folder, once the program has been copied.
    let [site, other_site] = [a, b].map(|finding| finding.site.as_ref().and_then(|site| site.rsplit('/').next()));
    let is_worded_alike = || strsim::normalized_levenshtein(&wording(a), &wording(b)) >= SAME_WORDING;
    let is_in_same_method = a.method == b.method;
    (a.kind, a.rule, &a.process) == (b.kind, b.rule, &b.process)
        && match (across, a.kind) {
            // One line of Go panics in many words, and from several methods.
            (Across::Inputs, Kind::Crash) if site.is_some() && site == other_site => true,
            (Across::Inputs, _) if a.rule.is_some() => is_in_same_method,
            (Across::Inputs, Kind::Crash | Kind::Error | Kind::Contract) => {
                is_in_same_method && site == other_site && is_worded_alike()
            }
            // A spinning process is sampled now at one line and now at another.
            (Across::Inputs, _) => is_in_same_method,
            // Which calls are in flight when a process dies is partly chance.
            (Across::Versions, Kind::Crash) => true,
            (Across::Versions, Kind::Error) => is_in_same_method && a.path == b.path && is_worded_alike(),
            (Across::Versions, _) => {
                (is_in_same_method || a.method.is_none() || b.method.is_none()) && a.path == b.path
            }
        }
}

/// The part of the first line that a provider or program wrote, without URNs and numbers.
fn wording(finding: &Finding) -> String {
    let headline = finding.message.lines().next().unwrap_or_default();
    let quoted = clipped(headline.split_once(": ").map_or(headline, |(_, quoted)| quoted), COMPARED_CHARS);
    quoted.split(' ').filter(|word| !word.contains("urn:pulumi:")).collect::<String>().replace(char::is_numeric, "")
}

/// What must be alike for two findings of one run to be merged. A rule names its cause by itself.
pub(crate) fn cause(finding: &Finding) -> &str {
    finding.cause.as_deref().unwrap_or(if finding.rule.is_some() { "" } else { &finding.message })
}

/// Keeps the first of the findings of one run that have the same cause, and counts the others.
pub(crate) fn merged(findings: Vec<Finding>) -> Vec<Finding> {
    let mut tally = Tally::default();
    for finding in &findings {
        let Finding { kind, severity, expected, process, method, path, site, rule, waived, .. } = finding;
        let group = (kind, severity, expected, process, method, path, site, rule, waived);
        let entry = tally.add(group, cause(finding), finding.urn.as_deref(), || finding.clone());
        entry.count += finding.count.unwrap_or(1) - 1;
        if entry.first.evidence.is_empty() {
            entry.first.evidence.clone_from(&finding.evidence);
        }
    }
    let counted = tally.into_entries().into_iter().map(|entry| {
        let (mut finding, others) = (entry.first.with_count(entry.count), units::grouped(entry.count - 1));
        match (entry.count, finding.cause.take().as_deref() == Some(VARIOUS_CAUSES) || entry.is_overflow) {
            (1, _) => {}
            (_, true) => finding.add_line(format!("and {others} more, with too many different causes to list")),
            (_, false) => finding.add_line(format!("and {others} more like it")),
        }
        finding
    });
    counted.collect()
}

#[cfg(test)]
mod tests {
    use model::{Method, Rule};

    use super::*;
    use crate::invented::*;

    fn finding(kind: Kind, method: Method, message: &str, site: &str) -> Finding {
        let site = Some(site.to_owned()).filter(|site| !site.is_empty());
        Finding::new(kind, message).with_process(Some("aws".into())).with_method(method).with_site(site)
    }

    /// Across inputs, and across versions.
    fn sameness(a: &Finding, b: &Finding) -> [bool; 2] {
        [Across::Inputs, Across::Versions].map(|across| is_same(a, b, across))
    }

    #[test]
    fn errors_are_the_same_if_their_own_words_are_much_alike() {
        let error = |text| finding(Kind::Error, Method::Create, &format!("aws failed Create (Unknown): {text}"), "");
        assert_eq!(sameness(&error("port 80 of web is taken"), &error("port 443 of api is taken")), [true; 2]);
        assert_eq!(sameness(&error("no quota"), &error("bad tag")), [false; 2]);
    }

    #[test]
    fn a_line_tells_crashes_apart_only_within_one_version() {
        let crash = |method, site| finding(Kind::Crash, method, "aws exited with code 2", site);
        assert_eq!(sameness(&crash(Method::Check, "a/tags.go:7"), &crash(Method::Diff, "b/tags.go:7")), [true; 2]);
        assert_eq!(sameness(&crash(Method::Check, "tags.go:7"), &crash(Method::Check, "tags.go:9")), [false, true]);
    }

    #[test]
    fn a_spin_is_known_by_its_method_and_a_rule_by_its_name() {
        let spin = |method, site| finding(Kind::Spin, method, "aws spins", site);
        assert_eq!(sameness(&spin(Method::Create, "a.go:1"), &spin(Method::Create, "b.go:2")), [true; 2]);
        assert_eq!(sameness(&spin(Method::Create, ""), &spin(Method::Delete, "")), [false; 2]);
        let broken = |rule| finding(Kind::Contract, Method::Create, "", "").with_rule(Some(rule));
        assert_eq!(sameness(&broken(Rule::MissingId), &broken(Rule::UnknownOutput)), [false; 2]);
    }

    #[test]
    fn merging_adds_up_the_counts_of_one_cause_and_keeps_others_apart() {
        let error = |name: &str, text: &str, count| {
            finding(Kind::Error, Method::Create, &format!("{name}: {text}"), "")
                .with_urn(Some(urn_of(name)))
                .with_count(count)
        };
        let found = merged(vec![error("logs", "denied", 1_200), error("web", "gone", 1), error("api", "denied", 2)]);
        let messages = Vec::from_iter(found.iter().map(|finding| (&*finding.message, finding.count)));
        assert_eq!(messages, [("logs: denied\nand 1,201 more like it", Some(1_202)), ("web: gone", None)]);
    }
}
