//! Words a [`RuleBreak`]. docs/rules.md explains each rule.

use model::{
    Finding,
    text::clipped,
    timeline::{History, Occasion, Outlet, RuleBreak, Violation},
};

pub fn finding(history: &History, broken: &RuleBreak) -> Finding {
    let (rule, name) = (broken.violation.rule(), history.name_of(broken.process));
    let mut finding = Finding::new(rule.kind(), format!("{name} {}", problem(broken)))
        .with_rule(Some(rule))
        .with_severity(rule.severity())
        .with_process(Some(name.into()))
        .with_method(broken.method)
        .with_urn(Some(broken.urn.clone()))
        .with_path(broken.path.clone());
    crate::waivers::waive(std::slice::from_mut(&mut finding), &history.info.waivers);
    finding
}

/// The part of a long text in which the first secret was.
fn around_secret(text: &str) -> String {
    let before = text.find("[secret]").map_or("", |at| &text[..at]);
    let start = before.char_indices().rev().nth(200).map_or(0, |(at, _)| at);
    format!("{}{}", if start > 0 { "…" } else { "" }, clipped(&text[start..], 300))
}

fn problem(RuleBreak { method, path, violation, .. }: &RuleBreak) -> String {
    let method = method.map(|method| method.to_string()).unwrap_or_default();
    match violation {
        Violation::MissingId => "responded to Create without an ID".into(),
        Violation::UnknownOutput => {
            format!("responded to {method} with an unknown value, which only a preview may hold")
        }
        Violation::UndefinedValue => format!("responded to {method} with a special value that Pulumi does not define"),
        Violation::ImportWithoutInputs => "returned no inputs from the Read of an import".into(),
        Violation::ChangedVersion { sent, returned } => {
            format!("changed its version from {sent} to {returned} in CheckConfig")
        }
        Violation::WrongPackage { wanted, returned } => {
            format!("responded to Parameterize as package {returned:?}, not {wanted:?}")
        }
        Violation::ComponentWithoutSecrets => "does not accept secrets, so Pulumi refuses its components".into(),
        Violation::UnregisteredComponent { returned } => {
            format!("responded to Construct with {returned:?}, which it never registered")
        }
        Violation::UnaskedChange { occasion, replaces, changed } => {
            let verb = if *replaces { "replace" } else { "update" };
            let mut problem = format!("wants to {verb} a resource {}", when(*occasion));
            if changed.len() > 1 {
                problem += &format!("\nchanged: {}", clipped(&changed.join(", "), 300));
            }
            problem
        }
        Violation::OldConfigRefused => {
            format!(
                "wants to replace a resource {}: its DiffConfig rejects the old configuration",
                when(Occasion::Upgrade)
            )
        }
        Violation::SecretInResponse { input } => {
            format!("responded to {method} with the secret input `{input}` in plain text")
        }
        Violation::SecretInText { outlet, text } => {
            let outlet = match outlet {
                Outlet::Output => "its output".into(),
                Outlet::Log => "a log message".into(),
                Outlet::Error => format!("the error of {method}"),
                Outlet::Failure => format!("a failure of {method}"),
            };
            format!("revealed a secret input in {outlet}\n{}", around_secret(text.trim()))
        }
        Violation::BadInputCrash { value } => {
            format!("was given {value} for `{}`, and should have refused it", path.as_deref().unwrap_or_default())
        }
        Violation::WrongPreview => format!("previewed {method} with a value that the result does not have"),
        Violation::UnstableCheck => "gave two different responses to the same Check with the same random seed".into(),
        Violation::UnknownRefused { reason } => {
            format!("failed {method} in a preview, because an input is unknown: {reason}")
        }
        Violation::SecretRefused { reason } => {
            format!("failed {method} in a preview, because an input is a secret: {reason}")
        }
        Violation::Vanished => "says that a resource is gone, straight after creating it".into(),
        Violation::NotFoundByImport => "cannot find a resource by the ID that its Create gave".into(),
        Violation::StillThere => "still finds a resource after its Delete succeeded".into(),
    }
}

fn when(occasion: Occasion) -> &'static str {
    match occasion {
        Occasion::Repeat => "although neither its inputs nor the provider's configuration have changed",
        Occasion::Upgrade => "after the upgrade, although its inputs are the same",
        Occasion::Refresh => "in a refresh, although nothing has touched it",
        Occasion::Import => "straight after importing it with the inputs that made it",
    }
}
