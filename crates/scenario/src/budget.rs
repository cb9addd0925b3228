//! The `budget` section: what a run may cost.

use std::time::Duration;

use indexmap::IndexMap;
use model::{Budget, LatencyLimit, Method};
use serde_json::{Value, json};
use yaml::{Mistake, Node};

use super::{
    bind::METHODS,
    reader::Reader,
    setting::{Bytes, Setting, section},
};

section! {
    pub struct BudgetKeys {
        /// Until a provider's port, or a program's first call.
        startup: Duration,
        /// Until a provider is ready for its first resource, Parameterize and Configure included.
        ready: Duration,
        /// Of each step other than a load.
        step: Duration,
        /// The size of a provider's schema.
        schema: Bytes,
        /// By method, or `cycle`. Under load, each stage must stay within it.
        latency: IndexMap<String, Percentiles>,
        /// The share of a load's calls that may fail, such as 0.01 or 1%. Default: none.
        error_rate: Share,
        /// CPU time of each provider and program, over the whole run.
        cpu: Duration,
        /// Peak memory of each provider and program.
        memory: Bytes,
    }

    pub struct Percentiles {
        /// Half of the calls are at least this fast.
        p50: Duration,
        /// 90% of the calls are at least this fast.
        p90: Duration,
        /// 95% of the calls are at least this fast.
        p95: Duration,
        /// 99% of the calls are at least this fast.
        p99: Duration,
        /// 99.9% of the calls are at least this fast.
        p999 as "p99.9": Duration,
        /// All calls are at least this fast.
        max: Duration,
    }
}

pub struct Share(f64);

impl Setting for Share {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let text = reader.scalar(node)?.trim();
        let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
        let share = number.trim().parse::<f64>().ok().map(|number| number / whole);
        let share = share.filter(|share| (0.0..=1.0).contains(share)).map(Self);
        share.or_else(|| reader.expected(node, "expected a share from 0 to 1, or a percentage such as 0.5%"))
    }

    fn literal_schema() -> Value {
        json!({ "type": ["number", "string"] })
    }
}

pub fn budget(keys: BudgetKeys, reader: &mut Reader) -> Budget {
    let known = || METHODS.into_iter().chain([Method::Cycle]).map(Method::name);
    let mut latency = Vec::new();
    for (method, limits) in keys.latency.into_iter().flatten() {
        if !known().any(|known| known == method) {
            let at = keys.node.get("latency").map_or(keys.node.at, |node| node.key_at(&method));
            reader.report(Mistake::unknown(at, "method", &method, known()));
        }
        let Percentiles { p50, p90, p95, p99, p999, max, .. } = limits;
        for (percentile, limit) in [(50.0, p50), (90.0, p90), (95.0, p95), (99.0, p99), (99.9, p999), (100.0, max)] {
            latency.extend(limit.map(|limit| LatencyLimit { method: Method::named(&method), percentile, limit }));
        }
    }
    Budget {
        startup: keys.startup,
        ready: keys.ready,
        step: keys.step,
        schema_bytes: keys.schema.map(|bytes| bytes.0),
        latency,
        error_rate: keys.error_rate.map(|share| share.0),
        cpu: keys.cpu,
        memory_bytes: keys.memory.map(|bytes| bytes.0),
    }
}
