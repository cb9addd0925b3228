//! Faults that change a correct response.

use bytes::Bytes;
use pulumi_stress_proto::{Bag, rpc::*, special, with_detail};
use serde_json::{Map, Value};
use tonic::{Code, Status};

use super::{
    Call, Fault, logging,
    rule::{FaultRule, LeakTarget},
};
use crate::bags;

/// The response to a call.
pub trait Reply {
    /// Its main property bag, if it has one.
    fn bag(&mut self) -> Option<&mut Option<Bytes>> {
        None
    }
}

macro_rules! replies {
    ($($message:ty $(=> $field:ident)?),*) => {$(
        impl Reply for $message {$(
            fn bag(&mut self) -> Option<&mut Option<Bytes>> {
                Some(&mut self.$field)
            }
        )?}
    )*};
}

replies!(
    (), ProviderHandshakeResponse, PluginInfo, ParameterizeResponse, GetSchemaResponse, ConfigureResponse, DiffResponse,
    CheckResponse => inputs, CreateResponse => properties, ReadResponse => properties, UpdateResponse => properties,
    InvokeResponse => r#return, ConstructResponse => state
);

/// What `rule` makes of `bag`, if it is about responses.
pub fn altered(rule: &FaultRule, call: &Call, bag: &Bag) -> Result<Option<Bag>, Status> {
    let (key, value) = match rule.fault {
        Fault::LargeAnswer => ("padding", "x".repeat(rule.bytes_or(5 << 20)).into()),
        Fault::DeepAnswer => ("nested", nested(rule.depth.unwrap_or(100).saturating_sub(1))),
        Fault::UnknownOutput => ("uid", special::unknown()),
        Fault::LeakSecret if rule.into == LeakTarget::Answer => match logging::secrets(call)? {
            Some(secrets) => ("leaked", secrets.into()),
            None => return Ok(None),
        },
        Fault::CorruptAnswer => {
            let whole = bags::with(bag, "cut", "off".into())?;
            return Ok(Some(whole.bytes().slice(..whole.bytes().len() - 1).into()));
        }
        _ => return Ok(None),
    };
    bags::with(bag, key, value).map(Some)
}

fn nested(depth: usize) -> Value {
    (0..depth).fold("bottom".into(), |inner, _| Map::from_iter([("nested".to_owned(), inner)]).into())
}

pub fn huge_error(message: &str, bytes: usize) -> Status {
    with_detail(Code::Unknown, message, &ErrorCause { message: "see the stack".into(), stack_trace: "x".repeat(bytes) })
}

#[cfg(test)]
mod tests {
    use model::Method;
    use serde_json::json;

    use super::*;

    fn alter(rule: Value, inputs: Value) -> Option<Bag> {
        let call = Call::about(Method::Create, "a", &Bag::from_value(&inputs).field());
        altered(&serde_json::from_value(rule).unwrap(), &call, &call.inputs).unwrap()
    }

    #[test]
    fn a_deep_answer_has_exactly_the_depth_asked_for() {
        let bag = model::large_stack::run(|| alter(json!({"fault": "deep-answer", "depth": 20_000}), json!({})));
        assert_eq!(bag.unwrap().scan().unwrap().depth, 20_000);
    }

    #[test]
    fn a_corrupt_answer_does_not_scan() {
        assert!(alter(json!({"fault": "corrupt-answer"}), json!({})).unwrap().scan().is_err());
    }

    #[test]
    fn only_a_secret_can_leak() {
        let leak = |value| alter(json!({"fault": "leak-secret"}), json!({"value": [value]}));
        assert_eq!(leak(special::secret(json!("hidden"))).unwrap().decode().unwrap()["leaked"], "hidden");
        assert_eq!(leak(json!("plain")), None);
    }
}
