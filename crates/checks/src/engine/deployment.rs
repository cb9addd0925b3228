//! Words an [`EngineEvent`].

use std::cmp::Reverse;

use model::{
    Finding, Kind, Method, Severity, seconds,
    text::clipped,
    timeline::{EngineEvent, History, InputFailure, StandIns, WhyEncrypted},
    units::counted,
};

use crate::culprit;

const LISTED_FAILURES: usize = 10;

pub fn finding(history: &History, fact: &EngineEvent) -> Option<Finding> {
    let of = |process, kind, problem: String| {
        let name = history.name_of(process);
        Finding::new(kind, format!("{name} {problem}")).with_process(Some(name.into()))
    };
    Some(match fact {
        EngineEvent::Rejected { urn, error } => Finding::new(Kind::Error, error).with_urn(urn.clone()),
        EngineEvent::InputsRefused { process, method, urn, failures } => {
            let reasons: Vec<_> = failures.iter().take(LISTED_FAILURES).map(reason).collect();
            let path = failures.first().map(|first| first.property.clone()).filter(|path| !path.is_empty());
            of(*process, Kind::Error, format!("refused the inputs in {method}: {}", reasons.join("\n")))
                .with_method(*method)
                .with_urn(Some(urn.clone()))
                .with_path(path)
        }
        EngineEvent::NoPort { process, first_line: None } => {
            of(*process, Kind::Error, "closed its output without printing a port".into())
        }
        EngineEvent::NoPort { process, first_line: Some(line) } => {
            let problem = format!(
                "printed {:?} where its port should be; the first line of its output must be that number alone",
                clipped(line, 200)
            );
            of(*process, Kind::Error, problem)
        }
        EngineEvent::NotListening { process, port, error } => {
            of(*process, Kind::Error, format!("printed port {port}, but does not listen on 127.0.0.1:{port}: {error}"))
        }
        EngineEvent::ChildDied { process, executable, method, urn, error } => {
            // One finding, for the call that fits the crash best.
            let fit = culprit::fit(history.processes.get(process)?);
            let best = culprit::ended_by_child(history, *process).min_by_key(|(call, _)| Reverse(fit(*call)));
            best.is_none_or(|(_, best)| best == fact).then_some(())?;
            let mut problem = format!("lost its child {executable}, which died");
            problem.extend(method.map(|method| format!(" during {method} or before it")));
            problem.extend(
                error.iter().map(|error| {
                    format!("\nthe provider itself continued, and reported: {}", clipped(error.trim(), 600))
                }),
            );
            let finding = of(*process, Kind::Crash, problem).with_method(*method).with_urn(urn.clone());
            let finding = finding.with_evidence(history.processes.get(process)?);
            let cause = format!("{executable} {:?}", finding.site);
            finding.with_cause(cause)
        }
        EngineEvent::InputNotInSchema { type_token, input, similar } => {
            let hint = similar.as_ref().map(|similar| format!("; did you mean `{similar}`?")).unwrap_or_default();
            Finding::new(Kind::Contract, format!("the schema of {type_token} has no input `{input}`{hint}"))
                .with_severity(Severity::Warning)
                .with_path(Some(input.clone()))
        }
        EngineEvent::CancelUnanswered { process, waited_us } => {
            let problem = format!("did not respond to Cancel within the {} s that Pulumi waits", seconds(*waited_us));
            of(*process, Kind::CancelIgnored, problem).with_severity(Severity::Warning).with_method(Method::Cancel)
        }
        EngineEvent::UncaughtException { process, lines, site, file } => of(
            *process,
            Kind::Error,
            format!("had an uncaught exception, and continued to serve\n{}", lines.join("\n")),
        )
        .with_severity(Severity::Warning)
        .with_site(site.clone())
        .with_files(Vec::from_iter(file.clone())),
        _ => return None,
    })
}

fn reason(InputFailure { property, reason }: &InputFailure) -> String {
    if property.is_empty() { reason.clone() } else { format!("{property}: {reason}") }
}

pub fn note(history: &History, fact: &EngineEvent) -> Option<String> {
    Some(match fact {
        EngineEvent::NotMeasured { process, port } => format!(
            "the CPU time and memory of {} are not measured, and a spin would look like a wait: port {port} is not \
             held by a separate process that you can see",
            history.name_of(*process)
        ),
        EngineEvent::OtherVersion { process, found, wanted } => format!(
            "{} says that it is version {found}, not the {wanted} that the scenario names. A provider on PATH comes \
             first, unless PULUMI_IGNORE_AMBIENT_PLUGINS=true",
            history.name_of(*process)
        ),
        EngineEvent::HookNotRegistered { name } => {
            format!("the hook {name} was skipped: no running program has registered it")
        }
        EngineEvent::HookErrorIgnored { name, error } => format!("the hook {name} failed: {error}"),
        EngineEvent::OptionIgnored { option } => format!("the option {option} has no effect in the harness"),
        EngineEvent::Unhealthy { urn, reasons } => {
            format!("Read says that {urn} is unhealthy, so the next `up` updates it: {}", reasons.join("; "))
        }
        EngineEvent::ImportNeedsReplacement { urn } => {
            format!("{urn} would be replaced, which `up` refuses for as long as it has the option `import`")
        }
        EngineEvent::DebuggerAwaited { message } => format!("waiting for a debugger: {message}"),
        EngineEvent::ProtectedKept { needed: 0, .. } => "protected resources were not deleted".into(),
        EngineEvent::ProtectedKept { protected: 0, needed } => {
            format!("kept {} that others need, which this run must not delete", counted(*needed, "resource"))
        }
        EngineEvent::ProtectedKept { needed, .. } => {
            format!("protected resources were not deleted, nor {} that they need", counted(*needed, "resource"))
        }
        EngineEvent::JournalUnwritable { error } => format!("`cleanup` could not finish for this run: {error}"),
        EngineEvent::JournalKept => "`pulumi-stress cleanup` tries again to delete what is left".into(),
        EngineEvent::PendingOperations { count, first } => {
            let listed: Vec<_> = first.iter().map(|(operation, urn)| format!("{operation} {urn}")).collect();
            format!(
                "the state has {}, so it may not match what exists. Pulumi was interrupted while {}",
                counted(*count, "pending operation"),
                listed.join(", ")
            )
        }
        EngineEvent::StandIns(StandIns { count, why }) => {
            let why = match why {
                WhyEncrypted::NoPassphrase => "PULUMI_CONFIG_PASSPHRASE is not set".into(),
                WhyEncrypted::WrongPassphrase => "PULUMI_CONFIG_PASSPHRASE is not the stack's".into(),
                WhyEncrypted::OtherProvider(kind) => format!("its secrets provider is `{kind}`"),
            };
            format!(
                "stand-ins replace {} of the state, so a Diff may see changes that are not real: {why}. \
                 `pulumi stack export --show-secrets` writes them in plain text",
                counted(*count, "encrypted secret")
            )
        }
        _ => return None,
    })
}
