//! The stack as each recorded operation wanted it.

use indexmap::{IndexMap, IndexSet};
use model::{tree::Diff, urn};
use pulumi_stress_proto::special;
use scenario::Action;
use serde_json::{Map, Value};

use super::{
    Options,
    existing::{OldState, state_before},
    recording::{Identity, RecordedResource, Recording},
};

pub type Version<'a> = IndexMap<&'a Identity, &'a RecordedResource>;

pub struct Versions<'a> {
    /// All that are imported, each after those that it depends on.
    pub resources: IndexSet<&'a Identity>,
    /// A refresh or a destroy has no version of its own.
    pub steps: Vec<(Action, Option<Version<'a>>)>,
    /// What exists before the first step.
    pub state: OldState,
}

impl<'a> Versions<'a> {
    pub fn of(recording: &'a Recording, options: Options) -> Self {
        let registered = recording.steps.iter().flat_map(|(_, step)| step.resources.keys());
        let mut resources: IndexSet<_> =
            registered.chain(recording.before.keys()).filter(|identity| is_imported(recording, identity)).collect();

        let (first, existing) = starting_point(recording, &resources, options);

        let mut state: Version = recording.before.iter().collect();
        let mut steps = Vec::from_iter((!state.is_empty()).then(|| (Action::Up, Some(state.clone()))));
        for (index, (action, step)) in recording.steps.iter().enumerate() {
            if index == first && !existing.is_empty() {
                // The state takes the place of the earlier steps. A refresh or a destroy still needs resources to declare.
                let declares = matches!(action, Action::Preview | Action::Up);
                steps = Vec::from_iter((!declares).then(|| (Action::Preview, Some(state.clone()))));
            }
            // What an operation did not get to is still there.
            let mut version = state.clone();
            version.retain(|identity, _| !step.deleted.contains(*identity));
            version.extend(&step.resources);
            match action {
                Action::Up => state = version.clone(),
                Action::Destroy => state.clear(),
                _ => {}
            }
            steps.push((action.clone(), matches!(action, Action::Preview | Action::Up).then_some(version)));
        }
        // A preview shows less of the same inputs as the step after it.
        let mut later = Version::new();
        for version in steps.iter_mut().rev().filter_map(|(_, version)| version.as_mut()) {
            version.retain(|identity, _| resources.contains(identity));
            for (identity, resource) in version.iter_mut() {
                if let Some(known) = later.get(identity).filter(|known| foresees_all(&resource.inputs, &known.inputs)) {
                    *resource = known;
                }
            }
            later = version.clone();
        }
        if !existing.is_empty() {
            let is_declared =
                |identity| steps.iter().flat_map(|(_, version)| version).any(|version| version.contains_key(identity));
            resources.retain(|identity| is_declared(*identity) || existing.contains_key(*identity));
        }
        Self { resources, steps, state: existing }
    }

    pub fn all(&self) -> impl Iterator<Item = &Version<'a>> {
        self.steps.iter().filter_map(|(_, version)| version.as_ref())
    }
}

/// The operation that the scenario starts with, and the state that this needs.
///
/// Previews cannot make what an earlier operation made, so they start at the one with the fault. The recorded steps make
/// their own resources, unless a fault may depend on the old ones.
fn starting_point(recording: &Recording, imported: &IndexSet<&Identity>, options: Options) -> (usize, OldState) {
    let first = match (recording.faulty_step(), options.apply) {
        (None, true) => return (0, OldState::new()),
        (Some(faulty), false) => faulty,
        _ => 0,
    };
    let mut state = state_before(recording, first);
    state.retain(|identity, _| imported.contains(identity));
    (first, state)
}

/// A component that was built stands for nothing but its children. If Construct failed or hung, it is the other way
/// round, so that the call is made again.
fn is_imported(recording: &Recording, identity: &str) -> bool {
    let types = urn::qualified_type(identity);
    let mut unbuilt =
        recording.components.iter().filter(|(_, built)| !**built).map(|(one, _)| urn::qualified_type(one));
    let is_inside = |outer: &str| types.strip_prefix(outer).is_some_and(|rest| rest.starts_with('$'));
    let is_component = recording.components.contains_key(identity);
    let is_pulumis = urn::package_of(urn::type_of(identity)) == "pulumi" || urn::is_default_provider(identity);
    !is_pulumis && !unbuilt.clone().any(is_inside) && (!is_component || unbuilt.any(|outer| outer == types))
}

/// Whether `known` is what `previewed` would become once its unknowns are known.
fn foresees_all(previewed: &Map<String, Value>, known: &Map<String, Value>) -> bool {
    let is_same = |previewed: Option<&Value>, known: Option<&Value>| {
        previewed.is_some_and(|value| match special::signature(value) {
            Some(special::REFERENCE) => known.is_some_and(|known| known["urn"] == value["urn"]),
            _ => (Diff::FROM_PREVIEW.is_same)(previewed, known),
        })
    };
    Diff { is_same, ..Diff::FROM_PREVIEW }.of_bags(previewed, known).next().is_none()
}
