//! Views: the parts of a resource that its provider reports on, and gets back with later calls.

use std::collections::HashMap;

use indexmap::IndexMap;
use parking_lot::Mutex;
use pulumi_stress_proto::rpc::{View, ViewStep, view_step::Op};

/// By type and name. None for a view that was deleted.
#[derive(Debug, Default)]
pub struct ViewChanges(IndexMap<(String, String), Option<View>>);

/// What a provider has published during its open calls, by their status tokens.
#[derive(Default)]
pub struct Published(Mutex<HashMap<String, ViewChanges>>);

impl Published {
    pub fn add(&self, token: String, steps: Vec<ViewStep>) {
        let mut by_token = self.0.lock();
        let changes = &mut by_token.entry(token).or_default().0;
        for step in steps {
            let (op, key) = (step.op(), (step.r#type, step.name));
            match op {
                // These are about the old one of a pair, whose new one may be there already.
                Op::DeleteReplaced | Op::DiscardReplaced => _ = changes.entry(key).or_insert(None),
                Op::Replace => {}
                _ => _ = changes.insert(key, step.new),
            }
        }
    }

    pub fn take(&self, token: &str) -> ViewChanges {
        self.0.lock().remove(token).unwrap_or_default()
    }
}

impl ViewChanges {
    pub fn apply(self, views: &mut Vec<View>) {
        views.retain(|view| !self.0.contains_key(&(view.r#type.clone(), view.name.clone())));
        views.extend(self.0.into_values().flatten());
    }
}
