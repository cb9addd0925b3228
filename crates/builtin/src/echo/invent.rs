//! Makes up the outputs that a type declares and a response lacks.

use std::sync::Arc;

use model::Seed;
use pulumi_stress_proto::special;
use serde_json::{Map, Value};

use super::{
    lookups::Subscripts,
    names::{self, Owner, Place},
    types::{Declared, Field, Name, Shape, Signature, Types},
};

/// Enough for `status.loadBalancer.ingress[0].ports[0].port`.
const DEEPEST: usize = 5;
/// How deep, in what the program has given, missing properties are added.
const DEEPEST_IN_INPUTS: usize = 2;
/// For each output. Some types, such as a firewall's rules, would expand to millions of values.
const MOST_VALUES: usize = 400;
/// Programs spread over two or three zones or subnets.
pub const TEXTS_IN_A_LIST: usize = 3;

pub struct Inventor<'a> {
    pub types: &'a mut Types,
    pub subscripts: &'a Subscripts,
    pub owner: Owner<'a>,
    /// What is made up is unknown, as in the preview of a Create.
    pub hides: bool,
}

/// The state of making up one output.
struct Walk {
    /// The types of the objects around the value.
    within: Vec<Name>,
    values: usize,
}

/// An output of a component that is one resource, or a list of them.
pub struct WantedResource {
    pub key: String,
    pub token: String,
    pub is_list: bool,
}

impl Inventor<'_> {
    /// Adds to `outputs`, and gives the top-level values that it has made up, known even if it hides them.
    /// An optional input that the program left out stays out.
    pub fn complete(
        &mut self,
        signature: &Signature,
        outputs: &mut Map<String, Value>,
        seed: Seed,
    ) -> Map<String, Value> {
        let mut made = Map::new();
        for field in &signature.outputs {
            let place = Place { key: &field.name, parent: "", index: 0, seed: seed.with(&field.name) };
            if let Some(given) = outputs.get_mut(&field.name).filter(|given| !given.is_null()) {
                self.complete_given(&field.shape, given, place, 0);
            } else if (field.is_required || !signature.inputs.contains(&field.name))
                && let Some(value) = self.field(field, place, &mut Walk { within: Vec::new(), values: 0 })
            {
                let is_constant = matches!(field.shape, Shape::Constant(_));
                outputs.insert(
                    field.name.clone(),
                    if self.hides && !is_constant { special::unknown() } else { value.clone() },
                );
                made.insert(field.name.clone(), value);
            }
        }
        made
    }

    /// Makes up what `outputs` lacks of `path`, which has keys and indices and ends in text. If it did, it gives the
    /// top-level property.
    pub fn reach(&self, path: &[Value], outputs: &mut Map<String, Value>, seed: Seed) -> Option<(String, Value)> {
        let (key, rest) = (path.first()?.as_str()?, &path[1..]);
        let place = Place { key, parent: "", index: 0, seed: seed.with(key) };
        let value = outputs.entry(key).or_insert(Value::Null);
        (self.reach_within(rest, value, place) && !self.hides).then(|| (key.to_owned(), value.clone()))
    }

    fn reach_within(&self, path: &[Value], value: &mut Value, place: Place) -> bool {
        let is_missing = value.is_null();
        if is_missing {
            *value = match path.first() {
                _ if self.hides => special::unknown(),
                None => names::text(&self.owner, place).into(),
                Some(Value::String(_)) => Map::new().into(),
                Some(_) => Value::Array(Vec::new()),
            };
        }
        match (path.split_first(), value) {
            (Some((Value::String(key), rest)), Value::Object(fields)) if !fields.contains_key(special::SIGNATURE) => {
                let place = Place { key, parent: place.key, index: 0, seed: place.seed.with(key) };
                self.reach_within(rest, fields.entry(key).or_insert(Value::Null), place)
            }
            (Some((Value::Number(last), rest)), Value::Array(items)) => {
                let count = last.as_u64().map_or(0, |last| (last as usize).min(MOST_VALUES) + 1);
                items.resize(items.len().max(count), Value::Null);
                let reached = |(index, item)| self.reach_within(rest, item, item_of(place, index));
                items[..count].iter_mut().enumerate().map(reached).filter(|is_new| *is_new).count() > 0
            }
            _ => is_missing,
        }
    }

    pub fn wanted_resources(&mut self, signature: &Signature) -> Vec<WantedResource> {
        let wanted = |field: &Field| {
            let (shape, is_list) =
                if let Shape::List(item) = &field.shape { (&**item, true) } else { (&field.shape, false) };
            let Declared::Resource(token) = &*self.declared(shape)? else { return None };
            Some(WantedResource { key: field.name.clone(), token: token.clone(), is_list })
        };
        signature.outputs.iter().filter_map(wanted).collect()
    }

    fn declared(&mut self, shape: &Shape) -> Option<Arc<Declared>> {
        if let Shape::Named(name) = shape { self.types.declared(name) } else { None }
    }

    /// Adds the texts that a provider computes inside an input, such as `metadata.name`. As a bridged provider does, it
    /// also turns `"true"` or `"80"` into the declared type, since Python's SDK refuses a response of another.
    fn complete_given(&mut self, shape: &Shape, given: &mut Value, place: Place, depth: usize) {
        match (shape, given) {
            (Shape::Bool | Shape::Number, given @ Value::String(_)) => {
                let parsed = given.as_str().and_then(|text| text.parse::<Value>().ok());
                let fits = |value: &Value| if *shape == Shape::Bool { value.is_boolean() } else { value.is_number() };
                if let Some(parsed) = parsed.filter(fits) {
                    *given = parsed;
                }
            }
            // Azure takes a list of identities, and gives back a map of them.
            (Shape::Map, given @ Value::Array(_)) => {
                let keys = given.as_array().into_iter().flatten().filter_map(Value::as_str);
                *given = keys.map(|key| (key, Map::new())).collect();
            }
            (Shape::List(item), Value::Array(items)) => {
                for (index, given) in items.iter_mut().enumerate() {
                    self.complete_given(item, given, item_of(place, index), depth);
                }
            }
            (_, Value::Object(given)) if depth < DEEPEST_IN_INPUTS && !given.contains_key(special::SIGNATURE) => {
                let declared = self.declared(shape);
                let Some(Declared::Object(fields)) = declared.as_deref() else { return };
                for field in fields {
                    let place = field_of(place, field);
                    if let Some(given) = given.get_mut(&field.name) {
                        self.complete_given(&field.shape, given, place, depth + 1);
                    } else if field.shape == Shape::Text && (field.is_required || names::is_usually_computed(place)) {
                        let value =
                            if self.hides { special::unknown() } else { names::text(&self.owner, place).into() };
                        given.insert(field.name.clone(), value);
                    }
                }
            }
            _ => {}
        }
    }

    fn field(&mut self, field: &Field, place: Place, walk: &mut Walk) -> Option<Value> {
        let value = self.value(&field.shape, place, walk)?;
        Some(if field.is_secret { special::secret(value) } else { value })
    }

    fn value(&mut self, shape: &Shape, place: Place, walk: &mut Walk) -> Option<Value> {
        walk.values += 1;
        match shape {
            Shape::Text => Some(names::text(&self.owner, place).into()),
            Shape::Number => Some(names::number(place)),
            Shape::Bool => Some(names::flag(place)),
            Shape::Constant(value) => Some(value.clone()),
            Shape::Map => {
                let text = |key| names::text(&self.owner, Place { seed: place.seed.with(key), ..place });
                Some(self.subscripts.keys(place.key).map(|key| (key, text(key))).collect())
            }
            Shape::Any => names::anything(place),
            Shape::List(item) => {
                let count = if **item == Shape::Text { TEXTS_IN_A_LIST } else { 1 };
                let count = count.max(self.subscripts.length(place.key));
                Some((0..count).filter_map(|index| self.value(item, item_of(place, index), walk)).collect())
            }
            Shape::Named(name) => match &*self.types.declared(name)? {
                Declared::Enum(first) => Some(first.clone()),
                Declared::Resource(_) => None,
                Declared::Object(_) if walk.within.len() >= DEEPEST || walk.within.contains(name) => None,
                Declared::Object(fields) => {
                    walk.within.push(name.clone());
                    let mut object = Map::new();
                    for field in fields {
                        // Python's SDK refuses an object that lacks a required field, so past the limit only the
                        // optional ones are left out.
                        if field.is_required || walk.values < MOST_VALUES {
                            object.extend(
                                self.field(field, field_of(place, field), walk).map(|made| (field.name.clone(), made)),
                            );
                        }
                    }
                    walk.within.pop();
                    Some(object.into())
                }
            },
        }
    }
}

fn item_of(list: Place<'_>, index: usize) -> Place<'_> {
    Place { index, seed: list.seed.with(index.to_string()), ..list }
}

fn field_of<'a>(object: Place<'a>, field: &'a Field) -> Place<'a> {
    Place { key: &field.name, parent: object.key, index: 0, seed: object.seed.with(&field.name) }
}
