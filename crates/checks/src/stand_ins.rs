//! What was faked in a run, and what the user has to give: configuration, and perhaps canned responses.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Finding, Kind, Role, Severity,
    result::RunResult,
    timeline::{History, StandIn, Subject, Undecrypted},
    urn,
};
use serde_json::{Map, Value};

type Facts = indexmap::IndexSet<StandIn>;

/// How many tokens a note names. `faked` has them all.
const LISTED: usize = 8;
/// How many responses, and properties of each, are offered for pasting.
const OFFERED: usize = 4;
/// How each SDK, and Pulumi's YAML host, starts its complaint. The key follows in quotes.
const MISSING_KEY: &str = "issing required configuration variable '";
/// How Python, and Node or TypeScript, say that an import failed.
const FAILED_IMPORT: [&str; 3] = ["No module named", "Cannot find module", "Cannot find package"];

/// Adds to a result what its stand-ins mean for it.
pub fn amend(result: &mut RunResult, history: &History) {
    let facts = &history.stand_ins;
    if let Some(reason) = take_missing_config(result, history).or_else(|| take_missing_package(result, facts)) {
        result.reason.get_or_insert(reason);
    }
    let is_echoed = |urn: &str| entry_of(facts, urn::type_of(urn)).is_some();
    result.left_behind.retain(|left| !is_echoed(&left.urn));
    result.faked = BTreeSet::from_iter(facts.iter().filter_map(faked)).into_iter().map(Into::into).collect();
    result.notes.extend(config_notes(facts).into_iter().chain(echo_notes(facts)));

    // A Pulumi YAML program has no process, and fails in the engine.
    let program = history.processes.values().find(|one| one.role == Role::Program).map(|one| &one.name);
    let is_of_program = |finding: &&Finding| {
        (finding.kind, finding.severity, finding.process.as_ref()) == (Kind::Error, Severity::Error, program)
            && !finding.expected
    };
    result.notes.extend(result.findings.iter().find(is_of_program).and_then(|failure| advice(facts, &failure.message)));
}

/// A warning for each canned response that nothing used. A run that stopped early has one only for a response that is
/// under the wrong key. There is also one for assets that do not exist.
pub fn findings(history: &History) -> Vec<Finding> {
    let facts = &history.stand_ins;
    let is_complete = history.ended && !history.steps.is_empty() && history.steps.iter().all(|step| !step.failed);
    let unused = |fact: &StandIn| {
        let StandIn::Canned { subject, token } = fact else { return None };
        let is_use = |other: &StandIn| matches!(other, StandIn::CannedUsed { token: used, .. } if used == token);
        let was_asked = || facts.iter().filter_map(response).any(|(_, asked, _)| asked == token);
        if facts.iter().any(is_use) || !is_complete && !was_asked() {
            return None;
        }
        let mut message = format!("nothing used the canned response for {token}, under `{}`", subject.key());
        let name = |token: &str| token.rsplit(':').next().map(str::to_lowercase);
        match facts
            .iter()
            .filter_map(response)
            .filter(|(_, asked, _)| name(asked) == name(token))
            .max_by_key(|(_, asked, _)| *asked == token)
        {
            Some((asked_as, asked, _)) if asked == token => {
                message += &format!("\nit belongs under `{}`", asked_as.key())
            }
            Some((_, asked, _)) => message += &format!("\ndid you mean {asked}?"),
            None => {}
        }
        Some(Finding::new(Kind::Error, message).with_severity(Severity::Warning))
    };
    facts.iter().filter_map(unused).chain(missing_files(facts)).collect()
}

fn missing_files(facts: &Facts) -> Option<Finding> {
    let paths =
        facts.iter().filter_map(|fact| if let StandIn::MissingFile { path } = fact { Some(path) } else { None });
    let message = format!(
        "the program deploys files that do not exist, so `pulumi up` would fail: {}\n\
         this run took them to be empty; they may have to be built first",
        listed(paths)?
    );
    Some(Finding::new(Kind::Error, message).with_severity(Severity::Warning))
}

/// A program that stopped for lack of a configuration value has no fault, unless the scenario expects just that. If it
/// then hung instead of exiting, as Node 20.20 does while it prints that error, the hang stays as a warning.
fn take_missing_config(result: &mut RunResult, history: &History) -> Option<String> {
    let key_in = |text: &str| Some(text.split_once(MISSING_KEY)?.1.split_once('\'')?.0.to_owned());
    let (at, key) = result.findings.iter().enumerate().find_map(|(at, finding)| {
        let mut processes = history.processes.values().rev();
        let program = processes.find(|one| one.role == Role::Program && Some(&one.name) == finding.process.as_ref())?;
        let key = key_in(&finding.message).or_else(|| program.logged_errors.iter().find_map(|error| key_in(error)))?;
        let is_about_it = finding.kind == Kind::Error || key_in(&finding.message).is_some();
        (is_about_it && !finding.expected && history.cli.faults.is_empty() && history.cli.failure.is_none())
            .then_some((at, key))
    })?;
    if result.findings[at].kind == Kind::Error {
        result.findings.remove(at);
    } else {
        result.findings[at].severity = Severity::Warning;
    }
    Some(format!(
        "the program needs the configuration value {key}: give it with `--config {key}=VALUE`, in the stack's file, \
         or under a scenario's `config`"
    ))
}

/// Nor has one that failed to import something while the packages that it lists are not all installed.
fn take_missing_package(result: &mut RunResult, facts: &Facts) -> Option<String> {
    let (packages, command) = facts.iter().find_map(|fact| {
        if let StandIn::NotInstalled { packages, command } = fact { Some((listed(packages)?, command)) } else { None }
    })?;
    let is_failed_import = |line: &&str| FAILED_IMPORT.iter().any(|words| line.contains(words));
    let (at, complaint) = result.findings.iter().enumerate().find_map(|(at, finding)| {
        let complaint = finding.message.lines().find(is_failed_import)?.trim().to_owned();
        (finding.kind == Kind::Error && !finding.expected).then_some((at, complaint))
    })?;
    result.findings.remove(at);
    Some(format!("the project needs {packages}, which is not installed: run `{command}`\n{complaint}"))
}

type Sample = Map<String, Value>;

/// A response that was not the real one, with what was made up for it.
fn response(fact: &StandIn) -> Option<(Subject, &String, Option<&Sample>)> {
    match fact {
        StandIn::MadeUp { subject, token, sample } => Some((*subject, token, Some(sample))),
        StandIn::Untyped { subject, token } => Some((*subject, token, None)),
        _ => None,
    }
}

fn faked(fact: &StandIn) -> Option<&str> {
    match fact {
        StandIn::MadeUp { token, .. }
        | StandIn::Hollow { token, .. }
        | StandIn::Untyped { subject: Subject::Function, token } => Some(token),
        StandIn::OtherStack { .. } => Some("pulumi:pulumi:StackReference"),
        _ => None,
    }
}

/// The key under `providers` of the `echo` that served a token's package.
fn entry_of<'a>(facts: &'a Facts, token: &str) -> Option<&'a str> {
    facts.iter().find_map(|fact| match fact {
        StandIn::Echo { package, entry } if package == urn::package_of(token) => Some(&**entry),
        _ => None,
    })
}

/// "a, b and 3 more". None if there are none.
fn listed<T: AsRef<str> + Ord>(items: impl IntoIterator<Item = T>) -> Option<String> {
    let items = BTreeSet::from_iter(items);
    let shown = Vec::from_iter(items.iter().take(LISTED).map(T::as_ref)).join(", ");
    let rest = items.len().checked_sub(LISTED).filter(|rest| *rest > 0).map(|rest| format!(" and {rest} more"));
    (!items.is_empty()).then(|| shown + &rest.unwrap_or_default())
}

fn config_notes(facts: &Facts) -> Vec<String> {
    let (mut notes, mut secure) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for fact in facts {
        match fact {
            StandIn::Secure { key, cause } => secure.entry(*cause).or_default().push(key),
            StandIn::Environments { names } => notes.push(format!(
                "the stack's ESC environment{} was not opened: give the values that the program needs with --config",
                listed(names).map(|names| format!(" ({names})")).unwrap_or_default()
            )),
            StandIn::OtherStack { name, outputs } => notes.push(format!(
                "the stack {name} was not read, and {}. To give its real outputs, put `stacks: {{{}: {{KEY: VALUE}}}}` \
                 in the scenario",
                listed(outputs).map_or("had no outputs".into(), |keys| format!("these outputs were made up: {keys}")),
                Value::from(name.as_str())
            )),
            StandIn::NoStackFile { stack, others } => notes.push(format!(
                "the stack {stack} has no Pulumi.{stack}.yaml; those that have a file are {}",
                listed(others).unwrap_or_default()
            )),
            _ => {}
        }
    }
    notes.extend(secure.into_iter().map(|(cause, keys)| {
        let why = match cause {
            Undecrypted::NoSalt => {
                "only a stack with a passphrase can be decrypted here; give real values with --config"
            }
            Undecrypted::NoPassphrase => "to decrypt them, set PULUMI_CONFIG_PASSPHRASE",
            Undecrypted::WrongPassphrase => "the passphrase is not this stack's",
            Undecrypted::OtherKey => "they were not encrypted with this stack's key",
        };
        format!("placeholders replace the `secure:` values of {}: {why}", listed(keys).unwrap_or_default())
    }));
    notes
}

fn echo_notes(facts: &Facts) -> Vec<String> {
    let note = |start: &str, pick: &dyn Fn(&StandIn) -> Option<String>| {
        listed(facts.iter().filter_map(pick)).map(|list| format!("{start}: {list}"))
    };
    let responses = |is_function: bool, is_typed: bool| {
        move |fact: &StandIn| {
            let (subject, token, sample) = response(fact)?;
            ((subject == Subject::Function, sample.is_some()) == (is_function, is_typed)).then(|| token.clone())
        }
    };
    let notes = [
        note("echo replaced these providers, so none of their resources was really created or checked", &|fact| {
            if let StandIn::Echo { package, .. } = fact { Some(package.clone()) } else { None }
        }),
        note("echo repeated recorded responses for", &|fact| {
            if let StandIn::Recorded { token } = fact { Some(token.clone()) } else { None }
        }),
        note("echo made up the results of", &responses(true, true)),
        note("echo knew no result for these functions, and returned their arguments", &responses(true, false)),
        note("echo made up outputs of", &responses(false, true)),
        note("echo replaced these remote components with empty ones, without their real children", &|fact| {
            if let StandIn::Hollow { token, name } = fact { Some(format!("{name} ({token})")) } else { None }
        }),
    ];
    notes.into_iter().flatten().collect()
}

/// That the program may have failed for a fake's sake, and the YAML that would replace the likeliest fakes.
fn advice(facts: &Facts, failure: &str) -> Option<String> {
    let plain = |text: &str| text.replace('_', "").to_lowercase();
    let words: BTreeSet<_> = failure.split(|c: char| !c.is_alphanumeric() && c != '_').map(plain).collect();
    let is_named = |key: &str| words.contains(&plain(key));
    let mentions = |(key, value): &(&String, &Value)| {
        is_named(key) || value.as_object().is_some_and(|fields| fields.keys().any(|key| is_named(key)))
    };
    // By token, the latest: an update knows what a preview did not.
    let latest: BTreeMap<_, _> =
        facts.iter().filter_map(response).map(|(subject, token, sample)| (token, (subject, sample))).collect();
    let mut responses: Vec<_> = latest.into_iter().collect();
    responses.sort_by_key(|(token, (subject, sample))| {
        let is_mentioned = sample.is_some_and(|sample| sample.iter().any(|property| mentions(&property)));
        (!is_mentioned && !token.rsplit(':').next().is_some_and(is_named), sample.is_some(), *subject)
    });

    let mut offered = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (token, (subject, sample)) in responses.into_iter().take(OFFERED) {
        let mut properties: Vec<_> = sample.into_iter().flatten().collect();
        properties.sort_by_key(|property| !mentions(property));
        // A canned result is the whole result, while canned outputs are added to.
        properties.truncate(if subject == Subject::Function { usize::MAX } else { OFFERED });
        let lines = properties.iter().map(|(key, value)| format!("\n          {}: {value}", Value::from(key.as_str())));
        let body = if properties.is_empty() { " {}".into() } else { lines.collect::<String>() };
        let section = offered.entry(entry_of(facts, token)?).or_default().entry(subject.key()).or_default();
        section.push(format!("\n        {}:{body}", Value::from(token.as_str())));
    }
    let mut yaml = String::new();
    for (entry, sections) in &offered {
        yaml += &format!("\n    {}:\n      builtin: echo", Value::from(*entry));
        yaml.extend(sections.iter().map(|(key, responses)| format!("\n      {key}:{}", responses.concat())));
    }
    (!offered.is_empty()).then(|| {
        format!(
            "the program may have failed because echo's responses were not the real ones. To give it real values, \
             put this in the scenario and correct it:\n  providers:{yaml}"
        )
    })
}
