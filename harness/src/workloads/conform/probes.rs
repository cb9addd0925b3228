//! The extra calls of a `conform` step. Each is one that Pulumi's engine makes for some program.

use model::{
    Method, Rule, micros,
    timeline::{EventKind, LifeStage, Occasion, Violation, WorkloadEvent},
    tree, urn,
};
use pulumi_stress_proto::{Bag, special};
use serde_json::Value;

use super::{Tester, progress::TestedResource, unless_refused};
use crate::{
    engine::{Failed, diff, marshal, paths::PropertyPath, state::State},
    workloads::rules::{changed_paths, record_unasked_change},
};

impl TestedResource {
    pub(super) fn broke(&self, violation: Violation, method: Method, path: Option<String>) {
        self.provider.plugin.broke(violation, method, &self.urn, path);
    }
}

impl Tester<'_> {
    pub(super) async fn probe_stability(&self, resource: &TestedResource) -> Result<(), Failed> {
        let TestedResource { urn, provider, inputs, .. } = resource;
        let check = async || {
            unless_refused(
                provider.check(urn, None, inputs, self.deployment.seed_for(urn), self.deployment.preview).await,
            )
        };
        if let (Some(first), Some(second)) = (check().await?, check().await?)
            && let Some(path) = tree::disagreement(&first.decode()?.into(), &second.decode()?.into())
        {
            resource.broke(Violation::UnstableCheck, Method::Check, Some(path));
        }
        Ok(())
    }

    /// After a refresh of a resource that has only just been made.
    pub(super) fn check_refreshed(&self, resource: &TestedResource, before: &State) {
        if self.created(&resource.urn).is_some() {
            return self.progress.reach(&resource.urn, LifeStage::Refresh);
        }
        resource.broke(Violation::Vanished, Method::Read, None);
        // It most likely exists, and must not be left behind.
        self.deployment.engine.snapshot.lock().put(&before.clone().into());
    }

    pub(super) async fn probe_import(&self, resource: &TestedResource) -> Result<(), Failed> {
        let TestedResource { urn, provider, .. } = resource;
        let Some(state) = self.created(urn).filter(|_| resource.reached.contains(&LifeStage::Refresh)) else {
            return Ok(());
        };
        let Some(read) = unless_refused(provider.read(urn, state.id(), &Bag::default(), None).await)? else {
            return Ok(());
        };
        self.progress.reach(urn, LifeStage::Import);
        let Some(read) = read else {
            resource.broke(Violation::NotFoundByImport, Method::Read, None);
            return Ok(());
        };
        let Some(inputs) = read.inputs else {
            provider.import_without_inputs(urn);
            return Ok(());
        };
        let imported = State { id: Some(read.id), inputs, outputs: read.outputs, ..State::clone(&state) };
        // The checked inputs hold the generated name, which whoever imports a resource would write down.
        let calls = async {
            let news =
                provider.check(urn, Some(&imported), &state.inputs, self.deployment.seed_for(urn), false).await?;
            provider.diff(&imported, &news, &[], false).await
        };
        if let Some(diff) = unless_refused(calls.await)?.filter(diff::has_changes)
            && !self.has_perpetual_diff(changed_paths(&diff).first().copied())
            && !are_all_secret(&changed_paths(&diff), &state.inputs)?
            && self.can_read_any(resource, &state, &changed_paths(&diff)).await?
        {
            record_unasked_change(provider, urn, &diff, Occasion::Import);
        }
        Ok(())
    }

    /// Whether Read corrects a state in which these inputs are wrong. If it does not, they exist only in the state,
    /// as Terraform's `keepers` and `forceDestroy` do, and no import could find them.
    async fn can_read_any(&self, resource: &TestedResource, state: &State, changed: &[&str]) -> Result<bool, Failed> {
        let keys = Vec::from_iter(changed.iter().filter_map(|path| path.split(['.', '[']).next()));
        let with_wrong_values = |bag: &Bag| {
            marshal::edit(bag, |fields| {
                let wrong = fields.iter_mut().filter(|(key, _)| keys.contains(&key.as_str()));
                wrong.for_each(|(_, value)| change_leaves(value, &another_value));
            })
        };
        let (inputs, outputs) = (with_wrong_values(&state.inputs)?, with_wrong_values(&state.outputs)?);
        let read = self
            .progress
            .expecting_refusals(resource.provider.read(&state.urn, state.id(), &outputs, Some(&inputs)))
            .await;
        let Some(Some(read)) = unless_refused(read)? else { return Ok(true) };
        let (sent, returned) =
            (inputs.decode()?, read.outputs.decode()?.into_iter().chain(read.inputs.unwrap_or_default().decode()?));
        let is_corrected = |(key, value): (String, Value)| {
            keys.contains(&key.as_str())
                && sent.get(&key).is_some_and(|sent| tree::disagreement(sent, &value).is_some())
        };
        // A change to what the program never set is the import's own doing.
        Ok(keys.iter().all(|key| !sent.contains_key(*key) && state.outputs.get(key).is_none())
            || returned.into_iter().any(is_corrected))
    }

    /// Whether any resource has shown one at this property.
    fn has_perpetual_diff(&self, path: Option<&str>) -> bool {
        self.deployment.engine.recorder.with_history(|history| {
            let mut broken = history.rule_breaks.iter();
            broken.any(|one| one.violation.rule() == Rule::PerpetualDiff && one.path.as_deref() == path)
        })
    }

    pub(super) async fn probe_gone(&self, resource: &TestedResource, state: &State) -> Result<(), Failed> {
        // A provider may look for minutes before it believes that a resource is gone.
        if let Some(timeout) = state.options.timeouts.delete {
            let type_token = urn::type_of(&state.urn).into();
            let allowed = WorkloadEvent::Timeout { type_token, method: Method::Read, timeout_us: micros(timeout) };
            self.deployment.engine.recorder.record(EventKind::Workload(allowed));
        }
        let read = resource.provider.read(&state.urn, state.id(), &state.outputs, Some(&state.inputs)).await;
        if let Some(read) = unless_refused(read)? {
            self.progress.reach(&state.urn, LifeStage::ReadAfterDelete);
            if read.is_some() && !self.finds_anything(resource, state).await? {
                resource.broke(Violation::StillThere, Method::Read, None);
            }
        }
        Ok(())
    }

    /// Whether Read also finds a resource that never existed. Then there is nothing remote for it to look at, as with
    /// a random name or a key.
    async fn finds_anything(&self, resource: &TestedResource, state: &State) -> Result<bool, Failed> {
        let (id, other) = (state.id(), another_text(state.id()));
        let rename = |leaf: &mut Value| replace_id(leaf, id, &other);
        let renamed = |bag: &Bag| {
            marshal::edit(bag, |fields| fields.values_mut().for_each(|value| change_leaves(value, &rename)))
        };
        let (outputs, inputs) = (renamed(&state.outputs)?, renamed(&state.inputs)?);
        let read =
            self.progress.expecting_refusals(resource.provider.read(&state.urn, &other, &outputs, Some(&inputs))).await;
        Ok(unless_refused(read)?.flatten().is_some())
    }
}

/// A long ID is also replaced inside a text, such as an ARN. A short one occurs in other texts by chance.
fn replace_id(leaf: &mut Value, id: &str, other: &str) {
    if let Some(text) = leaf.as_str().filter(|text| *text == id || id.len() >= 8) {
        *leaf = text.replace(id, other).into();
    }
}

/// Also those within a secret, but not the parts of an asset or a reference.
fn change_leaves(value: &mut Value, change: &dyn Fn(&mut Value)) {
    match value {
        _ if special::is_secret(value) => change_leaves(&mut value["value"], change),
        _ if special::signature(value).is_some() => {}
        Value::Array(items) => items.iter_mut().for_each(|item| change_leaves(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| change_leaves(field, change)),
        leaf => change(leaf),
    }
}

fn another_value(leaf: &mut Value) {
    *leaf = match &*leaf {
        Value::Bool(flag) => (!flag).into(),
        Value::Number(number) => (number.as_f64().unwrap_or_default() + 1.0).into(),
        Value::String(text) => another_text(text).into(),
        _ => return,
    };
}

/// Of the same form: another time, or with others for its last few letters and digits. It is too far off to name a sibling.
fn another_text(text: &str) -> String {
    if let Ok(time) = text.parse::<jiff::Timestamp>()
        && let Ok(earlier) = time.checked_sub(jiff::SignedDuration::from_hours(1000))
    {
        return earlier.to_string();
    }
    let start = text.chars().count().saturating_sub(6);
    let changed = text.chars().enumerate().map(|(at, c)| match c {
        _ if at < start => c,
        '7' => '8',
        'e' => 'f',
        'E' => 'F',
        '0'..='9' => '7',
        'a'..='z' => 'e',
        'A'..='Z' => 'E',
        _ => c,
    });
    Some(changed.collect()).filter(|changed| changed != text).unwrap_or_else(|| format!("{text}7"))
}

/// An import cannot know what was secret, and often cannot read it back at all.
fn are_all_secret(changed: &[&str], inputs: &Bag) -> Result<bool, Failed> {
    let tree = inputs.decode()?.into();
    let secrets = tree::places(&tree).filter(|(_, value)| special::is_secret(value));
    let secrets: Vec<_> = secrets.filter_map(|(place, _)| PropertyPath::parse(&place.path)).collect();
    let is_secret =
        |path: &&str| PropertyPath::parse(path).is_some_and(|path| secrets.iter().any(|at| at.overlaps(&path)));
    Ok(marshal::marks(inputs).secret && changed.iter().all(is_secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_id_is_not_replaced_inside_other_texts() {
        let replaced = |text: &str, id: &str| {
            let mut leaf = Value::from(text);
            replace_id(&mut leaf, id, &another_text(id));
            leaf
        };
        assert_eq!([replaced("2", "2"), replaced("version 2", "2")], ["7", "version 2"]);
        assert_eq!(replaced("arn:queue/orders-17", "orders-17"), "arn:queue/ordfee-78");
    }

    #[test]
    fn another_time_is_a_time_too() {
        assert_eq!(another_text("2030-03-01T12:00:59Z"), "2030-01-18T20:00:59Z");
    }
}
