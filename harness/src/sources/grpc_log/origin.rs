//! What a logged request says of where it comes from, and of how its operation was started.

use model::{
    Method,
    timeline::{RequestOrigin, TimingEvent},
};
use pulumi_stress_proto::Declaration;
use recorder::Recorder;
use serde_json::Value;
use stacks::Sources;

/// For a request to the resource monitor about a resource or function.
pub fn of_request(recorder: &Recorder, method: Method, request: &Value) -> Option<Box<RequestOrigin>> {
    use Method::{MonitorCall, MonitorInvoke, ReadResource, RegisterResource};
    matches!(method, RegisterResource | ReadResource | MonitorInvoke | MonitorCall).then_some(())?;
    let frames = request["stackTrace"]["frames"].as_array().into_iter().flatten().map(|frame| &frame["pc"]);
    let positions = [&request["sourcePosition"]].into_iter().chain(frames);
    let needs = request["dependencies"].as_array().into_iter().flatten().chain([&request["parent"]]);
    let arguments = (method == MonitorInvoke).then(|| request["args"].to_string());
    Some(recorder.origin(Declaration {
        positions: positions.filter_map(|at| Some((at["uri"].as_str()?, at["line"].as_i64()? as i32))).collect(),
        needs: needs.filter_map(Value::as_str).collect(),
        provider: request["provider"].as_str().unwrap_or_default(),
        arguments: arguments.as_ref().map(String::as_bytes),
    }))
}

/// Takes the program's folder from the language host's Run, and gives the parallelism that the CLI allows.
pub fn of_run(recorder: &Recorder, request: &Value) -> Option<TimingEvent> {
    if let Some(folder) = request["pwd"].as_str() {
        recorder.locate_program(Sources { program: folder.into(), launcher: None });
    }
    // Older CLIs send the largest number for "no limit".
    let allowed = request["parallel"].as_u64().filter(|allowed| *allowed < i32::MAX as u64)?;
    Some(TimingEvent::Parallelism { allowed })
}
