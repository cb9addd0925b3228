//! The edits that shrinking tries, the most promising first.
//!
//! It works on one tree, `{scenario, manifests: {file: [documents]}}`, and addresses it by JSON pointer. What decides
//! where requests go or what counts as a fault is never touched: providers, the program, limits and expectations.

use scenario::parse_bytes;
use serde_json::{Value, json};

/// A string of this length or less is left as it is.
const SHORT_TEXT: usize = 16;
/// What makes a manifest's document an object.
const IDENTITY: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub trait Judge {
    type Stop;

    /// The smallest tree so far that shows the finding.
    fn best(&self) -> &Value;

    /// Makes `candidate` the best if it shows the finding. `by_degree` edits bring a fault nearer to its threshold.
    fn attempt(&mut self, candidate: Value, by_degree: bool) -> Result<bool, Self::Stop>;
}

/// One round of all edits.
pub fn round<J: Judge>(judge: &mut J) -> Result<(), J::Stop> {
    let mut reducer = Reducer(judge);
    reducer.prune("/scenario/steps")?;
    reducer.prune("/scenario/resources")?;
    for file in reducer.children("/manifests") {
        // Of several documents that show a fault, the deepest is likely to show it most clearly.
        let deepest = spine(reducer.at(&file)).pop();
        reducer.edit(&file, false, |documents| retain(documents, |index, _| Some(index.to_string()) == deepest))?;
        reducer.prune(&file)?;
    }
    for pointer in reducer.quantities() {
        reducer.lower(&pointer)?;
    }
    for payload in reducer.payloads() {
        reducer.keep_only_the_deepest(&payload)?;
        reducer.flatten(&payload)?;
        reducer.prune_deeply(&payload)?;
    }
    for resource in reducer.children("/scenario/resources") {
        reducer.prune(&format!("{resource}/options"))?;
        for key in ["count", "options", "properties"] {
            reducer.drop_if_idle(&resource, key)?;
        }
    }
    reducer.prune("/scenario/answers")?;
    reducer.prune("/scenario/variables")
}

fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

fn members(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect(),
        _ => Vec::new(),
    }
}

fn retain(value: &mut Value, mut keep: impl FnMut(usize, &str) -> bool) {
    let mut index = 0..;
    match value {
        Value::Object(fields) => fields.retain(|key, _| keep(index.next().unwrap_or_default(), key)),
        Value::Array(items) => items.retain(|_| keep(index.next().unwrap_or_default(), "")),
        _ => {}
    }
}

/// The keys that lead to the most deeply nested value, innermost first.
fn spine(value: &Value) -> Vec<String> {
    let paths = members(value).into_iter().map(|(key, member)| (spine(member), key));
    paths.max_by_key(|(path, _)| path.len()).map_or(Vec::new(), |(path, key)| path.into_iter().chain([key]).collect())
}

/// Without a last `destroy`, every candidate that passes would leave its resources behind.
fn keeps_its_destroy(before: &Value, after: &Value) -> bool {
    let is = |step: &Value, name: &str| step == name || step.get(name).is_some();
    let ends_clean = |steps: &Value| {
        let mut steps = steps.as_array().into_iter().flatten().rev();
        steps.find(|step| !is(step, "preview") && !is(step, "refresh")).is_none_or(|step| is(step, "destroy"))
    };
    after != &json!([]) && (ends_clean(after) || !ends_clean(before))
}

struct Reducer<'a, J>(&'a mut J);

impl<J: Judge> Reducer<'_, J> {
    fn at(&self, pointer: &str) -> &Value {
        self.0.best().pointer(pointer).unwrap_or(&Value::Null)
    }

    fn children(&self, pointer: &str) -> Vec<String> {
        members(self.at(pointer)).iter().map(|(key, _)| child(pointer, key)).collect()
    }

    fn edit(&mut self, pointer: &str, by_degree: bool, change: impl FnOnce(&mut Value)) -> Result<bool, J::Stop> {
        let (best, mut candidate) = (self.0.best(), self.0.best().clone());
        candidate.pointer_mut(pointer).map(change);
        let is_new =
            candidate != *best && keeps_its_destroy(&best["scenario"]["steps"], &candidate["scenario"]["steps"]);
        Ok(is_new && self.0.attempt(candidate, by_degree)?)
    }

    /// The values that are sent.
    fn payloads(&self) -> Vec<String> {
        let is_provider = |resource: &String| {
            self.at(resource)["type"].as_str().is_some_and(|token| token.starts_with("pulumi:providers:"))
        };
        let resources = self.children("/scenario/resources").into_iter().filter(|resource| !is_provider(resource));
        let mut payloads: Vec<_> = resources.map(|resource| resource + "/properties").collect();
        payloads.extend(self.children("/manifests").iter().flat_map(|file| self.children(file)));
        payloads.extend(
            self.children("/scenario/providers")
                .iter()
                .flat_map(|provider| self.children(&format!("{provider}/invokes"))),
        );
        // A key with a namespace configures a provider.
        payloads.extend(self.children("/scenario/config").into_iter().filter(|key| !key.contains(':')));
        payloads
    }

    /// Counts, generators' arguments, and variables that set no limit.
    fn quantities(&self) -> Vec<String> {
        let mut fixed = self.at("/scenario").clone();
        retain(&mut fixed, |_, key| !["variables", "resources", "steps", "config"].contains(&key));
        fixed.pointer_mut("/program/env").map(Value::take);
        for provider in fixed
            .get_mut("providers")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|providers| providers.values_mut())
        {
            provider.get_mut("invokes").map(Value::take);
        }
        let fixed = fixed.to_string();
        let variables = members(self.at("/scenario/variables"))
            .into_iter()
            .filter(|(name, _)| !fixed.contains(&format!("${{{name}}}")));
        let mut found: Vec<_> = variables.map(|(name, _)| child("/scenario/variables", &name)).collect();
        found.extend(self.children("/scenario/resources").into_iter().map(|resource| resource + "/count"));
        found.extend(
            self.children("/scenario/steps")
                .into_iter()
                .flat_map(|step| ["calls", "concurrency"].map(|key| format!("{step}/load/{key}"))),
        );
        let mut pending: Vec<_> =
            self.payloads().into_iter().filter(|payload| payload.starts_with("/scenario")).collect();
        while let Some(pointer) = pending.pop() {
            let list = if pointer.ends_with("/fn::generate") { &mut found } else { &mut pending };
            list.extend(self.children(&pointer));
        }
        found
    }

    /// The least of `0..=current` that `edit` is accepted for, to within 1%, if all above it are too.
    fn least(
        &mut self,
        current: u64,
        mut edit: impl FnMut(&mut Self, u64) -> Result<bool, J::Stop>,
    ) -> Result<(), J::Stop> {
        // Most often the quantity does not matter at all.
        if current <= 1 || edit(self, 1)? {
            return Ok(());
        }
        let (mut refused, mut accepted) = (1, current);
        while accepted - refused > (accepted / 100).max(1) {
            let middle = refused.midpoint(accepted);
            *(if edit(self, middle)? { &mut accepted } else { &mut refused }) = middle;
        }
        Ok(())
    }

    fn lower(&mut self, pointer: &str) -> Result<(), J::Stop> {
        let size = |text: &str| text.ends_with('B').then(|| parse_bytes(text).ok()).flatten();
        let Some(current) = self.at(pointer).as_u64().or_else(|| size(self.at(pointer).as_str()?)) else {
            return Ok(());
        };
        self.least(current, |reducer, number| reducer.edit(pointer, true, |value| *value = number.into()))
    }

    /// Removes members: all at once, then halves, quarters and so on.
    fn prune(&mut self, pointer: &str) -> Result<(), J::Stop> {
        let is_kept = |key: &str| pointer.ends_with("/options") && key == "provider";
        let mut chunk = members(self.at(pointer)).len();
        while chunk > 0 {
            // From the end, since later steps and resources need earlier ones.
            let mut end = members(self.at(pointer)).len();
            while end > 0 {
                let doomed = end.saturating_sub(chunk)..end;
                end = doomed.start;
                self.edit(pointer, false, |value| {
                    retain(value, |index, key| !doomed.contains(&index) || is_kept(key))
                })?;
            }
            chunk = if chunk == 1 { 0 } else { chunk.div_ceil(2) };
        }
        Ok(())
    }

    /// Removes a resource's key that has come to say nothing.
    fn drop_if_idle(&mut self, resource: &str, key: &str) -> Result<(), J::Stop> {
        if [json!(1), json!({})].contains(&self.at(resource)[key]) {
            self.edit(resource, false, |value| retain(value, |_, name| name != key))?;
        }
        Ok(())
    }

    /// One run that, if depth is the cause, saves hundreds.
    fn keep_only_the_deepest(&mut self, pointer: &str) -> Result<(), J::Stop> {
        let path = spine(self.at(pointer));
        let only_the_spine = |root: &mut Value| {
            root.get_mut("metadata")
                .into_iter()
                .for_each(|metadata| retain(metadata, |_, key| ["name", "namespace"].contains(&key)));
            let mut value = root;
            for (level, wanted) in path.iter().rev().enumerate() {
                let is_list = value.is_array();
                retain(value, |index, key| {
                    if is_list {
                        index.to_string() == *wanted
                    } else {
                        key == wanted || level == 0 && IDENTITY.contains(&key)
                    }
                });
                let Some(next) = value.pointer_mut(&child("", if is_list { "0" } else { wanted })) else { break };
                value = next;
            }
        };
        self.edit(pointer, false, only_the_spine).map(drop)
    }

    /// Takes levels out of the deepest path: from its end, or else from its middle, which keeps what is at the end.
    fn flatten(&mut self, pointer: &str) -> Result<(), J::Stop> {
        for keeps_the_end in [false, true] {
            let (original, mut path) = (self.at(pointer).clone(), spine(self.at(pointer)));
            path.reverse();
            if path.len() <= 3 {
                break;
            }
            let prefix = |levels: usize| path[..levels].iter().fold(String::new(), |pointer, key| child(&pointer, key));
            self.least(path.len() as u64, |reducer, levels| {
                let (levels, mut flat) = (levels as usize, original.clone());
                let (place, filling) = match keeps_the_end {
                    true => {
                        (prefix(1), original.pointer(&prefix(1 + path.len() - levels)).cloned().unwrap_or_default())
                    }
                    false => (prefix(levels), json!("x")),
                };
                flat.pointer_mut(&place).into_iter().for_each(|value| *value = filling.clone());
                reducer.edit(pointer, true, |value| *value = flat)
            })?;
            // If the end does not matter, the middle has nothing more to give.
            if *self.at(pointer) != original {
                break;
            }
        }
        Ok(())
    }

    /// Prunes each level in turn, and shortens the text that is left.
    fn prune_deeply(&mut self, root: &str) -> Result<(), J::Stop> {
        let mut pending = vec![root.to_owned()];
        while let Some(pointer) = pending.pop() {
            if let Some(text) = self
                .at(&pointer)
                .as_str()
                .filter(|text| text.len() > SHORT_TEXT && !IDENTITY.iter().any(|key| pointer.ends_with(key)))
            {
                let text: Vec<_> = text.chars().collect();
                self.least(text.len() as u64, |reducer, length| {
                    reducer.edit(&pointer, true, |value| *value = String::from_iter(&text[..length as usize]).into())
                })?;
            }
            // `flatten` has dealt with chains of only children.
            if pointer == root || members(self.at(&pointer)).len() > 1 {
                self.prune(&pointer)?;
            }
            pending.extend(self.children(&pointer));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Predicate<F>(Value, F, usize);

    impl<F: Fn(&Value) -> bool> Judge for Predicate<F> {
        type Stop = ();

        fn best(&self) -> &Value {
            &self.0
        }

        fn attempt(&mut self, candidate: Value, _: bool) -> Result<bool, ()> {
            self.2 += 1;
            Ok((self.1)(&candidate).then(|| self.0 = candidate).is_some())
        }
    }

    #[test]
    fn a_deep_manifest_comes_down_to_its_threshold_in_few_attempts() {
        let bushy = |depth| {
            (0..depth)
                .fold(json!("leaf"), |inner, _| json!({"type": "object", "inner": [0, inner], "description": "words"}))
        };
        let document = |depth| json!({"apiVersion": "v1", "kind": "K", "metadata": {"name": "n", "labels": {}}, "spec": bushy(depth)});
        let tree = json!({"scenario": {"steps": ["preview"]}, "manifests": {"a/b.yaml": [document(3), document(18), document(4)]}});
        let is_deep = |tree: &Value| {
            tree["manifests"]["a/b.yaml"].as_array().unwrap().iter().any(|document| spine(document).len() >= 20)
        };
        let mut judge = Predicate(tree, is_deep, 0);
        round(&mut judge).unwrap();
        let left = &judge.0["manifests"]["a/b.yaml"];
        assert_eq!((left.as_array().unwrap().len(), spine(&left[0]).len()), (1, 20));
        assert!(left.to_string().len() < 150 && judge.2 < 25, "{left} after {}", judge.2);
    }

    #[test]
    fn of_several_faulty_documents_the_deepest_is_kept() {
        let documents =
            json!([{"kind": "A"}, {"kind": "B", "spec": {}}, {"kind": "C", "spec": {"a": {}}}, {"kind": "D"}]);
        let has_a_kind = |tree: &Value| tree["manifests"]["m"][0]["kind"].is_string();
        let mut judge = Predicate(json!({"scenario": {}, "manifests": {"m": documents}}), has_a_kind, 0);
        round(&mut judge).unwrap();
        assert_eq!(judge.0["manifests"]["m"], json!([{"kind": "C"}]));
    }

    #[test]
    fn limits_providers_and_the_last_destroy_stay() {
        let scenario = |n: u64, steps: Value, properties: Value| {
            let resource =
                json!({"type": "t", "count": "${n}", "properties": properties, "options": {"provider": "${p}"}});
            json!({"variables": {"n": n, "most": 9}, "limits": {"depth": "${most}"}, "steps": steps, "resources": {"a": resource}})
        };
        let before =
            scenario(500, json!(["preview", "up", "up", "destroy"]), json!({"idle": 1, "text": "x".repeat(90)}));
        let is_faulty = |tree: &Value| {
            let scenario = &tree["scenario"];
            let length = scenario["resources"]["a"]["properties"]["text"].as_str().map(str::len);
            scenario["variables"]["n"].as_u64() >= Some(37)
                && scenario["variables"]["most"].is_u64()
                && length >= Some(40)
                && scenario["steps"].to_string().contains("up")
        };
        let mut judge = Predicate(json!({ "scenario": before }), is_faulty, 0);
        round(&mut judge).unwrap();
        assert_eq!(judge.0["scenario"], scenario(37, json!(["up", "destroy"]), json!({"text": "x".repeat(40)})));
    }
}
