mod arbitrary;
mod matrix;
mod resources;
mod settings;

use std::{path::Path, sync::Arc};

use pulumi_stress_proto::special;
use serde_json::Value;

use super::*;

fn scenario(body: &str) -> Scenario {
    Scenario::parse("test.yaml", &format!("version: 1\n{body}"), Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn bindings(seed: u64, assignments: &[&str]) -> Bindings {
    let variables = assignments.iter().map(|text| parse_assignment(text).unwrap()).collect();
    Bindings { variables, seed, tmp: "/scratch".into() }
}

#[track_caller]
fn plan(body: &str) -> Plan {
    scenario(body).plan(&bindings(1, &[])).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_refused(body: &str, part: &str) {
    let error = scenario(body).check_cells(&Variables::new()).unwrap_err().to_string();
    assert!(error.contains(part), "{part:?} is not in:\n{error}");
}

/// Plays an engine whose providers return their inputs. In a preview, IDs are unknown.
fn members(stack: &Stack, is_preview: bool) -> Result<Vec<Member>, String> {
    let (mut all, mut outcomes) = (Vec::new(), Vec::<Arc<[Outcome]>>::new());
    for declaration in &stack.declarations {
        let done = |needed: usize| {
            assert!(declaration.needs.contains(&needed), "declaration {needed} is used but not needed");
            outcomes[needed].clone()
        };
        let built = (0..declaration.count).map(|index| declaration.members.member(index, &done));
        let built = built.collect::<Result<Vec<_>, _>>()?;
        let outcome = |member: &Member| match member {
            Member::Outputs(_) => unreachable!("only Pulumi YAML has outputs"),
            Member::Invoke(invoke) => {
                Outcome { urn: "".into(), id: None, outputs: invoke.arguments.clone(), partial: false }
            }
            Member::Resource(resource) => Outcome {
                urn: format!("{}::{}", resource.type_token, resource.name).into(),
                id: Some(if is_preview { special::UNKNOWN.to_owned() } else { format!("id-{}", resource.name) }),
                outputs: resource.inputs.clone(),
                partial: is_preview,
            },
        };
        outcomes.push(built.iter().map(outcome).collect());
        all.extend(built);
    }
    Ok(all)
}

fn resources(stack: &Stack, is_preview: bool) -> Vec<Resource> {
    let only_resources = |member| if let Member::Resource(resource) = member { Some(*resource) } else { None };
    members(stack, is_preview).unwrap().into_iter().filter_map(only_resources).collect()
}

/// The resources of the first step.
fn registered(body: &str) -> Vec<Resource> {
    resources(&plan(body).steps[0].stack, false)
}

fn inputs(resource: &Resource) -> Value {
    resource.inputs.decode().unwrap().into()
}
