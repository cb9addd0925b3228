//! Draws a case's inputs. Most are small changes to inputs that the provider is known to accept, since those get past
//! its validation to the code behind it.

use model::{Seed, tree};
use proptest::{prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use super::{
    Request,
    batch::{Case, Operation},
};
use crate::analyses::provider_schema::{
    arbitrary::{Arbitrary, secret, unknown},
    is_call, map_texts,
    sample::{self, REVISION},
    slots::{Edit, Slot},
};

/// For one operation. The last draw is kept even if it is unwanted, since all inputs of a type may be.
const MOST_DRAWS: usize = 20;

pub fn draw<T: Strategy>(strategy: T, random: &mut TestRunner) -> T::Value {
    strategy.new_tree(random).expect("no strategy rejects a value").current()
}

fn pick<'a, T>(items: &'a [T], random: &mut TestRunner) -> Option<&'a T> {
    (!items.is_empty()).then(|| &items[draw(0..items.len(), random)])
}

/// `size` is as in [`Arbitrary`]. The inputs of an operation are drawn again if `is_unwanted` says so for its index.
pub fn case(
    request: &Request,
    token: &str,
    operations: &[Operation],
    size: usize,
    is_unwanted: &dyn Fn(usize, &Value) -> bool,
    random: &mut TestRunner,
) -> Case {
    let accepted = || request.samples.0.iter().filter(|(_, sample)| sample.is_accepted);
    let bases =
        Vec::from_iter(accepted().filter(|(_, sample)| sample.token == token).map(|(_, sample)| &sample.inputs));
    let references: std::sync::Arc<[String]> =
        accepted().map(|(name, _)| name.clone()).filter(|name| name.ends_with("-bare")).take(1).collect();
    let (is_well_typed, seed) = (draw(any::<bool>(), random), Seed::new(draw(any::<u64>(), random)));
    let base = pick(&bases, random).filter(|_| draw(0..10, random) > 0);
    let mut inputs = |operation: &Operation| {
        let (package, unknowns, references) =
            (request.package.clone(), *operation == Operation::Preview, references.clone());
        let arbitrary = Arbitrary { package, size, unknowns, is_well_typed, references };
        match base {
            _ if !operation.takes_inputs() => Value::Null,
            None => draw(arbitrary.inputs(token), random),
            Some(base) => {
                let revision = draw(1..=2_u8, random);
                let mut inputs = revised(&sample::renamed(base, seed), revision);
                for _ in 0..draw(1..=size.min(2), random) {
                    let edit = change(&arbitrary, &request.package.slots(token, &inputs), seed, random);
                    edit.inspect(|edit| edit.apply(&mut inputs));
                }
                inputs
            }
        }
    };
    let wanted = |(at, operation)| {
        let wanted = (1..MOST_DRAWS).map(|_| inputs(operation)).find(|drawn| !is_unwanted(at, drawn));
        wanted.unwrap_or_else(|| inputs(operation))
    };
    Case { token: token.into(), inputs: operations.iter().enumerate().map(wanted).collect(), is_well_typed }
}

/// With `revision` in place of that variable.
pub fn revised(inputs: &Value, revision: u8) -> Value {
    let (variable, mut inputs) = (format!("${{{REVISION}}}"), inputs.clone());
    let numbers =
        Vec::from_iter(tree::places(&inputs).filter(|(_, value)| **value == variable).map(|(place, _)| place));
    numbers.iter().for_each(|place| inputs = place.replaced(&inputs, revision.into()));
    map_texts(&inputs, &|text| text.replace(&variable, &revision.to_string()))
}

fn change(arbitrary: &Arbitrary, slots: &[Slot], seed: Seed, random: &mut TestRunner) -> Option<Edit> {
    let present = Vec::from_iter(slots.iter().filter(|slot| slot.value.is_some() && !slot.property.plain));
    let roll = draw(0..10, random);
    let Some(slot) = pick(&present, random).filter(|_| roll < 6) else {
        // A required input is seldom accepted with a value that is merely of its type.
        let open = Vec::from_iter(slots.iter().filter(|slot| !slot.is_required || !arbitrary.is_well_typed));
        let slot = pick(&open, random)?;
        return Some(match roll {
            6 if slot.value.is_some() => slot.remove(),
            7 => slot.set(arbitrary.package.example(&slot.key, &slot.property, seed)),
            _ => slot.set(draw(arbitrary.value(&slot.property, 1), random)),
        });
    };
    let value = slot.value?;
    let within =
        tree::places(value).map(|(place, _)| place).filter(|place| !place.pointer.contains("/fn::") && !is_call(value));
    let place = draw(select(Vec::from_iter(within.chain([tree::Place::default()]))), random);
    let old = value.pointer(&place.pointer)?.clone();
    let new = match roll {
        0..4 if !arbitrary.is_well_typed => draw(arbitrary.oddity(), random),
        _ if arbitrary.unknowns && roll % 2 == 0 => draw(select(vec![unknown(), unknown(), secret(unknown())]), random),
        _ if old.get("fn::secret").is_some() => old["fn::secret"].clone(),
        _ => json!({"fn::secret": old}),
    };
    Some(slot.set(place.replaced(value, new)))
}
