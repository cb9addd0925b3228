//! `perpetual-diff` and `upgrade-diff`: a change that nobody asked for.

use model::{
    Method,
    timeline::{Occasion, Violation},
};
use pulumi_stress_proto::{Bag, rpc::DiffResponse};

use crate::engine::{Observer, diff, provider::Provider, state::State};

/// Of the properties that a Diff names, this many are recorded.
const MOST_PATHS: usize = 150;

/// Which changes count as unasked for. Whoever asks for the same again should get no change.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum UnaskedChanges {
    /// Those with the same inputs, from the same provider with the same configuration.
    #[default]
    SameProvider,
    /// Those with the same inputs, whatever the provider has become.
    AcrossUpgrade,
    /// Also any that a refresh finds, since the resources are too new to have drifted.
    NothingDrifts,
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

impl Observer for UnaskedChanges {
    fn diffed(&self, provider: &Provider, old: &State, new: &State, diff: Option<&DiffResponse>) {
        let (Some(before), Some(now)) = (&old.requested, &new.requested) else { return };
        let is_upgrade = *self == Self::AcrossUpgrade;
        let is_comparable = is_upgrade || diff.is_some() && before.config_digest == now.config_digest;
        if diff.is_some_and(|diff| !diff::has_changes(diff))
            || !is_comparable
            || !provider.configured
            || old.unfinished
            || old.options.ignore_changes != new.options.ignore_changes
            || !mean_the_same(&before.inputs, &now.inputs)
        {
            return;
        }
        let occasion = if is_upgrade { Occasion::Upgrade } else { Occasion::Repeat };
        match diff {
            Some(diff) => record_unasked_change(provider, &new.urn, diff, occasion),
            None => _ = provider.plugin.broke(Violation::OldConfigRefused, Method::DiffConfig, &new.urn, None),
        }
    }

    fn drifted(&self, provider: &Provider, old: &State, read: &State, diff: &DiffResponse) {
        let is_unchanged = || mean_the_same(&old.inputs, &read.inputs) && mean_the_same(&old.outputs, &read.outputs);
        let has_same_config = old.requested.as_ref().is_some_and(|last| last.config_digest == provider.config_digest);
        if !old.unfinished && has_same_config && (*self == Self::NothingDrifts || is_unchanged()) {
            record_unasked_change(provider, &old.urn, diff, Occasion::Refresh);
        }
    }
}

pub fn record_unasked_change(provider: &Provider, urn: &str, diff: &DiffResponse, occasion: Occasion) {
    let changed: Vec<_> = changed_paths(diff).into_iter().take(MOST_PATHS).map(String::from).collect();
    let path = changed.first().cloned();
    let violation = Violation::UnaskedChange { occasion, replaces: diff::asks_to_replace(diff), changed };
    provider.plugin.broke(violation, Method::Diff, urn, path);
}
