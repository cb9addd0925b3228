//! Property paths, as `ignoreChanges` and `replaceOnChanges` use them: `a.b[0]["c.d"]`, with `*` for any member.

use pulumi_stress_proto::special;
use serde_json::Value;

#[derive(Debug, PartialEq)]
enum Part {
    Key(String),
    Index(usize),
    Any,
}

#[derive(Debug, PartialEq)]
pub struct Path(Vec<Part>);

impl Path {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let part;
            (part, rest) = if rest.starts_with("[\"") {
                let mut quoted = serde_json::Deserializer::from_str(&rest[1..]).into_iter();
                (Part::Key(quoted.next()?.ok()?), rest[1 + quoted.byte_offset()..].strip_prefix(']')?)
            } else if let Some(inside) = rest.strip_prefix('[') {
                let (index, after) = inside.split_once(']')?;
                (if index == "*" { Part::Any } else { Part::Index(index.parse().ok()?) }, after)
            } else {
                let from = if parts.is_empty() { rest } else { rest.strip_prefix('.')? };
                match from.split_at(from.find(['.', '[']).unwrap_or(from.len())) {
                    ("", _) => return None,
                    ("*", after) => (Part::Any, after),
                    (key, after) => (Part::Key(key.to_owned()), after),
                }
            };
            parts.push(part);
        }
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// Makes `new` agree with `old` at this path. A property that `old` lacks is removed.
    pub fn reset(&self, old: &Value, new: &mut Value) {
        reset(&self.0, old, new);
    }

    /// Whether a change at one of the two paths is a change at the other, or inside it.
    pub fn overlaps(&self, other: &Path) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a == b || *a == Part::Any || *b == Part::Any)
    }
}

fn reset(parts: &[Part], old: &Value, new: &mut Value) {
    let Some((part, rest)) = parts.split_first() else { return new.clone_from(old) };
    if special::is_secret(new) {
        return reset(parts, old, &mut new["value"]);
    }
    match (part, special::revealed(old), new) {
        (Part::Any, old @ Value::Object(_), new @ Value::Object(_)) if rest.is_empty() => new.clone_from(old),
        (Part::Any, Value::Object(old), Value::Object(new)) => {
            new.iter_mut().for_each(|(key, new)| reset(rest, old.get(key).unwrap_or(&Value::Null), new));
        }
        (Part::Any, Value::Array(old), Value::Array(new)) => {
            old.iter().zip(new).for_each(|(old, new)| reset(rest, old, new))
        }
        (Part::Key(key), old, Value::Object(new)) => match (old.get(key), new.get_mut(key)) {
            (Some(old), _) if rest.is_empty() => _ = new.insert(key.clone(), old.clone()),
            (None, _) if rest.is_empty() => _ = new.shift_remove(key),
            (old, Some(new)) => reset(rest, old.unwrap_or(&Value::Null), new),
            (_, None) => {}
        },
        (Part::Index(index), Value::Array(old), Value::Array(new)) => {
            if let (Some(old), Some(new)) = (old.get(*index), new.get_mut(*index)) {
                reset(rest, old, new);
            }
        }
        _ => {}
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
            Path::parse(path).unwrap().reset(&old, &mut new);
        }
        assert_eq!(
            new,
            json!({"meta": {"a.b": 1, "kept": 2}, "list": [{"x": 1, "y": 2}, {"x": 1, "y": 1}], "dropped": 1})
        );
    }

    #[test]
    fn refuses_what_is_no_path() {
        assert_eq!(["", "a..b", "a[", "a[x]", "a[\"b]", "a[0]b"].map(Path::parse), [const { None }; 6]);
    }
}
