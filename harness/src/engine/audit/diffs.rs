//! `perpetual-diff` and `upgrade-diff`: a change that nobody asked for.

use model::{Method, Rule};
use pulumi_stress_proto::{Bag, rpc::DiffResponse};

use crate::engine::{Deployment, diff, provider::Provider, state::State};

/// What a resource was last brought into line with. Whoever asks the same again should get no change.
#[derive(Clone, Debug)]
pub struct Asked {
    /// As the program gave them, before Check.
    pub inputs: Bag,
    /// [`Provider::setting`].
    pub setting: [u8; 32],
}

/// The properties that a Diff names.
pub fn changed_paths(diff: &DiffResponse) -> Vec<&str> {
    let lists =
        [diff.detailed_diff.keys().collect::<Vec<_>>(), diff.diffs.iter().collect(), diff.replaces.iter().collect()];
    lists.into_iter().find(|paths| !paths.is_empty()).into_iter().flatten().map(String::as_str).collect()
}

/// Peers order keys as they like.
fn mean_the_same(a: &Bag, b: &Bag) -> bool {
    a == b || a.decode().is_ok_and(|a| b.decode().is_ok_and(|b| a == b))
}

impl Deployment {
    /// Judges the Diff between `old` and `new`. None stands for a replacement that the provider's DiffConfig wants.
    pub(in crate::engine) fn audit_diff(
        &self,
        provider: &Provider,
        old: &State,
        new: &State,
        diff: Option<&DiffResponse>,
    ) {
        let (Some(before), Some(now)) = (&old.asked, &new.asked) else { return };
        let is_upgrade = self.ledger.lock().is_upgrade;
        let is_comparable = is_upgrade || diff.is_some() && before.setting == now.setting;
        if diff.is_some_and(|diff| !diff::has_changes(diff))
            || !is_comparable
            || !provider.configured
            || old.unfinished
            || old.options.ignore_changes != new.options.ignore_changes
            || !mean_the_same(&before.inputs, &now.inputs)
        {
            return;
        }
        let (rule, occasion) = match is_upgrade {
            true => (Rule::UpgradeDiff, "after the upgrade, although its inputs are the same"),
            false => (Rule::PerpetualDiff, "although neither its inputs nor the provider's configuration have changed"),
        };
        match diff {
            Some(diff) => provider.unasked_change(rule, &new.urn, diff, occasion),
            None => {
                let problem = format!("wants to replace a resource {occasion}: it objects to the old configuration");
                provider.plugin.breach(rule, Method::DiffConfig, &new.urn, None, &problem);
            }
        }
    }

    /// Judges the Diff of a refresh that found a change. That is drift, unless nothing can have drifted.
    pub(in crate::engine) fn audit_drift(&self, provider: &Provider, old: &State, read: &State, diff: &DiffResponse) {
        let is_unchanged = || mean_the_same(&old.inputs, &read.inputs) && mean_the_same(&old.outputs, &read.outputs);
        let is_settled = !old.unfinished && old.asked.as_ref().is_some_and(|asked| asked.setting == provider.setting);
        if is_settled && (self.engine.audit.is_conforming() || is_unchanged()) {
            let occasion = "in a refresh, although nothing has touched it";
            provider.unasked_change(Rule::PerpetualDiff, &old.urn, diff, occasion);
        }
    }
}

impl Provider {
    pub(in crate::engine) fn unasked_change(&self, rule: Rule, urn: &str, diff: &DiffResponse, occasion: &str) {
        let paths = changed_paths(diff);
        let verb = if diff::asks_to_replace(diff) { "replace" } else { "update" };
        let mut problem = format!("wants to {verb} a resource {occasion}");
        if paths.len() > 1 {
            problem += &format!("\nchanged: {}", model::text::clipped(&paths.join(", "), 300));
        }
        self.plugin.breach(rule, Method::Diff, urn, paths.first().map(ToString::to_string), &problem);
    }
}
