//! Follows a reference such as `${group[3].spec.ports[0]}` to its value.

use model::units;
use pulumi_stress_proto::special;
use serde_json::Value;
use yaml::{Mistake, Span};

use super::{Outcome, expr::Context, function, template::Access};

/// An entry of `resources`, or an invoke, as references see it.
#[derive(Debug, Default)]
pub struct Target {
    pub name: String,
    /// It has `count` or `manifest`, and so stands for a list.
    pub is_list: bool,
    pub is_provider: bool,
    /// None if it is yet to be downloaded, or has a mistake.
    pub count: Option<usize>,
    /// The index of its first declaration in the stack.
    pub first: usize,
    /// If it has several declarations: for each member, which of them holds it, and where.
    pub order: Vec<(usize, usize)>,
}

/// Why a reference leads nowhere.
pub struct Miss(String, Option<String>);

impl Miss {
    pub fn at(self, at: Span) -> Mistake {
        Mistake { at, message: self.0, help: self.1 }
    }

    fn key<'a>(whose: &str, key: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self(format!("`{whose}` has no `{key}`"), Mistake::unknown(Span::START, "key", key, known).help)
    }

    fn item(whose: &str, index: usize, count: usize) -> Self {
        Self(format!("`{whose}` has {}, so there is no [{index}]", units::counted(count as u64, "item")), None)
    }
}

impl Target {
    pub fn outcome(&self, member: usize, context: &Context) -> Outcome {
        let Some(done) = context.done else {
            let urn = if self.is_provider { "::pulumi:providers:" } else { "" };
            return Outcome {
                urn: urn.into(),
                id: Some(special::UNKNOWN.into()),
                outputs: Default::default(),
                partial: true,
            };
        };
        let (declaration, offset) = self.order.get(member).copied().unwrap_or((0, member));
        done(self.first + declaration)[offset].clone()
    }
}

pub fn resource(number: usize, path: &[Access], context: &mut Context) -> Result<Value, Miss> {
    let (target, name) = (&context.targets[number], &context.targets[number].name);
    if !target.is_list {
        return member(name, target.outcome(0, context), path, context);
    }
    let Some(count) = target.count else { return Ok(special::unknown()) };
    let index = match path.first() {
        None => return (0..count).map(|index| member(name, target.outcome(index, context), &[], context)).collect(),
        Some(Access::Item(index)) => *index,
        Some(Access::Named(_)) => context.index,
        Some(key) => {
            let help = format!("pick one, as in `${{{name}[0]{key}}}` or `${{{name}[index]{key}}}`");
            return Err(Miss(format!("`{name}` is a list of resources"), Some(help)));
        }
    };
    if index >= count {
        return Err(Miss::item(name, index, count));
    }
    member(&format!("{name}[{index}]"), target.outcome(index, context), &path[1..], context)
}

fn member(name: &str, outcome: Outcome, path: &[Access], context: &mut Context) -> Result<Value, Miss> {
    context.used.push(outcome.urn.clone());
    let Some((first, rest)) = path.split_first() else {
        let id = outcome.id.as_deref().map(|id| if id == special::UNKNOWN { "" } else { id });
        return Ok(special::reference(&outcome.urn, id));
    };
    let value = match (first, &outcome.id) {
        (Access::Key(key), _) if key == "urn" => &*outcome.urn,
        (Access::Key(key), Some(id)) if key == "id" => id,
        (Access::Key(_), _) => return output(name, &outcome, path, context.index),
        _ => return Err(Miss(format!("`{name}` is one resource, not a list"), None)),
    };
    follow(&format!("{name}{first}"), &value.into(), rest, context.index, outcome.partial)
}

pub fn invoked(number: usize, path: &[Access], context: &mut Context) -> Result<Value, Miss> {
    let target = &context.targets[number];
    let outcome = target.outcome(if target.is_list { context.index } else { 0 }, context);
    if outcome.partial && outcome.outputs.is_empty() {
        return Ok(special::unknown());
    }
    output(&target.name, &outcome, path, context.index)
}

/// Decodes only as much of the outputs as `path` leads into.
fn output(name: &str, outcome: &Outcome, mut path: &[Access], index: usize) -> Result<Value, Miss> {
    let (mut node, mut name) = (outcome.outputs.root(), name.to_owned());
    while let [step @ Access::Key(key), rest @ ..] = path
        && node.is_object()
        && node.get(special::SIGNATURE).is_none()
    {
        node = match node.get(key) {
            Some(child) => child,
            None if outcome.partial => return Ok(special::unknown()),
            None => return Err(Miss::key(&name, key, node.members().map(|(key, _)| key))),
        };
        name += &step.to_string();
        path = rest;
    }
    let value = node.decode().map_err(|cause| Miss(format!("cannot read `{name}`: {cause}"), None))?;
    follow(&name, &value, path, index, outcome.partial)
}

/// The part of `value` at `path`. A part of a secret is secret, and a part of an unknown is unknown.
pub fn follow(name: &str, mut value: &Value, path: &[Access], index: usize, partial: bool) -> Result<Value, Miss> {
    let mut is_secret = false;
    for (taken, step) in path.iter().enumerate() {
        is_secret |= special::is_secret(value);
        value = special::revealed(value);
        let whose = || path[..taken].iter().fold(name.to_owned(), |name, step| format!("{name}{step}"));
        let position = if let Access::Item(position) = step { *position } else { index };
        let found = match (value, step) {
            _ if special::is_unknown(value) => break,
            (Value::Object(fields), Access::Key(key)) => fields
                .get(key)
                .ok_or_else(|| Miss::key(&whose(), key, fields.keys().map(String::as_str).filter(|_| !is_secret))),
            (Value::Array(items), Access::Item(_) | Access::Named(_)) => {
                items.get(position).ok_or_else(|| Miss::item(&whose(), position, items.len()))
            }
            _ => Err(Miss(format!("`{}` is {}, so it has no `{step}`", whose(), function::describe(value)), None)),
        };
        value = match found {
            Err(_) if partial => return Ok(special::unknown()),
            found => found?,
        };
    }
    // The Go SDK, which Pulumi YAML uses, does not say that an unknown output is secret.
    if special::is_unknown(special::revealed(value)) {
        return Ok(special::unknown());
    }
    Ok(if is_secret { special::secret(value.clone()) } else { value.clone() })
}

/// The URN and ID of the resource that `value` refers to.
pub fn referred(value: &Value, at: Span) -> Result<(&str, Option<&str>), Mistake> {
    match value["urn"].as_str() {
        Some(urn) if special::signature(value) == Some(special::REFERENCE) => Ok((urn, value["id"].as_str())),
        _ => {
            let found = if special::is_unknown(value) { "an output" } else { function::describe(value) };
            Err(Mistake::new(at, format!("expected a resource, but found {found}")).help("refer to one as `${name}`"))
        }
    }
}
