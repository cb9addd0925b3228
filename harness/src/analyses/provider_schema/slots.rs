//! The places in a resource's inputs where the schema has a property, whether or not it is set.

use std::sync::Arc;

use model::{names, tree::Place};
use serde_json::{Value, json};

use super::{Package, Properties, Property, Shape, is_call};

pub struct Slot<'a> {
    /// Of the object that holds it.
    pub parent: Place,
    pub key: String,
    pub property: Arc<Property>,
    pub is_required: bool,
    pub value: Option<&'a Value>,
}

/// Sets or removes one slot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    parent: String,
    key: String,
    value: Option<Value>,
}

impl Slot<'_> {
    pub fn place(&self) -> Place {
        self.parent.key(&self.key)
    }

    /// Its key, after that of its parent if it says no more than `id` or `arn`.
    pub fn full_name(&self) -> String {
        let parent = self.parent.pointer.rsplit('/').find(|part| part.parse::<usize>().is_err()).unwrap_or_default();
        match self.key.as_str() {
            "id" | "arn" if !parent.is_empty() => format!("{parent} {}", self.key),
            key => key.into(),
        }
    }

    /// The top-level input that it is, or is part of.
    pub fn input(&self) -> &str {
        self.parent.pointer.split('/').nth(1).unwrap_or(&self.key)
    }

    pub fn set(&self, value: Value) -> Edit {
        Edit { value: Some(value), ..self.remove() }
    }

    pub fn remove(&self) -> Edit {
        Edit { parent: self.parent.pointer.clone(), key: self.key.clone(), value: None }
    }
}

impl Edit {
    pub fn apply(&self, inputs: &mut Value) {
        if let Some(fields) = inputs.pointer_mut(&self.parent).and_then(Value::as_object_mut) {
            match &self.value {
                Some(value) => fields.insert(self.key.clone(), value.clone()),
                None => fields.shift_remove(&self.key),
            };
        }
    }

    /// None for a removal.
    pub fn value(&self) -> Option<&Value> {
        self.value.as_ref()
    }

    pub fn is_of(&self, slot: &Slot) -> bool {
        self.parent == slot.parent.pointer && self.key == slot.key
    }
}

impl Package {
    /// Those of the top level, and of each object that `inputs` has.
    pub fn slots<'a>(&self, token: &str, inputs: &'a Value) -> Vec<Slot<'a>> {
        let (resource, mut slots) = (&self.resources[token], Vec::new());
        self.add_slots(&resource.input_properties, &resource.required_inputs, (Place::default(), inputs), &mut slots);
        slots.retain(|slot| {
            slot.value.is_some() || !slot.parent.pointer.is_empty() || !self.is_implied(token, &slot.key)
        });
        slots
    }

    /// Whether an input only repeats a setting of the provider, or the resource's ID, and so is best left out.
    pub(super) fn is_implied(&self, token: &str, key: &str) -> bool {
        self.config.variables.contains_key(key) || key.ends_with("Id") && names::is_own_name(token, key)
    }

    fn add_slots<'a>(
        &self,
        properties: &Properties,
        required: &[String],
        at: (Place, &'a Value),
        slots: &mut Vec<Slot<'a>>,
    ) {
        for (key, property) in properties.iter().filter(|(_, property)| !property.is_constant()) {
            let (parent, value, is_required) = (at.0.clone(), at.1.get(key), required.contains(key));
            slots.push(Slot { parent, key: key.clone(), property: property.clone(), is_required, value });
            if let Some(value) = value {
                self.add_slots_within(property, (at.0.key(key), value), slots);
            }
        }
    }

    fn add_slots_within<'a>(&self, property: &Property, (place, value): (Place, &'a Value), slots: &mut Vec<Slot<'a>>) {
        match (self.shape(property), value) {
            (Shape::Object(object), Value::Object(_)) if !is_call(value) => {
                self.add_slots(&object.properties, &object.required, (place, value), slots);
            }
            (Shape::List(member), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.add_slots_within(&member, (place.item(index), item), slots);
                }
            }
            _ => {}
        }
    }

    /// What a property holds, or each member of it if it is a list.
    pub fn member_shape(&self, property: &Property) -> Shape {
        match self.shape(property) {
            Shape::List(member) => self.member_shape(&member),
            Shape::Union(options) => self.member_shape(&options[0]),
            shape => shape,
        }
    }

    /// `text` as a value of `property`, if it can be one: as a number, say, or as the only member of a list.
    pub fn fitted(&self, property: &Property, text: &str) -> Option<Value> {
        match self.shape(property) {
            Shape::Text | Shape::Any => Some(text.into()),
            Shape::Integer | Shape::Number => text.parse().ok().map(Value::Number),
            Shape::Boolean => text.parse().ok().map(Value::Bool),
            Shape::Among(values) => values.into_iter().find(|value| model::text::plain(value) == text),
            Shape::List(member) => Some(json!([self.fitted(&member, text)?])),
            Shape::Union(options) => options.iter().find_map(|option| self.fitted(option, text)),
            Shape::Map(_) | Shape::Object(_) | Shape::Asset | Shape::Archive => None,
        }
    }
}
