//! Places in a tree of properties, and the differences between two trees.

mod diff;

pub use diff::{Diff, Difference, are_null};
use pulumi_stress_proto::{extend_path, special};
use serde_json::Value;

/// Where a value stands.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// As Pulumi writes it: `spec.ports[0]`.
    pub path: String,
    /// As JSON does: `/spec/ports/0`.
    pub pointer: String,
}

impl Place {
    pub fn key(&self, key: &str) -> Self {
        let mut path = self.path.clone();
        extend_path(&mut path, None, key);
        Self { path, pointer: format!("{}/{}", self.pointer, key.replace('~', "~0").replace('/', "~1")) }
    }

    pub fn item(&self, index: usize) -> Self {
        Self { path: format!("{}[{index}]", self.path), pointer: format!("{}/{index}", self.pointer) }
    }

    /// A copy of `root` with `value` here.
    pub fn replaced(&self, root: &Value, value: Value) -> Value {
        let mut root = root.clone();
        if let Some(old) = root.pointer_mut(&self.pointer) {
            *old = value;
        }
        root
    }
}

/// Every value below `root`, the shallow ones first. A secret, an asset and the like count as one value.
pub fn places(root: &Value) -> impl Iterator<Item = (Place, &Value)> {
    let mut pending = std::collections::VecDeque::from([(Place::default(), root)]);
    let all = std::iter::from_fn(move || {
        let (place, value) = pending.pop_front()?;
        match value {
            Value::Array(items) => pending.extend(items.iter().enumerate().map(|(at, item)| (place.item(at), item))),
            Value::Object(fields) if special::signature(value).is_none() => {
                pending.extend(fields.iter().map(|(key, field)| (place.key(key), field)));
            }
            _ => {}
        }
        Some((place, value))
    });
    all.skip(1)
}

/// The first path at which `actual` is not what `claimed` says. Secrecy makes no difference, a null is as good as
/// nothing, and an unknown in `claimed` agrees with anything.
pub fn disagreement(claimed: &Value, actual: &Value) -> Option<String> {
    Diff::FROM_PREVIEW.of(claimed, actual).next().map(|difference| difference.path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use special::{secret, unknown};

    use super::*;

    #[test]
    fn every_place_can_be_replaced() {
        let root = json!({"a/b": [1], "c": secret(json!({"hidden": 1}))});
        let found: Vec<_> = places(&root).map(|(place, _)| place).collect();
        assert_eq!(found.iter().map(|place| &place.path).collect::<Vec<_>>(), ["[\"a/b\"]", "c", "[\"a/b\"][0]"]);
        assert_eq!(found[2].replaced(&root, json!(2))["a/b"], json!([2]));
    }

    #[test]
    fn only_what_is_known_can_disagree() {
        let claimed = json!({"a": unknown(), "b": secret(json!(1)), "c": null, "d": [{"e": 1}]});
        assert_eq!(disagreement(&claimed, &json!({"a": [], "b": 1, "d": [{"e": 1}]})), None);
        assert_eq!(disagreement(&claimed, &json!({"b": 1, "d": [{"e": 2}]})).unwrap(), "d[0].e");
        assert_eq!(disagreement(&json!({"s": secret(json!({"k": 1}))}), &json!({"s": {"k": 2}})).unwrap(), "s");
    }
}
