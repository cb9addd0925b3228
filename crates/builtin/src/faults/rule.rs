//! How a fault is asked for, and which calls trigger it.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use model::{Method, text::matches_wildcard};
use nix::sys::signal::Signal;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};

use super::{Call, random};

/// docs/builtin-providers.md says what each does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Spin,
    Block,
    Crash,
    Error,
    PartialFailure,
    Slow,
    IgnoreCancel,
    Busy,
    Slowing,
    BackgroundSpin,
    NoHandshake,
    KeepAlive,
    Orphan,
    LeakMemory,
    LeakDescriptor,
    LeakThread,
    LeakConnection,
    LargeAnswer,
    DeepAnswer,
    CorruptAnswer,
    HugeTrailers,
    FloodOutput,
    FloodLog,
    NoId,
    UnknownOutput,
    PerpetualDiff,
    UnstableCheck,
    WrongPreview,
    FailOnUnknown,
    StillThere,
    BrokenImport,
    LossyImport,
    LeakSecret,
    CrashOnIllTyped,
    Drift,
    Vanish,
}

/// No call: the provider is starting, and has not printed its port.
pub const START: Method = Method::Other("Start");
const METHODS: [Method; 18] = [
    START,
    Method::Handshake,
    Method::Attach,
    Method::GetPluginInfo,
    Method::Parameterize,
    Method::GetSchema,
    Method::CheckConfig,
    Method::DiffConfig,
    Method::Configure,
    Method::Check,
    Method::Diff,
    Method::Create,
    Method::Read,
    Method::Update,
    Method::Delete,
    Method::Invoke,
    Method::Construct,
    Method::Cancel,
];

/// Dropping a tree recurses, and this many levels fit the stack.
const DEEPEST: usize = 20_000;

impl Fault {
    /// The methods in which this fault can show, the default first. None means any.
    fn methods(self) -> Option<&'static [Method]> {
        Some(match self {
            Self::NoHandshake => &[Method::Handshake],
            Self::UnstableCheck | Self::CrashOnIllTyped => &[Method::Check],
            Self::FailOnUnknown => &[
                Method::Check,
                Method::Diff,
                Method::Create,
                Method::Update,
                Method::CheckConfig,
                Method::DiffConfig,
                Method::Construct,
            ],
            Self::PerpetualDiff => &[Method::Diff],
            Self::NoId => &[Method::Create],
            Self::PartialFailure | Self::WrongPreview => &[Method::Create, Method::Update],
            Self::BrokenImport | Self::LossyImport | Self::Drift | Self::Vanish => &[Method::Read],
            Self::StillThere => &[Method::Delete],
            Self::LargeAnswer | Self::DeepAnswer | Self::CorruptAnswer | Self::UnknownOutput => &[
                Method::Create,
                Method::Update,
                Method::Read,
                Method::Check,
                Method::CheckConfig,
                Method::Invoke,
                Method::Construct,
            ],
            _ => return None,
        })
    }

    fn default_method(self) -> Method {
        self.methods()
            .map_or(if self == Self::KeepAlive { Method::Configure } else { Method::Create }, |methods| methods[0])
    }
}

/// Where a secret leaks to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeakTarget {
    #[default]
    Answer,
    Error,
    Log,
    Output,
}

/// A duration such as `250ms`.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        scenario::parse_duration(&text(from)?).map(Self).map_err(D::Error::custom)
    }
}

/// A number of bytes, or a size such as `20KiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match scenario::parse_bytes(&text(from)?).map_err(D::Error::custom)? {
            bytes if bytes <= 1 << 30 => Ok(Self(bytes as usize)),
            _ => Err(D::Error::custom("`bytes` is 1GiB at most")),
        }
    }
}

fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let value = Value::deserialize(from)?;
    Ok(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

fn signal<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Signal>, D::Error> {
    text(from)?.parse().map(Some).map_err(|_| D::Error::custom("`signal` is a name such as SIGKILL"))
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FaultRule {
    pub fault: Fault,
    method: Option<String>,
    resource: Option<String>,
    when: Option<String>,
    #[serde(default)]
    preview: bool,
    #[serde(default)]
    after: u64,
    times: Option<u64>,
    chance: Option<f64>,

    #[serde(rename = "for")]
    time: Option<Time>,
    bytes: Option<Size>,
    pub count: Option<u64>,
    pub depth: Option<usize>,
    pub message: Option<String>,
    pub code: Option<u8>,
    #[serde(default, deserialize_with = "signal")]
    pub signal: Option<Signal>,
    #[serde(default)]
    pub session: bool,
    #[serde(default)]
    pub into: LeakTarget,
    pub properties: Option<Map<String, Value>>,

    #[serde(skip)]
    matched: AtomicU64,
    #[serde(skip)]
    triggered: AtomicU64,
}

impl FaultRule {
    /// Refuses a rule that no call could trigger, which would pass for a healthy provider.
    pub fn validate(&self) -> Result<(), String> {
        let possible = Vec::from_iter(self.fault.methods().unwrap_or(&METHODS).iter().map(|method| method.name()));
        match &self.method {
            Some(method) if !possible.iter().any(|name| matches_wildcard(method, name)) => {
                Err(format!("`method` is {method:?}, but this fault needs one of {}", possible.join(", ")))
            }
            _ if self.chance.is_some_and(|chance| !(0.0..=1.0).contains(&chance)) => Err("`chance` is 0 to 1".into()),
            _ if self.depth.is_some_and(|depth| depth > DEEPEST) => Err(format!("`depth` is {DEEPEST} at most")),
            _ => Ok(()),
        }
    }

    fn matches(&self, call: &Call) -> bool {
        let named = |pattern: &String| [call.subject, call.name()].iter().any(|text| matches_wildcard(pattern, text));
        matches_wildcard(self.method.as_deref().unwrap_or(self.fault.default_method().name()), call.method.name())
            && (!call.preview || self.preview || matches!(self.fault, Fault::WrongPreview | Fault::FailOnUnknown))
            && self.resource.as_ref().is_none_or(named)
            && self.when.as_ref().is_none_or(|key| call.inputs.get(key).is_some())
    }

    /// Counts the call. If it triggers the rule, gives how many calls have, this one included.
    pub fn triggers(&self, call: &Call) -> Option<u64> {
        let due = self.matches(call)
            && self.matched.fetch_add(1, Ordering::Relaxed) >= self.after
            && self.chance.is_none_or(|chance| f64::from(random() as u32) < chance * 2f64.powi(32));
        let nth = due.then(|| self.triggered.fetch_add(1, Ordering::Relaxed) + 1)?;
        self.times.is_none_or(|most| nth <= most).then_some(nth)
    }

    pub fn time_or(&self, default: Duration) -> Duration {
        self.time.map_or(default, |time| time.0)
    }

    pub fn bytes_or(&self, default: usize) -> usize {
        self.bytes.map_or(default, |size| size.0)
    }
}

#[cfg(test)]
mod tests {
    use pulumi_stress_proto::Bag;
    use serde_json::json;

    use super::*;

    const URN: &str = "urn:pulumi:dev::p::reference:index:Thing::a::b";

    fn rule(rule: Value) -> FaultRule {
        FaultRule::deserialize(rule).unwrap()
    }

    #[test]
    fn a_rule_picks_calls_by_method_resource_property_and_preview() {
        let inputs = Bag::from_value(&json!({"poison": 1})).field();
        let triggers = |mut asked: Value, preview| {
            asked["fault"] = "spin".into();
            rule(asked).triggers(&Call { preview, ..Call::about(Method::Create, URN, &inputs) }).is_some()
        };
        for asked in [json!({}), json!({"resource": "a::b"}), json!({"resource": "*Thing*", "when": "poison"})] {
            assert!(triggers(asked.clone(), false) && !triggers(asked, true));
        }
        for asked in [json!({"method": "Check"}), json!({"resource": "b"}), json!({"when": "x"}), json!({"chance": 0})]
        {
            assert!(!triggers(asked, false));
        }
        assert!(triggers(json!({"method": "*", "preview": true, "chance": 1}), true));
    }

    #[test]
    fn after_and_times_make_a_window() {
        let rule = rule(json!({"fault": "error", "after": 1, "times": 2}));
        assert_eq!([(); 4].map(|()| rule.triggers(&Call::of(Method::Create))), [None, Some(1), Some(2), None]);
    }

    #[test]
    fn a_rule_that_no_call_could_trigger_is_refused() {
        assert!(rule(json!({"fault": "spin", "method": "create"})).validate().is_err());
        assert!(rule(json!({"fault": "still-there", "method": "Read"})).validate().is_err());
    }
}
