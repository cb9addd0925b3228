//! A finding of `conform` as an ordinary scenario with one resource, from which a Pulumi YAML project can be made.

use model::{
    Finding, Kind, Method, Rule,
    timeline::{History, Violation},
    tree, urn,
};
use serde_json::Value;

use super::{
    Request,
    batch::{Batch, Case, Operation::*},
    cases::revised,
};
use crate::analyses::provider_schema::arbitrary::{secret, unknown};

/// Stands in for a secret that a probe has planted.
const PLANTED: &str = "canary0planted0secret";

/// None for a finding that takes calls which no `pulumi` command makes in a row, or that is about no sample.
pub fn scenario_of(finding: &Finding, history: &History, request: &Request) -> Option<Value> {
    let (name, is_orphan) = (finding.urn.as_deref().map(urn::name_of), finding.kind == Kind::Orphan);
    let sample = if is_orphan { request.samples.0.first()?.1 } else { request.samples.0.get(name?)? };
    let inputs = revised(&sample.inputs, 1);
    let is_it = |urn: &str, path: &Option<String>| Some(urn) == finding.urn.as_deref() && *path == finding.path;
    let mut violations = history.rule_breaks.iter().filter(|one| is_it(&one.urn, &one.path)).map(|one| &one.violation);
    let violation = violations.find(|violation| Some(violation.rule()) == finding.rule);
    let place = tree::places(&inputs).find(|(place, _)| Some(&place.path) == finding.path.as_ref());
    let probed = place.and_then(|(place, old)| {
        let new = match violation? {
            Violation::UnknownRefused { .. } => unknown(),
            Violation::SecretRefused { .. } => secret(old.clone()),
            Violation::SecretInText { .. } if old.is_string() => secret(PLANTED.into()),
            Violation::BadInputCrash { value } => serde_json::from_str(value).unwrap_or(secret(PLANTED.into())),
            _ => return None,
        };
        Some(place.replaced(&inputs, new))
    });
    let is_in = |methods: &[Method]| methods.iter().any(|method| finding.method.as_deref() == Some(method.name()));
    let (operations, inputs) = match probed {
        Some(probed) if is_in(&[Method::Diff, Method::Update]) => (vec![Up, Preview], vec![inputs, probed]),
        Some(probed) => (vec![Preview], vec![probed]),
        None if !is_shown_by_a_life_cycle(finding) => return None,
        None if request.preview_only || is_orphan || is_in(&[Method::Check]) => (vec![Preview], vec![inputs]),
        None => {
            let (changed, same) = (revised(&sample.inputs, 2), || Value::Null);
            (vec![Up, Again, Refresh, Again, Up, Again], vec![inputs, same(), same(), same(), changed, same()])
        }
    };
    Some(
        Batch { operations, cases: vec![Case { token: sample.token.clone(), inputs, is_well_typed: true }] }
            .document(request),
    )
}

fn is_shown_by_a_life_cycle(finding: &Finding) -> bool {
    match finding.rule {
        Some(Rule::ImportWithoutInputs) => false,
        Some(rule) => rule.is_enforced() || matches!(rule, Rule::SecretLeak | Rule::PerpetualDiff),
        None => matches!(finding.kind, Kind::Crash | Kind::Error | Kind::Spin | Kind::Blocked | Kind::Orphan),
    }
}
