//! The `load` step: what to send, how fast and for how long.

use std::{sync::Arc, time::Duration};

use indexmap::IndexMap;
use model::{Method, text::matches_wildcard};
use serde_json::{Value, json};
use yaml::{Mistake, Node, Span};

use super::{
    Stack, quantity,
    reader::Reader,
    setting::{Placed, Setting, section},
};

const DEFAULT_CONCURRENCY: f64 = 8.0;
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// Keeps a rate that the provider cannot meet from filling the memory of both.
const DEFAULT_IN_FLIGHT: f64 = 256.0;
const MAX_CONCURRENCY: f64 = 100_000.0;
const MAX_RATE: f64 = 10_000_000.0;
/// The engine sends each of these once to a process, so a provider need not handle them twice.
const ONCE_ONLY: [Method; 5] =
    [Method::Handshake, Method::Attach, Method::Parameterize, Method::Configure, Method::Cancel];

section! {
    pub struct LoadKeys {
        /// A provider's method, such as `Check`, or `cycle` for Check, Create, Update and Delete. Default: Check.
        method: Operation,
        /// Several methods, each with its weight.
        mix: IndexMap<String, u32>,
        /// Names of resources or tokens of functions, with `*` as a wildcard. Default: all.
        resources: Vec<String>,
        /// Calls in flight: a number, a list of steps, or a ramp `{from, to}`. With `rate`, the most. Default: 8.
        concurrency: Levels,
        /// Calls a second, whether or not earlier ones have finished: a number, a list of steps, or a ramp `{from, to}`.
        rate: Levels,
        /// How many calls each step makes. A cycle counts as one.
        calls: u64,
        /// How long each step lasts. Default: 10s, unless `calls` is given.
        duration: Duration,
        /// A number of calls or a duration that comes first, and is not judged.
        warmup: Bound,
        /// Values of variables that give Diff and Update something to change.
        update: IndexMap<String, Value>,
        /// New values of variables, for this step and those after it.
        set: IndexMap<String, Value>,
    }

    struct Ramp {
        /// At the start.
        from: f64,
        /// At the end.
        to: f64,
    }
}

#[derive(Clone, Debug)]
pub struct Load {
    /// With weights above zero.
    pub mix: Vec<(Operation, u32)>,
    pub selection: Selection,
    pub warmup: Option<Stage>,
    pub stages: Vec<Stage>,
    /// The stack with the values of `update`.
    pub updated: Option<Arc<Stack>>,
    /// The scenario has set a deadline of its own. The default one does not count a load's time.
    pub on_the_clock: bool,
}

/// Two loads are equal only if they are the same step.
impl PartialEq for Load {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// What a load counts as one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Check,
    Diff,
    Create,
    Read,
    Update,
    Delete,
    Cycle,
    Invoke,
    Call,
    Construct,
    GetSchema,
    GetPluginInfo,
    CheckConfig,
    DiffConfig,
}

/// Patterns for the resources and functions that a step is about. None means all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection(pub Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    pub concurrency: Level,
    /// Makes the loop an open one.
    pub rate: Option<Level>,
    pub calls: Option<u64>,
    pub duration: Option<Duration>,
}

/// Constant if both ends are equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub from: f64,
    pub to: f64,
}

impl Operation {
    const NAMED: [(Method, Self); 14] = [
        (Method::Check, Self::Check),
        (Method::Diff, Self::Diff),
        (Method::Create, Self::Create),
        (Method::Read, Self::Read),
        (Method::Update, Self::Update),
        (Method::Delete, Self::Delete),
        (Method::Cycle, Self::Cycle),
        (Method::Invoke, Self::Invoke),
        (Method::Call, Self::Call),
        (Method::Construct, Self::Construct),
        (Method::GetSchema, Self::GetSchema),
        (Method::GetPluginInfo, Self::GetPluginInfo),
        (Method::CheckConfig, Self::CheckConfig),
        (Method::DiffConfig, Self::DiffConfig),
    ];

    pub fn method(self) -> Method {
        Self::NAMED.iter().find(|(_, known)| *known == self).expect("each operation is listed").0
    }

    /// Whether it is about a resource that must exist beforehand.
    pub fn needs_state(self) -> bool {
        matches!(self, Self::Diff | Self::Read | Self::Update)
    }

    /// Whether it makes an object, and deletes it again.
    pub fn creates(self) -> bool {
        matches!(self, Self::Create | Self::Delete | Self::Cycle)
    }

    fn named(name: &str, at: Span, reader: &mut Reader) -> Option<Self> {
        if ONCE_ONLY.contains(&Method::named(name)) {
            return reader
                .fail(Mistake::new(at, format!("Pulumi sends {name} once at most, so it cannot be repeated")));
        }
        let known = Self::NAMED.iter().find(|(known, _)| known.name() == name).map(|(_, operation)| *operation);
        known
            .or_else(|| reader.fail(Mistake::unknown(at, "method", name, Self::NAMED.map(|(method, _)| method.name()))))
    }
}

impl Setting for Operation {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let name = reader.scalar(node)?;
        Self::named(name, node.at, reader)
    }

    fn literal_schema() -> Value {
        json!({ "enum": Self::NAMED.map(|(method, _)| method.name()) })
    }
}

impl Selection {
    /// A pattern also takes the members of a `count`, whose names add `-0`, `-1` and so on.
    pub fn takes(&self, name: &str) -> bool {
        let family = name.rsplit_once('-').filter(|(_, index)| index.parse::<usize>().is_ok()).map(|(name, _)| name);
        let matches = |pattern: &String| matches_wildcard(pattern, name) || family == Some(pattern);
        self.0.is_empty() || self.0.iter().any(matches)
    }
}

impl Level {
    fn constant(level: f64) -> Self {
        Self { from: level, to: level }
    }
}

impl Load {
    /// Whether it makes nothing and needs nothing to exist, like a preview.
    pub fn is_dry(&self) -> bool {
        self.mix.iter().all(|(operation, _)| !operation.needs_state() && !operation.creates())
    }

    /// The time that it is sure to take.
    pub fn least_duration(&self) -> Duration {
        let of = |stage: &Stage| {
            let paced = stage.calls.map(|calls| stage.rate.map_or(0.0, |to| calls as f64 * 2.0 / (to.from + to.to)));
            let paced = paced.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
            paced.into_iter().chain(stage.duration).min().unwrap_or_default()
        };
        self.warmup.iter().chain(&self.stages).map(of).fold(Duration::ZERO, Duration::saturating_add)
    }
}

/// A number or a ramp, or a list of them.
pub type Levels = Vec<Placed<Level>>;

impl Setting for Level {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        if node.entries().is_none() {
            return f64::from_node(node, reader).map(Self::constant);
        }
        let Ramp { from, to, .. } = Ramp::from_node(node, reader)?;
        ["from", "to"].into_iter().for_each(|key| reader.require(node, key, "a ramp"));
        Some(Self { from: from?, to: to? })
    }

    fn literal_schema() -> Value {
        json!({ "anyOf": [f64::literal_schema(), Ramp::literal_schema()] })
    }
}

pub enum Bound {
    Calls(u64),
    Time(Duration),
}

impl Setting for Bound {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let text = reader.scalar(node)?;
        let bound = quantity::parse_count(text).map(Self::Calls).or(quantity::parse_duration(text).map(Self::Time));
        bound.ok().or_else(|| reader.expected(node, "expected a number of calls, or a duration such as 5s"))
    }

    fn literal_schema() -> Value {
        Duration::literal_schema()
    }
}

/// `updated` is left for the caller, who binds variables.
pub fn load(keys: &LoadKeys, reader: &mut Reader) -> Load {
    let stages = stages(keys, reader);
    let warmup = keys.warmup.as_ref().zip(stages.first()).and_then(|(bound, first)| {
        let (calls, duration) = match *bound {
            Bound::Calls(0) | Bound::Time(Duration::ZERO) => return None,
            Bound::Calls(calls) => (Some(calls), None),
            Bound::Time(duration) => (None, Some(duration)),
        };
        let start = |level: Level| Level::constant(level.from.max(level.to.min(1.0)));
        Some(Stage { concurrency: start(first.concurrency), rate: first.rate.map(start), calls, duration })
    });
    let selection = Selection(keys.resources.clone().unwrap_or_default());
    let load = Load { mix: mix(keys, reader), selection, warmup, stages, updated: None, on_the_clock: false };
    let has = |wanted: &[Operation]| load.mix.iter().any(|(operation, _)| wanted.contains(operation));
    if has(&[Operation::Construct]) && !load.is_dry() {
        let message = "Construct is sent as a preview, so it cannot be mixed with calls about resources that exist";
        reader.report(Mistake::new(keys.node.key_at("mix"), message).help("give it a `load` of its own"));
    }
    if keys.update.is_some() && !has(&[Operation::Diff, Operation::Update, Operation::Cycle]) {
        reader.report(Mistake::new(keys.node.key_at("update"), "`update` is only for Diff, Update and `cycle`"));
    }
    load
}

fn mix(keys: &LoadKeys, reader: &mut Reader) -> Vec<(Operation, u32)> {
    reader.at_most_one(&keys.node, &["method", "mix"]);
    let (Some(weights), Some(node)) = (&keys.mix, keys.node.get("mix")) else {
        return vec![(keys.method.unwrap_or(Operation::Check), 1)];
    };
    if weights.values().all(|weight| *weight == 0) && node.entries().is_none_or(|all| all.len() == weights.len()) {
        reader.report(Mistake::new(node.at, "a mix needs a method with a weight above zero"));
    }
    let weighted =
        |(name, weight): (&String, &u32)| Some((Operation::named(name, node.key_at(name), reader)?, *weight));
    weights.iter().filter_map(weighted).filter(|(_, weight)| *weight > 0).collect()
}

fn stages(keys: &LoadKeys, reader: &mut Reader) -> Vec<Stage> {
    let node = &keys.node;
    for (key, is_empty) in [
        ("calls", keys.calls == Some(0)),
        ("duration", keys.duration == Some(Duration::ZERO)),
        ("concurrency", keys.concurrency.as_ref().is_some_and(Vec::is_empty)),
        ("rate", keys.rate.as_ref().is_some_and(Vec::is_empty)),
    ] {
        if is_empty {
            reader.report(Mistake::new(node.value_at(key), format!("with this `{key}` the load would send nothing")));
        }
    }
    let mut checked = |levels: &Option<Levels>, is_valid: fn(&Level) -> bool, expected: String| {
        let invalid = levels.iter().flatten().filter(|level| !is_valid(&level.1));
        invalid.for_each(|level| reader.report(Mistake::new(level.0, expected.clone())));
        levels.as_ref().map(|levels| levels.iter().map(|level| level.1).filter(is_valid).collect::<Vec<_>>())
    };
    let concurrency = checked(
        &keys.concurrency,
        |level| [level.from, level.to].iter().all(|end| end.fract() == 0.0 && (1.0..=MAX_CONCURRENCY).contains(end)),
        format!("`concurrency` must be a whole number from 1 to {MAX_CONCURRENCY}"),
    );
    let rates = checked(
        &keys.rate,
        |level| level.from.min(level.to) >= 0.0 && (0.001..=MAX_RATE).contains(&level.from.max(level.to)),
        format!("`rate` must be from 0.001 to {MAX_RATE} calls a second, though a ramp may start or end at 0"),
    );
    let duration = keys.duration.or(keys.calls.is_none().then_some(DEFAULT_DURATION));
    let stage = |concurrency, rate| Stage { concurrency, rate, calls: keys.calls, duration };
    let Some(rates) = rates else {
        let levels = concurrency.unwrap_or_else(|| vec![Level::constant(DEFAULT_CONCURRENCY)]);
        return levels.into_iter().map(|level| stage(level, None)).collect();
    };
    let most = match concurrency.as_deref() {
        None | Some([]) => Level::constant(DEFAULT_IN_FLIGHT),
        Some([most]) if most.from == most.to => *most,
        Some([first, ..]) => {
            let message = "with `rate`, `concurrency` is one number: the most calls in flight";
            reader.report(Mistake::new(node.value_at("concurrency"), message));
            *first
        }
    };
    rates.into_iter().map(|rate| stage(most, Some(rate))).collect()
}
