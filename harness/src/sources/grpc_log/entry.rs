//! One line of the log. Its messages stay text until somebody needs them.

use std::{
    borrow::Cow,
    time::{Duration, SystemTime},
};

use model::Method;
use pulumi_stress_proto::MAX_TREE_DEPTH;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

#[derive(Debug, Deserialize)]
pub struct Entry<'a> {
    /// Such as `/pulumirpc.ResourceProvider/Create`.
    #[serde(rename = "method", borrow)]
    pub path: Cow<'a, str>,
    #[serde(borrow)]
    pub request: Option<&'a RawValue>,
    #[serde(borrow)]
    pub response: Option<&'a RawValue>,
    errors: Option<Errors>,
    metadata: Option<Value>,
    progress: Option<String>,
    timestamp: Option<String>,
    /// Nanoseconds.
    duration: Option<f64>,
}

/// Recordings that were edited into tests may have a single text.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Errors {
    List(Vec<String>),
    One(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Started,
    Completed,
    /// From before Pulumi 3.207, which logs a call only when it ends.
    Whole,
    /// One message of a stream.
    Streamed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Provider,
    Monitor,
    Language,
    /// Another service of Pulumi's, such as a policy analyzer.
    Other,
    /// Health checks and the like, which are no work.
    Foreign,
}

const STREAMS: [&str; 4] = ["RunPlugin", "InstallDependencies", "StreamInvoke", "List"];

impl Entry<'_> {
    /// Without its service.
    pub fn method(&self) -> Method {
        Method::named(self.path.rsplit('/').next().unwrap_or_default())
    }

    /// Without its package.
    pub fn service_name(&self) -> &str {
        self.path.rsplit('/').nth(1).and_then(|name| name.rsplit('.').next()).unwrap_or_default()
    }

    pub fn service(&self) -> Service {
        match self.service_name() {
            _ if !self.path.contains("pulumirpc.") => Service::Foreign,
            "ResourceProvider" => Service::Provider,
            "ResourceMonitor" => Service::Monitor,
            "LanguageRuntime" => Service::Language,
            _ => Service::Other,
        }
    }

    pub fn phase(&self) -> Phase {
        match self.progress.as_deref() {
            Some("request_started") => Phase::Started,
            Some("response_completed") => Phase::Completed,
            // A stream's end is logged only if it is an error.
            _ if self.service() == Service::Provider && self.errors.is_some() => Phase::Whole,
            _ if STREAMS.contains(&self.method().name()) => Phase::Streamed,
            _ => Phase::Whole,
        }
    }

    /// A field of `metadata`, such as a plugin's `name`.
    pub fn about(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?[key].as_str().filter(|text| !text.is_empty())
    }

    /// The status code and the message.
    pub fn error(&self) -> Option<(&str, &str)> {
        let text = match self.errors.as_ref()? {
            Errors::List(errors) => errors.first()?,
            Errors::One(error) => error,
        };
        let status = text.split_once("rpc error: code = ").and_then(|(_, rest)| rest.split_once(" desc = "));
        Some(status.unwrap_or(("Unknown", text)))
    }

    /// None where Go's zero time stands, as at the start of a call to the engine.
    pub fn time(&self) -> Option<SystemTime> {
        let time: jiff::Timestamp = self.timestamp.as_deref()?.parse().ok()?;
        (time >= jiff::Timestamp::UNIX_EPOCH).then(|| time.into())
    }

    /// None where it was counted from Go's zero time.
    pub fn duration(&self) -> Option<Duration> {
        self.duration.filter(|nanos| (0.0..1e18).contains(nanos)).map(|nanos| Duration::from_nanos(nanos as u64))
    }

    pub fn request_tree(&self) -> Value {
        tree(self.request)
    }

    pub fn response_tree(&self) -> Value {
        tree(self.response)
    }
}

/// Null for what is absent, or deeper than any gRPC runtime could have sent.
fn tree(raw: Option<&RawValue>) -> Value {
    let Some(text) = raw.map(RawValue::get) else { return Value::Null };
    let deep = |_| {
        let mut nesting = Nesting::default();
        if text.bytes().any(|byte| nesting.after(byte) > MAX_TREE_DEPTH) {
            return Value::Null;
        }
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.disable_recursion_limit();
        Value::deserialize(&mut parser).unwrap_or_default()
    };
    serde_json::from_str(text).unwrap_or_else(deep)
}

/// Follows the brackets of JSON text.
#[derive(Default)]
pub(super) struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// How many objects and arrays are open after this byte.
    pub fn after(&mut self, byte: u8) -> usize {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.depth
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_the_same_in_every_zone() {
        let time = |text: &str| {
            serde_json::from_str::<Entry>(&format!(r#"{{"method":"/a/B","timestamp":"{text}"}}"#)).unwrap().time()
        };
        let noon = time("2026-01-02T12:00:00.5Z");
        assert!(noon.is_some());
        assert_eq!([time("2026-01-02T17:30:00.5+05:30"), time("2026-01-02T04:00:00.5-08:00")], [noon; 2]);
        assert_eq!([time("0001-01-01T00:00:00Z"), time("é€é€"), time("")], [None; 3]);
    }
}
