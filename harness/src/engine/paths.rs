//! Property paths, as `ignoreChanges` and `replaceOnChanges` use them: `a.b[0]["c.d"]`, with `*` for any member.

use pulumi_stress_proto::special;
use serde_json::Value;

#[derive(Debug, PartialEq)]
enum PathSegment {
    Key(String),
    Index(usize),
    Any,
}

#[derive(Debug, PartialEq)]
pub struct PropertyPath(Vec<PathSegment>);

impl PropertyPath {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let part;
            (part, rest) = if rest.starts_with("[\"") {
                let mut quoted = serde_json::Deserializer::from_str(&rest[1..]).into_iter();
                (PathSegment::Key(quoted.next()?.ok()?), rest[1 + quoted.byte_offset()..].strip_prefix(']')?)
            } else if let Some(inside) = rest.strip_prefix('[') {
                let (index, after) = inside.split_once(']')?;
                (if index == "*" { PathSegment::Any } else { PathSegment::Index(index.parse().ok()?) }, after)
            } else {
                let from = if parts.is_empty() { rest } else { rest.strip_prefix('.')? };
                match from.split_at(from.find(['.', '[']).unwrap_or(from.len())) {
                    ("", _) => return None,
                    ("*", after) => (PathSegment::Any, after),
                    (key, after) => (PathSegment::Key(key.to_owned()), after),
                }
            };
            parts.push(part);
        }
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// Makes `new` agree with `old` at this path. A property that `old` lacks is removed.
    pub fn reset(&self, old: &Value, new: &mut Value) {
        reset(&self.0, old, new, None);
    }

    /// Whether it leads into a property, and does not name a whole one.
    pub fn is_nested(&self) -> bool {
        self.0.len() > 1
    }

    /// Whether `other` is this path, or inside it.
    pub fn contains(&self, other: &PropertyPath) -> bool {
        self.0.len() <= other.0.len()
            && self.0.iter().zip(&other.0).all(|(own, other)| own == other || *own == PathSegment::Any)
    }

    /// Whether a change at one of the two paths is a change at the other, or inside it.
    pub fn overlaps(&self, other: &PropertyPath) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a == b || *a == PathSegment::Any || *b == PathSegment::Any)
    }
}

/// False where the two differ in shape, which also ends the reset of a wildcard. `hides` is whether what is
/// copied must become secret: true inside an old secret, and false for good inside a new one.
fn reset(parts: &[PathSegment], old: &Value, new: &mut Value, hides: Option<bool>) -> bool {
    let Some((part, rest)) = parts.split_first() else {
        *new = if hides == Some(true) { special::secret(old.clone()) } else { old.clone() };
        return true;
    };
    if special::is_secret(new) {
        return reset(parts, old, &mut new["value"], Some(false));
    }
    let hides = hides.or(special::is_secret(old).then_some(true));
    let members = |value: &Value| value.as_object().filter(|_| special::signature(value).is_none()).is_some();
    let old = special::revealed(old);
    match (part, old, new) {
        (PathSegment::Any, Value::Object(old), Value::Object(new)) if rest.is_empty() => {
            new.retain(|key, _| old.contains_key(key));
            old.iter().all(|(key, old)| reset(rest, old, new.entry(key).or_insert(Value::Null), hides))
        }
        (PathSegment::Any, Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| new.get_mut(key).is_some_and(|new| reset(rest, old, new, hides)))
        }
        (PathSegment::Any, Value::Array(old), Value::Array(new)) => {
            old.iter().zip(new.iter_mut()).all(|(old, new)| reset(rest, old, new, hides)) && old.len() == new.len()
        }
        (PathSegment::Key(key), old, new) if members(new) => {
            match (old.get(key).filter(|_| members(old)), new.get_mut(key)) {
                (Some(old), _) if rest.is_empty() => reset(rest, old, &mut new[key], hides),
                (None, _) if rest.is_empty() => {
                    new.as_object_mut().and_then(|fields| fields.shift_remove(key));
                    true
                }
                (before, Some(new)) if members(old) => reset(rest, before.unwrap_or(&Value::Null), new, hides),
                (before, _) => before.is_none() && members(old),
            }
        }
        (PathSegment::Index(index), Value::Array(old), Value::Array(new)) => {
            match (old.get(*index), new.get_mut(*index)) {
                (Some(old), Some(new)) => reset(rest, old, new, hides),
                (old, new) => old.is_none() && new.is_none() && rest.is_empty(),
            }
        }
        (PathSegment::Key(key), old, _) => {
            if rest.is_empty() {
                old.get(key).is_none()
            } else {
                !members(old)
            }
        }
        (PathSegment::Index(_), old, new) => !old.is_array() && !new.is_array(),
        (PathSegment::Any, _, new) => rest.is_empty() && (new.is_object() || new.is_array()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn resets_only_what_the_paths_name() {
        let old = json!({"meta": {"a.b": 1, "kept": 1}, "list": [{"x": 1, "y": 1}, {"x": 1, "y": 1}], "dropped": 1});
        let mut new = json!({"meta": {"a.b": 2, "kept": 2}, "list": [{"x": 2, "y": 2}, {"x": 2, "y": 2}], "added": 2});
        for path in [r#"meta["a.b"]"#, "list[*].x", "list[1].y", "dropped", "added", "absent.inner"] {
            PropertyPath::parse(path).unwrap().reset(&old, &mut new);
        }
        assert_eq!(
            new,
            json!({"meta": {"a.b": 1, "kept": 2}, "list": [{"x": 1, "y": 2}, {"x": 1, "y": 1}], "dropped": 1})
        );
    }

    #[test]
    fn refuses_what_is_no_path() {
        assert_eq!(["", "a..b", "a[", "a[x]", "a[\"b]", "a[0]b"].map(PropertyPath::parse), [const { None }; 6]);
    }
}
