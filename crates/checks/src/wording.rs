//! Keeps a scenario's `expect` working after a message has been reworded.

use model::{Expectation, Finding, timeline::History};

/// Each phrase as it is now, and as it was when it was first released. They are replaced in this order.
const REWORDED: &[(&str, &str)] = &[
    ("is using all the CPU it can get", "wants the CPU all the time"),
    (", because the machine is busy)", ")"),
    (" deadline passed", " were up"),
    ("raise `limits.deadline` to give it more time", "`limits.deadline` gives it more"),
    ("with a message that is too large", "with too much"),
    ("before it was ready for calls", "before it served"),
    (" keeps using more ", " grows in "),
    (" is nested ", " nests "),
    (" levels deep, over", " deep, over"),
    (", but the scenario allows at most ", ", and may be at most "),
    ("the same holds for ", "and so for "),
    ("\nkept alive by:", "\nheld by:"),
    ("; files on their stacks: ", ", under: "),
    ("an output that failed with an exception", "an output that an exception has ended"),
    ("protobuf is the pure Python one, whose time doubles with each level of nesting", PURE_PROTOBUF),
    ("It continued after ", "It went on after "),
    ("does not accept a new connection", "takes no new connection"),
    ("its DiffConfig rejects the old configuration", "it objects to the old configuration"),
    ("the log ends in the middle of a resource's operation", "the operation stops in the middle of a resource"),
    ("\nseen ", "\nmet "),
    ("the load was a ramp, which never stays", "a ramp never stays"),
    ("that needs 500 calls", "it takes 500 calls"),
    ("calls queued up, and queued calls use memory too", "calls piled up, which takes memory too"),
    ("withheld the response to", "withheld an answer to"),
    ("which the engine did not ask for", "which nobody asked for"),
    ("in customTimeouts is not a duration", "in customTimeouts is no duration"),
    ("did not become ready for calls", "did not start to serve"),
    ("a resource that was not imported", "a resource that is no import"),
    ("this exceeds the limit of", "this passes the limit of"),
    ("Node gives its stack", "Node tells its stack"),
    ("more stacks than could be read in time", "more goroutines than it could print in time"),
    ("returned no inputs from the Read of an import", "gave no inputs for an import"),
    ("and continued to serve", "and went on serving"),
    ("the provider itself continued, and reported: ", "the provider itself went on, and said: "),
    ("gave two different responses", "gave two answers"),
    ("responded to Parameterize as package", "answered as package"),
    ("did not respond to", "did not answer"),
    ("responded to", "answered"),
    ("responds to", "answers"),
    ("the response ", "the answer "),
];
const PURE_PROTOBUF: &str = "protobuf is the pure one, which each level of nesting makes twice as slow";

/// A text for the result of this history. A log of the first release gives the result that it gave then.
pub fn for_history(history: &History, text: &str) -> String {
    if history.is_from_first_release() { as_first_released(text) } else { text.into() }
}

fn as_first_released(message: &str) -> String {
    REWORDED.iter().fold(message.to_owned(), |message, (now, then)| message.replace(now, then))
}

/// Whether the finding is what the scenario expects. Each text may be in today's words or in the earlier ones, or in a
/// line that is no longer shown.
pub fn meets(finding: &Finding, expectation: &Expectation) -> bool {
    let is_met_in_any_wording = || {
        let mut all = finding.clone();
        let now = format!("{}\n{}", finding.message, finding.omitted.join("\n"));
        all.message = format!("{now}\n{}", as_first_released(&now));
        expectation.is_met_by(&all)
    };
    finding.kind == expectation.kind && (expectation.is_met_by(finding) || is_met_in_any_wording())
}

#[cfg(test)]
mod tests {
    use model::{
        Kind, Method,
        timeline::{Direction, Size},
    };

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

    #[test]
    fn a_spin_names_only_a_large_or_deep_message_but_any_can_be_expected() {
        for (bytes, depth, is_shown) in [(85, 2, [false, false]), (MIB, 2, [true, false]), (85, 38, [false, true])] {
            let mut run = Invented::new();
            let texts = ["largest message: ", &format!("depth {depth}, the request of Check")];
            let aws = run.expect(Kind::Spin, &texts).provider("aws");
            let call = run.start_call(aws, Direction::To, Method::Check, "a", Size { bytes, depth, shape: None });
            let found = only(run.respond(call).halt(&[(aws, BUSY)]).findings());
            assert_eq!((texts.map(|text| found.message.contains(text)), found.expected), (is_shown, true));
        }
    }

    #[test]
    fn reworded_messages_read_as_they_did_in_the_first_release() {
        let mut run = Invented::new();
        (run.history.info.limits.deadline, run.history.info.limits.depth) =
            (std::time::Duration::from_secs(9), Some(3));
        let aws = run.provider("aws");
        let call = run.start_call(aws, Direction::To, Method::Check, "a", Size { bytes: 9, depth: 4, shape: None });
        let found = run.respond(call).halt(&[(aws, IDLE)]).findings();
        let headlines = found.iter().map(|found| super::as_first_released(found.message.lines().next().unwrap()));
        let first = [
            "the run's 9 s were up in the step `up`; `limits.deadline` gives it more",
            "the request of aws's Check nests 4 deep, over the limit of 3",
        ];
        assert_eq!(Vec::from_iter(headlines), first);
    }
}
