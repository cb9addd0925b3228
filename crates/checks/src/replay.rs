//! A run of an imported scenario against the responses that were recorded.

use model::{Finding, Kind, Method, Severity, result::RunResult, text::clipped, units};
use serde_json::Value;

use crate::verdict::decided;

const MOST_FINDINGS: usize = 100;
const VALUE_CHARS: usize = 80;

#[derive(Debug, Default)]
pub struct Replayed {
    pub compared: u64,
    /// Calls that have no counterpart with the same inputs in the recording.
    pub unmatched: u64,
    /// How many differences a second run showed to be random.
    pub random: u64,
    /// One for each method, type and place.
    pub changes: Vec<ChangedResponse>,
}

/// Its secrets are masked.
#[derive(Debug)]
pub struct ChangedResponse {
    pub provider: String,
    pub method: Method,
    /// The first resource or function that shows it, and how many do.
    pub urn: String,
    pub resources: usize,
    pub place: Place,
    pub old: Shown,
    pub new: Shown,
}

#[derive(Debug)]
pub enum Place {
    Property(String),
    /// A field of the response itself, such as `id`.
    Field(String),
}

#[derive(Debug)]
pub enum Shown {
    Absent,
    Unknown,
    Secret,
    Value(Value),
}

pub fn judge(mut run: RunResult, Replayed { compared, unmatched, random, changes }: &Replayed) -> RunResult {
    run.notes.push(format!("compared {} with the recording", units::counted(*compared, "response")));
    if *unmatched > 0 {
        run.notes.push(format!("the recording has no match for {}", units::counted(*unmatched, "call")));
    }
    if *random > 0 {
        run.notes.push(format!("ignored {} that changed from one run to the next", units::counted(*random, "value")));
    }
    if changes.len() > MOST_FINDINGS {
        let all = units::counted(changes.len() as u64, "changed path");
        run.notes.push(format!("only {MOST_FINDINGS} of {all} are listed"));
    }
    if *compared == 0 && run.findings.is_empty() {
        run.reason.get_or_insert_with(|| "no response could be compared with the recording".into());
    }
    let is_in_doubt = !changes.is_empty() && !run.left_behind.is_empty();
    if is_in_doubt {
        let reason = "responses differ, but a run that leaves resources is not repeated to learn which are random: \
                      end the steps with `destroy`, or skip those with --ignore";
        run.reason.get_or_insert(reason.into());
    }
    let severity = if is_in_doubt { Severity::Warning } else { Severity::Error };
    run.findings.extend(changes.iter().take(MOST_FINDINGS).map(|change| finding(change).with_severity(severity)));
    decided(run)
}

fn finding(ChangedResponse { provider, method, urn, resources, place, old, new }: &ChangedResponse) -> Finding {
    let (what, path) = match place {
        Place::Property(path) => (path.clone(), Some(path.clone())),
        Place::Field(field) => (format!("`{field}`"), None),
    };
    let [old, new] = [old, new].map(|shown| match shown {
        Shown::Absent => "absent".into(),
        Shown::Unknown => "unknown".into(),
        Shown::Secret => "secret".into(),
        Shown::Value(value) => clipped(&value.to_string(), VALUE_CHARS),
    });
    let message = format!("{provider} responds to {method} differently: {what} was {old}, and is {new}");
    let mut finding = Finding::new(Kind::Regression, message).with_count(*resources as u64);
    if *resources > 1 {
        finding.add_line(format!("the same holds for {} more of this type", resources - 1));
    }
    finding.with_process(Some(provider.clone())).with_method(*method).with_urn(Some(urn.clone())).with_path(path)
}

#[cfg(test)]
mod tests {
    use model::{Verdict, timeline::EventKind};

    use super::*;
    use crate::invented::*;

    fn changed() -> Replayed {
        let (place, old, new) = (Place::Property("size".into()), Shown::Value(2.into()), Shown::Absent);
        let change = ChangedResponse {
            provider: "aws".into(),
            method: Method::Create,
            urn: urn_of("a"),
            resources: 3,
            place,
            old,
            new,
        };
        Replayed { compared: 3, changes: vec![change], ..Replayed::default() }
    }

    #[test]
    fn a_changed_response_is_a_regression() {
        let result = judge(Invented::new().end_step(false).judge(), &changed());
        assert_eq!(result.verdict, Verdict::Fail);
        assert_says(&only(result.findings), "Create differently: size was 2, and is absent\nthe same holds for 2 more");
    }

    #[test]
    fn a_replay_that_compared_nothing_or_could_not_be_repeated_is_inconclusive() {
        assert_eq!(judge(Invented::new().end_step(false).judge(), &Replayed::default()).verdict, Verdict::Inconclusive);
        let left = EventKind::LeftBehind { urn: urn_of("a"), id: None };
        assert_eq!(
            judge(Invented::new().end_step(false).record(left).judge(), &changed()).verdict,
            Verdict::Inconclusive
        );
    }
}
