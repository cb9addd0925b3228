//! The differences between two trees of properties.

use pulumi_stress_proto::{extend_path, special};
use serde_json::{Map, Value};

/// How two trees are compared. A secret, an asset and the like differ as a whole, since a path into a secret would give
/// its keys away.
#[derive(Clone, Copy)]
pub struct Diff {
    /// Values that count as the same although they are not equal. None stands for an absent one.
    pub is_same: fn(Option<&Value>, Option<&Value>) -> bool,
    /// A secret is the same as what it holds.
    pub ignores_secrecy: bool,
    /// Arrays of different lengths differ item by item, and not as a whole.
    pub splits_arrays: bool,
}

/// A place where two trees differ. None stands for an absent value.
#[derive(Debug)]
pub struct Difference<'a> {
    pub path: String,
    pub old: Option<&'a Value>,
    pub new: Option<&'a Value>,
}

enum Member<'a> {
    Root,
    Key(&'a str),
    Index(usize),
}

struct Pair<'a> {
    member: Member<'a>,
    old: Option<&'a Value>,
    new: Option<&'a Value>,
}

/// Whether both are null or absent, which is the same to Pulumi.
pub fn are_null(old: Option<&Value>, new: Option<&Value>) -> bool {
    old.is_none_or(Value::is_null) && new.is_none_or(Value::is_null)
}

impl Diff {
    /// As Pulumi compares properties.
    pub const PLAIN: Self = Self { is_same: are_null, ignores_secrecy: false, splits_arrays: false };
    /// Whether a value is what a preview claimed. An unknown in the preview agrees with anything.
    pub const FROM_PREVIEW: Self = Self {
        is_same: |claimed, actual| claimed.is_some_and(special::is_unknown) || are_null(claimed, actual),
        ignores_secrecy: true,
        splits_arrays: false,
    };

    /// In the order of the keys of `old`, and then of `new`. It does no more work than the differences taken need.
    pub fn of<'a>(self, old: &'a Value, new: &'a Value) -> impl Iterator<Item = Difference<'a>> {
        self.among(vec![Pair { member: Member::Root, old: Some(old), new: Some(new) }])
    }

    pub fn of_bags<'a>(
        self,
        old: &'a Map<String, Value>,
        new: &'a Map<String, Value>,
    ) -> impl Iterator<Item = Difference<'a>> {
        self.among(fields(old, new))
    }

    /// Each top-level property that has changed, with its differences.
    pub fn by_property<'a>(
        self,
        old: &'a Map<String, Value>,
        new: &'a Map<String, Value>,
    ) -> impl Iterator<Item = (&'a str, Vec<Difference<'a>>)> {
        fields(old, new).into_iter().filter_map(move |pair| {
            let Member::Key(key) = pair.member else { return None };
            Some((key, Vec::from_iter(self.among(vec![pair])))).filter(|(_, found)| !found.is_empty())
        })
    }

    fn among(self, pairs: Vec<Pair<'_>>) -> impl Iterator<Item = Difference<'_>> {
        // For each open object or array: the length of its path, and its members that are left.
        let (mut open, mut path) = (vec![(0, pairs.into_iter())], String::new());
        std::iter::from_fn(move || {
            loop {
                let (length, members) = open.last_mut()?;
                let Some(Pair { member, old, new }) = members.next() else {
                    open.pop();
                    continue;
                };
                path.truncate(*length);
                match member {
                    Member::Root => {}
                    Member::Key(key) => extend_path(&mut path, None, key),
                    Member::Index(index) => extend_path(&mut path, Some(index), ""),
                }
                let is_special = [old, new].into_iter().flatten().any(|value| special::signature(value).is_some());
                match self.members(old, new) {
                    Some(members) if !is_special => open.push((path.len(), members.into_iter())),
                    Some(members) if self.are_same(&members) => {}
                    _ => return Some(Difference { path: path.clone(), old, new }),
                }
            }
        })
    }

    fn are_same(self, pairs: &[Pair]) -> bool {
        pairs.iter().all(|pair| self.members(pair.old, pair.new).is_some_and(|members| self.are_same(&members)))
    }

    /// What must be the same for these two to be. None if they differ as they are.
    fn members<'a>(self, old: Option<&'a Value>, new: Option<&'a Value>) -> Option<Vec<Pair<'a>>> {
        let seen = |value: &'a Value| if self.ignores_secrecy { special::revealed(value) } else { value };
        match (old.map(seen), new.map(seen)) {
            (old, new) if (self.is_same)(old, new) => Some(Vec::new()),
            (Some(Value::Object(old)), Some(Value::Object(new))) => Some(fields(old, new)),
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                let item = |index| Pair { member: Member::Index(index), old: old.get(index), new: new.get(index) };
                (self.splits_arrays || old.len() == new.len())
                    .then(|| (0..old.len().max(new.len())).map(item).collect())
            }
            (old, new) => (old == new).then(Vec::new),
        }
    }
}

fn fields<'a>(old: &'a Map<String, Value>, new: &'a Map<String, Value>) -> Vec<Pair<'a>> {
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
    keys.map(|key| Pair { member: Member::Key(key), old: old.get(key), new: new.get(key) }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use special::secret;

    use super::*;

    fn paths(diff: Diff, old: &Value, new: &Value) -> Vec<String> {
        diff.of(old, new).map(|difference| difference.path).collect()
    }

    #[test]
    fn names_each_difference_but_none_inside_a_secret() {
        let old = json!({"a": [1, {"b.c": 2}], "gone": 1, "null": null, "s": secret(json!({"key": 1})), "t": 1});
        let new = json!({"new": 1, "a": [1, {"b.c": 3}], "s": secret(json!({"key": 2})), "t": secret(json!(1))});
        assert_eq!(paths(Diff::PLAIN, &old, &new), ["a[1][\"b.c\"]", "gone", "s", "t", "new"]);
        assert_eq!(paths(Diff::FROM_PREVIEW, &old, &new), ["a[1][\"b.c\"]", "gone", "s", "new"]);
    }

    #[test]
    fn arrays_of_different_lengths_differ_as_a_whole_unless_they_are_split() {
        let (old, new) = (json!({"a": [1, 2]}), json!({"a": [0, 2, 3]}));
        assert_eq!(paths(Diff::PLAIN, &old, &new), ["a"]);
        assert_eq!(paths(Diff { splits_arrays: true, ..Diff::PLAIN }, &old, &new), ["a[0]", "a[2]"]);
    }
}
