//! Many generated resources that go through the same steps, as one scenario. So a launch serves them all.

use model::{Finding, urn};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::Request;
use crate::analyses::provider_schema;

/// The variable that says which of a case's inputs are in use.
pub const STEP: &str = "step";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// With new inputs, which may hold unknowns.
    Preview,
    /// With new inputs.
    Up,
    /// An `up` with the inputs of the last one.
    Again,
    Refresh,
    Destroy,
}

/// One resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub token: String,
    /// For each operation; null for one that takes no new inputs.
    pub inputs: Vec<Value>,
    /// As it was drawn, every value has the type that the schema gives it.
    pub is_well_typed: bool,
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub operations: Vec<Operation>,
    pub cases: Vec<Case>,
}

impl Operation {
    pub fn takes_inputs(self) -> bool {
        matches!(self, Self::Preview | Self::Up)
    }

    /// Whether a program could be taken through these: no unknown may reach an `up`.
    pub fn are_possible(operations: &[Self]) -> bool {
        let latest_inputs = |at: usize| operations[..at].iter().rfind(|earlier| earlier.takes_inputs());
        operations.first().is_some_and(|first| first.takes_inputs())
            && (0..operations.len()).all(|at| operations[at] != Self::Again || latest_inputs(at) == Some(&Self::Up))
    }

    pub fn sequences() -> impl Strategy<Value = Vec<Self>> {
        use Operation::*;
        let one = proptest::sample::select(&[Preview, Preview, Up, Up, Up, Again, Refresh, Destroy][..]);
        proptest::collection::vec(one, 1..=5).prop_map(|drawn| {
            drawn.into_iter().fold(vec![Up], |mut sequence, operation| {
                sequence.push(operation);
                if !Self::are_possible(&sequence) {
                    sequence.pop();
                }
                sequence
            })
        })
    }
}

impl Case {
    /// Those that the resource has during an operation.
    pub fn inputs_at(&self, operation: usize) -> &Value {
        self.inputs.iter().take(operation + 1).rfind(|inputs| !inputs.is_null()).unwrap_or(&Value::Null)
    }
}

impl Batch {
    pub fn with(&self, cases: &[Case]) -> Self {
        Self { operations: self.operations.clone(), cases: cases.to_vec() }
    }

    /// The case that a finding is about.
    pub fn case_of(&self, finding: &Finding) -> Option<usize> {
        self.case_at(finding.urn.as_ref()?)
    }

    /// The case that a resource is. A component's children have its name too.
    pub fn own_case(&self, urn: &str) -> Option<usize> {
        // A generated secret may hold a word of a type, such as a Kubernetes `kind`, which is then masked in every URN.
        let is_its_type = |at: &usize| {
            let (token, written) = (&self.cases[*at].token, urn::type_of(urn));
            written.split(secrets::MASK).all(|part| token.contains(part))
                && (written == token || written.contains(secrets::MASK))
        };
        self.case_at(urn).filter(is_its_type)
    }

    /// The case that a resource is, or is a child of.
    fn case_at(&self, urn: &str) -> Option<usize> {
        let (_, name) = urn.rsplit_once("::case-")?;
        name.split('-').next()?.parse().ok().filter(|at| *at < self.cases.len())
    }

    pub fn document(&self, Request { base_scenario, options, inputs: given, samples, .. }: &Request) -> Value {
        let inputs = |case: &Case, at: usize| {
            let mut inputs = case.inputs[at].clone();
            provider_schema::merge(&mut inputs, given);
            inputs
        };
        let all_inputs = |case: &Case| -> Value {
            self.operations
                .iter()
                .enumerate()
                .map(|(at, operation)| operation.takes_inputs().then(|| inputs(case, at)))
                .collect()
        };
        let mut document = base_scenario.clone();
        let inputs_change = self.operations[1..].iter().any(|operation| operation.takes_inputs());
        if inputs_change {
            // A step's `set` cannot refer to a resource, so it only picks from these.
            let lists =
                self.cases.iter().enumerate().map(|(index, case)| (format!("inputs-{index}"), all_inputs(case)));
            document["variables"] = [(STEP.to_owned(), 0.into())].into_iter().chain(lists).collect();
        }
        let needed = samples.closure([], &Vec::from_iter(self.cases.iter().flat_map(|case| &case.inputs)));
        document["resources"] = super::cases::revised(&needed.resources(given, options).into(), 1);
        for (index, case) in self.cases.iter().enumerate() {
            let properties =
                if inputs_change { format!("${{inputs-{index}[{STEP}]}}").into() } else { inputs(case, 0) };
            document["resources"][format!("case-{index}")] =
                json!({"type": case.token, "properties": properties, "options": options});
        }
        let step = |(at, operation): (usize, &Operation)| {
            let name = match operation {
                Operation::Preview => "preview",
                Operation::Up | Operation::Again => "up",
                Operation::Refresh => "refresh",
                Operation::Destroy => "destroy",
            };
            if at > 0 && operation.takes_inputs() { json!({name: {"set": {STEP: at}}}) } else { name.into() }
        };
        let mut steps: Vec<_> = self.operations.iter().enumerate().map(step).collect();
        if self.operations.contains(&Operation::Up) && self.operations.last() != Some(&Operation::Destroy) {
            steps.push("destroy".into());
        }
        document["steps"] = steps.into();
        (document["parallel"], document["allow_refusals"]) = (1.into(), true.into());
        document
    }
}

#[cfg(test)]
mod tests {
    use super::{Operation::*, *};

    #[test]
    fn a_previews_inputs_never_reach_an_up() {
        assert!(Operation::are_possible(&[Up, Refresh, Again, Preview, Up, Again]));
        assert!(!Operation::are_possible(&[Up, Preview, Refresh, Again]));
        assert!(!Operation::are_possible(&[Refresh]));
    }

    #[test]
    fn a_case_is_recognised_with_a_masked_type_and_its_child_is_not() {
        let case = Case { token: "k:apps/v1:DeploymentPatch".into(), inputs: Vec::new(), is_well_typed: true };
        let batch = Batch { operations: vec![Preview], cases: vec![case] };
        let types =
            ["k:apps/v1:DeploymentPatch", "k:[secret]:[secret]Patch", "k:apps/v1:Deployment", "k:core/v1:[secret]"];
        let cases = types.map(|written| batch.own_case(&format!("urn:pulumi:s::p::{written}::case-0")));
        assert_eq!(cases, [Some(0), Some(0), None, None]);
    }
}
