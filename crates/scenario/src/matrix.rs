//! Expands `matrix` into the variables of each run. `exclude` and `include` mean what they do in GitHub Actions.

use std::collections::HashSet;

use indexmap::IndexMap;
use model::units;
use serde_json::Value;
use yaml::{Mistake, Mistakes, Node};

use super::{
    Bindings, Scenario, Variables,
    function::text_of,
    reader::Reader,
    setting::{Placed, Setting},
};

const MAX_CELLS: usize = 10_000;
/// Of `include` and of `exclude`, each entry of which is tried on each cell.
const MAX_ENTRIES: usize = 256;

#[derive(Default)]
struct Matrix {
    axes: IndexMap<String, Vec<Value>>,
    exclude: Vec<Variables>,
    include: Vec<Variables>,
}

/// The variables that a matrix gives values to.
pub fn names(matrix: &Node) -> impl Iterator<Item = &str> {
    let included =
        matrix.get("include").into_iter().flat_map(|list| list.items().unwrap_or(std::slice::from_ref(list)));
    let keys = [matrix].into_iter().chain(included).filter_map(Node::entries).flat_map(IndexMap::keys);
    keys.map(String::as_str).filter(|key| !matches!(*key, "include" | "exclude"))
}

/// `3.9` and `"3.9"` are the same value.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other || text_of(one).is_ok_and(|text| text_of(other) == Ok(text))
}

/// Whether `value` is `wanted`, or in that list.
pub fn is_among(value: &Value, wanted: &Value) -> bool {
    is_same(value, wanted) || wanted.as_array().is_some_and(|list| list.iter().any(|wanted| is_same(value, wanted)))
}

pub fn cells(scenario: &Scenario, overrides: &Variables, mistakes: &mut Mistakes) -> Option<Vec<Variables>> {
    let variables = overrides.clone().into_iter().filter(|(name, _)| scenario.declares(name)).collect();
    let bindings = Bindings { variables, ..Bindings::default() };
    let reader = &mut Reader::new(scenario, &bindings, mistakes);
    let cells = Matrix::read(reader).expand(&bindings.variables);
    reader.accept(cells.map_err(|message| Mistake::new(scenario.root.key_at("matrix"), message)))
}

/// Gives its first value to each axis that has none otherwise, so that a scenario can be planned without a cell.
pub fn fill_axes(scenario: &Scenario, bindings: &mut Bindings, mistakes: &mut Mistakes) {
    let reader = &mut Reader::new(scenario, bindings, mistakes);
    if scenario.root.get("matrix").into_iter().flat_map(names).all(|name| reader.has_variable(name)) {
        return;
    }
    let axes = Matrix::read(reader).axes.into_iter().filter(|(name, _)| !reader.has_variable(name));
    let firsts: Vec<_> = axes.filter_map(|(name, values)| Some((name, values.into_iter().next()?))).collect();
    bindings.variables.extend(firsts);
}

impl Matrix {
    fn read(reader: &mut Reader) -> Self {
        let mut matrix = Self::default();
        let Some(node) = reader.scenario.root.get("matrix") else { return matrix };
        for (name, entry) in node.entries().or_else(|| reader.expected(node, "expected a map")).into_iter().flatten() {
            if matches!(name.as_str(), "include" | "exclude") {
                continue;
            }
            let values = Vec::<Value>::read(&entry.value, reader);
            reader.refuse_built_in(name, entry.key_at);
            if entry.value.is_null() || values.as_ref().is_some_and(Vec::is_empty) {
                reader.report(Mistake::new(entry.key_at, format!("`{name}` has no values")));
            }
            matrix.axes.insert(name.clone(), values.filter(|values| !values.is_empty()).unwrap_or(vec![Value::Null]));
        }
        for key in ["include", "exclude"] {
            let entries: Vec<Placed<Variables>> = reader.field(node, key).unwrap_or_default();
            if entries.len() > MAX_ENTRIES {
                reader.report(Mistake::new(
                    node.key_at(key),
                    format!("`{key}` exceeds the limit of {MAX_ENTRIES} entries"),
                ));
                continue;
            }
            for Placed(at, entry) in entries {
                for name in entry.keys().filter(|name| key == "exclude" && !matrix.axes.contains_key(*name)) {
                    reader.report(Mistake::unknown(at, "axis", name, matrix.axes.keys().map(String::as_str)));
                }
                if key == "include" { &mut matrix.include } else { &mut matrix.exclude }.push(entry);
            }
        }
        matrix
    }

    fn expand(mut self, pinned: &Variables) -> Result<Vec<Variables>, String> {
        for (name, values) in &mut self.axes {
            if let Some(value) = pinned.get(name) {
                *values = vec![value.clone()];
            }
        }
        let too_many = || format!("the matrix exceeds the limit of {}", units::counted(MAX_CELLS as u64, "cell"));
        let size = self.axes.values().try_fold(1usize, |size, values| size.checked_mul(values.len()));
        let size = size.filter(|size| *size <= MAX_CELLS).ok_or_else(too_many)?;
        // Whoever pins all the variables of an exclusion asks for just that cell.
        self.exclude.retain(|entry| !entry.keys().all(|name| pinned.contains_key(name)));
        let is_excluded = |cell: &Variables| {
            self.exclude.iter().any(|entry| {
                entry.iter().all(|(name, wanted)| cell.get(name).is_some_and(|value| is_among(value, wanted)))
            })
        };
        let size = if self.axes.is_empty() && !self.include.is_empty() { 0 } else { size };
        let mut cells: Vec<_> =
            (0..size).map(|number| self.combination(number)).filter(|cell| !is_excluded(cell)).collect();
        let combinations = cells.len();
        let agree = |entry: &Variables, other: &Variables, on: &dyn Fn(&str) -> bool| {
            entry.iter().all(|(name, value)| !on(name) || other.get(name).is_none_or(|other| is_same(value, other)))
        };
        for entry in &self.include {
            let mut is_used = false;
            for cell in
                cells[..combinations].iter_mut().filter(|cell| agree(entry, cell, &|name| self.axes.contains_key(name)))
            {
                cell.extend(entry.clone());
                is_used = true;
            }
            if !is_used && agree(entry, pinned, &|_| true) {
                cells.push(entry.clone());
            }
        }
        if cells.is_empty() && self.axes.is_empty() {
            cells.push(Variables::new());
        }
        let mut seen = HashSet::new();
        cells.retain_mut(|cell| {
            cell.extend(pinned.clone());
            seen.insert(cell.clone().into_iter().collect::<Value>())
        });
        match cells.len() {
            0 => Err("`exclude` leaves no cell of the matrix".to_owned()),
            1..=MAX_CELLS => Ok(cells),
            _ => Err(too_many()),
        }
    }

    /// The last axis changes fastest.
    fn combination(&self, mut number: usize) -> Variables {
        let mut cell = Variables::new();
        for (name, values) in self.axes.iter().rev() {
            cell.insert(name.clone(), values[number % values.len()].clone());
            number /= values.len();
        }
        cell.reverse();
        cell
    }
}
