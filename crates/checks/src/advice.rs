//! What to do about a run's findings. It is printed after them, and is no part of the stored result.

use indexmap::IndexSet;
use model::{Finding, Kind, Observation, Rule, Severity, result::RunResult};

const MOST_STEPS: usize = 5;

/// Whole sentences, the most useful first. Warnings get advice only if nothing has failed the run.
pub fn next_steps(run: &RunResult) -> Vec<String> {
    let open = || run.findings.iter().filter(|finding| !finding.expected && finding.waived.is_none());
    let worst = open().map(|finding| finding.severity).min();
    let open = Vec::from_iter(open().filter(|finding| Some(finding.severity) == worst));
    let mut steps: IndexSet<_> = open.iter().filter_map(|finding| remedy(run, finding)).take(MOST_STEPS).collect();
    if !run.missing.is_empty() {
        steps.insert("If the fault has been fixed, remove it from the scenario's `expect`.".into());
    }
    steps.extend(open.first().filter(|_| worst == Some(Severity::Error)).and_then(|first| command(run, first)));
    steps.into_iter().collect()
}

/// What to change, or where to look. None where the finding's own message says that.
fn remedy(run: &RunResult, finding: &Finding) -> Option<String> {
    if let Some(rule) = finding.rule {
        return Some(format!("{} To accept it for now, pass `--waive {rule}=REASON`.", for_rule(rule)));
    }
    let look = finding.site.as_deref().map(within_module).map(|site| match finding.kind {
        Kind::Spin => format!("Look for a loop or a slow algorithm at {site}."),
        Kind::Growth => format!("Make the goroutines at {site} end with their call."),
        _ => format!("Start with the code at {site}."),
    });
    let is_scenario = run.observed.is_none();
    let advice = match finding.kind {
        Kind::Spin if finding.severity == Severity::Warning => None,
        Kind::Spin if is_scenario => Some("If the work is only slow, give it longer with `--limit spin=TIME`."),
        Kind::Spin if run.observed == Some(Observation::Watch) => Some("If the work is only slow, raise `--stall`."),
        Kind::Blocked if look.is_none() && !finding.evidence.is_empty() => {
            Some("To see what it waits for, read the evidence files.")
        }
        Kind::Crash | Kind::Error if look.is_none() && !finding.evidence.is_empty() => {
            Some("For the details, read the evidence files.")
        }
        Kind::Memory => Some("If it needs that much memory, raise the limit with `--limit memory=SIZE`."),
        Kind::PromiseLeak if look.is_none() => Some("Look for an output or a promise that never resolves."),
        Kind::KeepAlive => Some(
            "Close what keeps the process alive, such as a signal handler, a server or a timer. If it is only slow to \
             exit, pass `--limit exit=TIME`.",
        ),
        Kind::Orphan => Some(
            "Make the process end its children before it exits. To accept this for now, pass `--waive orphan=REASON`.",
        ),
        Kind::Growth => Some("To rule out a cache that is still filling, run a longer load."),
        Kind::MessageSize => Some("Split the resource, or pass the large value as an asset."),
        Kind::Depth => Some("Flatten the value, or pass it as a JSON string."),
        Kind::CancelIgnored => Some("Make long calls return when Cancel arrives."),
        Kind::Budget if finding.severity == Severity::Error => {
            Some("If this cost is acceptable, raise the scenario's `budget`.")
        }
        Kind::Scaling => Some("If this growth is acceptable, change the scenario's `scaling`."),
        // Only a replay's regressions are about one resource.
        Kind::Regression if finding.urn.is_some() => Some("If a property may differ, pass `--ignore PATH`."),
        Kind::Regression => Some("If the change is intended, make these results the new baseline."),
        _ => None,
    };
    look.into_iter().chain(advice.map(Into::into)).reduce(|look, advice| format!("{look} {advice}"))
}

/// A site in a Go module is named from that module's root: what precedes it is a long path and a version.
fn within_module(site: &str) -> &str {
    let rest = site.split_once("@v").and_then(|(_, rest)| rest.split_once('/')).filter(|_| site.contains(".go:"));
    rest.map_or(site, |(_, path)| path)
}

/// The command that tells more about the first finding.
fn command(run: &RunResult, first: &Finding) -> Option<String> {
    let has_profile = run.processes.iter().any(|process| !process.hottest.is_empty());
    let text = match (run.observed, first.kind) {
        (Some(Observation::GrpcLog), _) => "To send the same calls again, make a scenario with `pulumi-stress import`.",
        (Some(_), _) => return None,
        (None, Kind::Regression) if first.urn.is_some() => return None,
        (None, Kind::Regression) if has_profile => {
            "For a flame graph of the difference, use `pulumi-stress report --format html` on these results."
        }
        (None, Kind::Regression) => "To name the functions that got slower, run both sides with `--profile`.",
        (None, Kind::Spin | Kind::Blocked | Kind::Crash | Kind::Memory) if run.resources > 1 => {
            "To find the smallest scenario that still shows this, use `pulumi-stress shrink`."
        }
        (None, _) => return None,
    };
    Some(text.into())
}

fn for_rule(rule: Rule) -> &'static str {
    match rule {
        Rule::MissingId => "Return an ID from Create.",
        Rule::UnknownOutput => "Return unknown values only in a preview.",
        Rule::UndefinedValue => "Use only the signatures that Pulumi defines for special values.",
        Rule::ImportWithoutInputs => "Return the resource's inputs from Read.",
        Rule::ChangedVersion => "Return `version` from CheckConfig unchanged.",
        Rule::WrongPackage => "Return the requested package name from Parameterize.",
        Rule::ComponentWithoutSecrets => "Declare that the provider accepts secrets.",
        Rule::UnregisteredComponent => "Register the component before Construct returns its URN.",
        Rule::PerpetualDiff => "Make Diff compare values in the form in which the provider stores them.",
        Rule::UpgradeDiff => "Make Diff and DiffConfig accept the state that the old version wrote.",
        Rule::SecretLeak => "Mark every output that holds a secret input as secret, and keep secrets out of messages.",
        Rule::BadInputCrash => "Check that input's type, and report a wrong one in Check's `failures`.",
        Rule::WrongPreview => "In a preview, return an unknown for any value that is not certain.",
        Rule::UnstableCheck => "Derive generated values from Check's `randomSeed`.",
        Rule::UnknownRefused => "Skip the validation of unknown values in a preview.",
        Rule::SecretRefused => "Unwrap secrets before validating inputs.",
        Rule::Vanished => "Make Create wait until Read can find the resource.",
        Rule::LossyImport => "Make Read rebuild all the inputs from the ID alone.",
        Rule::StillThere => "Make Delete wait until the resource is gone, and Read then return no ID.",
        _ => "Make the provider follow the rule.",
    }
}
