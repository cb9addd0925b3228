//! What became of each resource type in a `conform` step or a `fuzz` search.

use std::collections::BTreeMap;

use model::{
    result::TypeStatus,
    text::clipped,
    timeline::{History, LifeStage, WorkloadEvent},
    urn,
};

use crate::culprit;

/// Each type's status, with the reason unless it was tested.
pub fn statuses(history: &History) -> BTreeMap<String, (TypeStatus, Option<String>)> {
    let has_ended_early = !history.halts.is_empty() || culprit::of_run(history).is_some();
    let refusal = |type_token: &str| {
        let reason = history.workload.all().find_map(|fact| match fact {
            WorkloadEvent::Refused { method, urn, reason } if urn::type_of(urn) == type_token => {
                Some(format!("{method}: {}", clipped(&reason.split_whitespace().collect::<Vec<_>>().join(" "), 300)))
            }
            _ => None,
        });
        match reason {
            Some(reason) => (TypeStatus::Refused, Some(reason)),
            None if has_ended_early => (TypeStatus::Skipped, Some(why_not_reached(None))),
            None => (TypeStatus::Refused, Some("no resource of this type got as far as Create".into())),
        }
    };
    let mut statuses = BTreeMap::new();
    let mut skip = |type_token: &String, reason: String| {
        _ = statuses.insert(type_token.clone(), (TypeStatus::Skipped, Some(reason)))
    };
    for fact in history.workload.all() {
        match fact {
            WorkloadEvent::NotChosen { types } => {
                types.iter().for_each(|token| skip(token, "it was not chosen for this run".into()))
            }
            WorkloadEvent::NotReached { type_token, needs, .. } => skip(type_token, why_not_reached(needs.as_deref())),
            _ => {}
        }
    }
    for fact in history.workload.all() {
        let WorkloadEvent::Coverage { types, previews_only, .. } = fact else { continue };
        for coverage in types {
            let is_tested =
                coverage.reached.as_ref().is_some_and(|stages| *previews_only || stages.contains(&LifeStage::Create));
            statuses.insert(
                coverage.type_token.clone(),
                if is_tested { (TypeStatus::Tested, None) } else { refusal(&coverage.type_token) },
            );
        }
    }
    for (type_token, is_accepted) in history.fuzz.iter().flat_map(|summary| &summary.accepted_by_type) {
        statuses
            .insert(type_token.clone(), if *is_accepted { (TypeStatus::Tested, None) } else { refusal(type_token) });
    }
    statuses
}

pub fn why_not_reached(needs: Option<&str>) -> String {
    needs.map_or("the step ended before its turn".into(), |need| format!("it needs {need}, which was not created"))
}
