//! For any mix of faults, noise and `expect`, a run passes only if each fault is expected.

use model::{
    Kind, Method, Verdict,
    timeline::{Cause, EventKind, ProcessId},
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::invented::*;

const ERRORS: [&str; 4] = ["quota exceeded", "nil pointer in tags", "HTTP 403", "HTTP 500"];
const METHODS: [Method; 3] = [Method::Create, Method::Update, Method::Delete];

/// Calls that fail with one of `ERRORS`, each for a resource of its own.
#[derive(Clone, Debug)]
struct Errors {
    text: &'static str,
    method: Method,
    count: u64,
}

/// How the step that has the errors ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Orderly,
    Crash,
    Spin,
    /// It is orderly, but a Delete fails in the clean-up.
    DeleteFails,
}

#[derive(Clone, Debug)]
struct Plan {
    /// Errors that a program catches in an earlier step: how many, and of how many different texts.
    noise: (u64, u64),
    errors: Vec<Errors>,
    ending: Ending,
    expected_errors: Vec<&'static str>,
    is_ending_expected: bool,
}

fn plans() -> impl Strategy<Value = Plan> {
    use proptest::sample::{select, subsequence};
    let errors = (select(&ERRORS[..]), select(&METHODS[..]), select(&[1, 2, 250][..]));
    let errors =
        proptest::collection::vec(errors.prop_map(|(text, method, count)| Errors { text, method, count }), 0..4);
    let noise = (select(&[0, 3, 250, 1_100][..]), select(&[1, 2_000][..]));
    let endings = select(&[Ending::Orderly, Ending::Crash, Ending::Spin, Ending::DeleteFails][..]);
    (noise, errors, endings, subsequence(&ERRORS[..], 0..=4), any::<bool>()).prop_map(
        |(noise, errors, ending, mut expected_errors, is_ending_expected)| {
            // An expectation that nothing meets would fail the run by itself, and so hide a false pass.
            expected_errors.retain(|text| errors.iter().any(|errors| errors.text == *text));
            Plan { noise, errors, ending, expected_errors, is_ending_expected }
        },
    )
}

fn end(run: &mut Invented, aws: ProcessId, ending: Ending) {
    match ending {
        Ending::Orderly => {}
        Ending::Crash => {
            let call = run.call(aws, Method::Check, "last");
            run.exit(aws, 2).fail(call, Cause::Lost, "connection reset");
        }
        Ending::Spin => _ = run.halt(&[(aws, BUSY)]),
        Ending::DeleteFails => {
            let again = run.clean_up().provider("aws");
            run.refuse(again, Method::Delete, "made", "still in use");
        }
    }
    run.end_step(true);
}

fn play(plan: &Plan) -> Invented {
    let mut run = Invented::new();
    plan.expected_errors.iter().for_each(|text| _ = run.expect(Kind::Error, &[text]));
    match plan.ending {
        Ending::Crash if plan.is_ending_expected => _ = run.expect(Kind::Crash, &[]),
        Ending::Spin if plan.is_ending_expected => _ = run.expect(Kind::Spin, &[]),
        Ending::DeleteFails if plan.is_ending_expected => _ = run.expect(Kind::Error, &["still in use"]),
        _ => {}
    }
    let aws = run.provider("aws");
    for number in 0..plan.noise.0 {
        let text = format!("no image {}", number % plan.noise.1);
        run.refuse(aws, Method::Invoke, "lookup", &text).record(EventKind::Note { text });
    }
    run.end_step(false).step("up");
    for (group, Errors { text, method, count }) in plan.errors.iter().enumerate() {
        for name in (0..*count).map(|number| format!("thing-{group}-{number}")) {
            run.refuse(aws, *method, &name, &format!("cannot change {name}: {text}"));
        }
    }
    end(&mut run, aws, plan.ending);
    run
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_failed_step_passes_only_if_all_its_faults_are_expected_and_each_is_counted(plan in plans()) {
        let result = play(&plan).judge();
        let has_cause = !plan.errors.is_empty() || matches!(plan.ending, Ending::Crash | Ending::Spin);
        let is_all_expected = plan.errors.iter().all(|errors| plan.expected_errors.contains(&errors.text))
            && (plan.is_ending_expected || plan.ending == Ending::Orderly);
        prop_assert_eq!(result.verdict, if has_cause && is_all_expected { Verdict::Pass } else { Verdict::Fail });

        let counts = |text: &str| {
            let found = result.findings.iter().filter(|finding| finding.message.contains(text));
            Vec::from_iter(found.map(|finding| finding.count.unwrap_or(1)))
        };
        prop_assert_eq!(counts("no image").iter().sum::<u64>(), plan.noise.0);
        for text in ERRORS {
            let planted = || plan.errors.iter().filter(|errors| errors.text == text);
            let methods = METHODS.iter().filter(|method| planted().any(|errors| errors.method == **method)).count();
            let total: u64 = planted().map(|errors| errors.count).sum();
            prop_assert_eq!((counts(text).len(), counts(text).iter().sum::<u64>()), (methods, total));
        }
    }
}
