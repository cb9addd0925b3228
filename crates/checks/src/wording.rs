//! Keeps a scenario's `expect` working after a message has been reworded.

use model::{Expectation, Finding};

/// Each phrase as it is now, and as the first release had it.
const REWORDED: &[(&str, &str)] = &[
    ("is using all the CPU it can get", "wants the CPU all the time"),
    (", because the machine is busy)", ")"),
    ("did not respond to", "did not answer"),
    ("responded to", "answered"),
    ("responds to", "answers"),
    ("the response ", "the answer "),
];

pub fn as_first_released(message: &str) -> String {
    REWORDED.iter().fold(message.to_owned(), |message, (now, then)| message.replace(now, then))
}

/// Whether the finding is what the scenario expects, in today's words or in the earlier ones.
pub fn meets(finding: &Finding, expectation: &Expectation) -> bool {
    let is_met_as_first_released = || {
        let mut earlier = finding.clone();
        earlier.message = as_first_released(&finding.message);
        expectation.is_met_by(&earlier)
    };
    finding.kind == expectation.kind && (expectation.is_met_by(finding) || is_met_as_first_released())
}

#[cfg(test)]
mod tests {
    use model::Kind;

    use crate::invented::*;

    #[test]
    fn an_expectation_in_the_words_of_either_release_is_met() {
        for (text, is_met) in [("CPU all the time (30% of a core)", true), ("machine is busy", true), ("idle", false)] {
            let mut run = Invented::new();
            let aws = run.expect(Kind::Spin, &[text]).provider("aws");
            run.halt(&[(aws, Usage { cores: 0.3, queued: 0.7, ..IDLE })]);
            assert_eq!(only(run.findings()).expected, is_met, "{text}");
        }
    }
}
