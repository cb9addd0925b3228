//! The providers' responses in a log, for `echo` to repeat.

use std::path::Path;

use builtin::Recorded;
use model::{Error, Method};
use pulumi_stress_proto::special;
use serde_json::{Map, Value};

use super::{Service, read};

/// A later response takes the place of an earlier one. Those of previews, and those that hold an unknown, are left out.
pub fn responses(log: &Path) -> Result<Recorded, Error> {
    let mut recorded = Recorded::default();
    read(log, |entry| {
        let key = match entry.method() {
            _ if entry.service() != Service::Provider => return,
            Method::Create | Method::Update | Method::Read => "properties",
            Method::Diff => "olds",
            Method::Construct => "state",
            Method::Invoke | Method::Call => "return",
            _ => return,
        };
        let (request, response) = (entry.request_tree(), entry.response_tree());
        // A resource that did not change shows its outputs only in the request for its Diff.
        let outputs = if entry.method() == Method::Diff { &request[key] } else { &response[key] };
        let is_whole = request["preview"] != true && request["dryRun"] != true || request.get("tok").is_some();
        let Some(outputs) =
            outputs.as_object().filter(|_| is_whole && !special::descendants(outputs).any(special::is_unknown))
        else {
            return;
        };
        let mut arguments = request["args"].as_object().cloned().unwrap_or_else(Map::new);
        arguments.shift_remove("__self__");
        match (&request["tok"], request.get("urn").unwrap_or(&response["urn"])) {
            (Value::String(token), _) => recorded.add_call(token, arguments, outputs.clone()),
            (_, Value::String(urn)) => recorded.add_resource(urn, outputs.clone()),
            _ => {}
        }
    })?;
    Ok(recorded)
}
