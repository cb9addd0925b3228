//! The resources and functions of the package `pulumi`, which the engine serves itself.

use model::urn;
use pulumi_stress_proto::{Bag, rpc::DiffResponse, special};
use serde_json::json;

use super::{Deployment, Failed, diff, state::State};

pub const STACK_REFERENCE: &str = "pulumi:pulumi:StackReference";
/// Its `output` stays what its `input` was at first.
const STASH: &str = "pulumi:index:Stash";
/// With this, SDKs turn a reference back into a resource.
pub const GET_RESOURCE: &str = "pulumi:pulumi:getResource";
const READ_STACK_OUTPUTS: &str = "pulumi:pulumi:readStackOutputs";

pub fn serves(token: &str) -> bool {
    token.starts_with("pulumi:") && !token.starts_with(urn::PROVIDER_PREFIX)
}

/// Each type has exactly one input.
fn input_of(type_token: &str) -> Result<&'static str, Failed> {
    match type_token {
        STACK_REFERENCE => Ok("name"),
        STASH => Ok("input"),
        _ => Err(Failed::Invalid(format!("Pulumi has no resource type {type_token}"))),
    }
}

pub fn check(type_token: &str, news: &Bag) -> Result<Bag, Failed> {
    let input = input_of(type_token)?;
    if !news.root().members().map(|(key, _)| key).eq([input]) {
        return Err(Failed::Invalid(format!("{type_token} needs the input `{input}`, and takes no other")));
    }
    Ok(news.clone())
}

pub fn diff(old: &State, news: &Bag) -> Result<DiffResponse, Failed> {
    let (type_token, mut diff) = (urn::type_of(&old.urn), diff::without_detail(&old.inputs, news)?);
    if diff::has_changes(&diff) {
        let keys = if type_token == STACK_REFERENCE { &mut diff.replaces } else { &mut diff.diffs };
        keys.push(input_of(type_token)?.into());
    }
    Ok(diff)
}

impl Deployment {
    /// What creating or reading `new` gives, or updating `old` to it.
    pub(super) fn builtin_outputs(&self, new: &State, old: Option<&State>) -> Result<Bag, Failed> {
        if input_of(urn::type_of(&new.urn))? == "name" {
            return self.other_stack(&new.inputs, new.id());
        }
        let input = new.inputs.decode()?.remove("input");
        let output = match old {
            Some(old) => old.outputs.decode()?.remove("output"),
            None => input.clone(),
        };
        Ok(Bag::from_value(&json!({"input": input, "output": output})))
    }

    pub(super) fn invoke_builtin(&self, token: &str, arguments: &Bag) -> Result<Bag, Failed> {
        match token {
            GET_RESOURCE => self.get_resource(arguments),
            READ_STACK_OUTPUTS => self.other_stack(arguments, ""),
            _ => Err(Failed::Invalid(format!("the harness does not have the function {token}"))),
        }
    }

    fn get_resource(&self, arguments: &Bag) -> Result<Bag, Failed> {
        let urn = arguments.get("urn").and_then(|urn| urn.as_str()).unwrap_or_default();
        let state = self.registrations.lock().get(urn);
        let state = state.ok_or_else(|| Failed::Invalid(format!("unknown resource {urn}")))?;
        let provider = state.provider.as_deref().unwrap_or_default();
        Ok(Bag::from_value(
            &json!({ "urn": urn, "id": state.id_for_sdk(), "provider": provider, "state": state.outputs.decode()? }),
        ))
    }

    /// What Pulumi would get from its backend.
    fn other_stack(&self, inputs: &Bag, id: &str) -> Result<Bag, Failed> {
        let given = inputs.get("name");
        let name = given.as_ref().and_then(|name| name.as_str()).unwrap_or(id);
        let outputs = self.stack.others.get(name).cloned().or_else(|| self.fake_other_stack(name)).ok_or_else(|| {
            self.control.inconclusive(anyhow::anyhow!(
                "the program reads the stack {name:?}: give its outputs in the scenario, as `stacks: {{{name:?}: {{KEY: VALUE}}}}`"
            ))
        })?;
        let secret = outputs.iter().filter(|(_, value)| special::descendants(value).any(special::is_secret));
        let secret = Vec::from_iter(secret.map(|(key, _)| key));
        self.accept(&Bag::from_value(&json!({"name": name, "outputs": outputs, "secretOutputNames": secret})))
    }
}
