//! Totals and distributions of calls, in constant space.

use std::sync::Arc;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::{CompletedCall, ProcessId, Shape, Size};
use crate::Micros;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MethodStats {
    pub calls: u64,
    pub errors: u64,
    pub request: MessageStats,
    pub response: MessageStats,
    pub latency: Latency,
}

/// The messages of one method in one direction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MessageStats {
    pub total_bytes: u64,
    pub largest: Option<Record>,
    pub deepest: Option<Record>,
}

/// The first message to reach a maximum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub process: ProcessId,
    pub urn: Option<Arc<str>>,
    pub size: Size,
}

impl MethodStats {
    pub fn add(&mut self, call: &CompletedCall) {
        self.calls += 1;
        self.errors += u64::from(call.has_failed());
        self.latency.record(call.ended.saturating_sub(call.started));
        self.request.add(call.start.process, &call.start.urn, &call.start.request);
        self.response.add(call.start.process, &call.start.urn, &call.end.response);
    }

    pub fn merge(&mut self, other: &MethodStats) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.latency.merge(&other.latency);
        self.request.merge(&other.request);
        self.response.merge(&other.response);
    }
}

impl MessageStats {
    pub fn max_bytes(&self) -> u64 {
        self.largest.as_ref().map_or(0, |record| record.size.bytes)
    }

    pub fn max_depth(&self) -> u32 {
        self.deepest.as_ref().map_or(0, |record| record.size.depth)
    }

    pub fn add(&mut self, process: ProcessId, urn: &Option<Arc<str>>, size: &Size) {
        self.total_bytes += size.bytes;
        self.consider(process, urn, size);
    }

    fn consider(&mut self, process: ProcessId, urn: &Option<Arc<str>>, size: &Size) {
        let record = || Some(Record { process, urn: urn.clone(), size: size.clone() });
        // Of equals only the first to be sent has a shape, and it need not be the first to end.
        let is_described = size.shape.is_some();
        let lacks_shape = |record: &Option<Record>| record.as_ref().is_some_and(|record| record.shape().is_none());
        if size.bytes > self.max_bytes() || is_described && size.bytes == self.max_bytes() && lacks_shape(&self.largest)
        {
            self.largest = record();
        }
        if size.depth > self.max_depth() || is_described && size.depth == self.max_depth() && lacks_shape(&self.deepest)
        {
            self.deepest = record();
        }
    }

    fn merge(&mut self, other: &MessageStats) {
        self.total_bytes += other.total_bytes;
        for record in other.largest.iter().chain(&other.deepest) {
            self.consider(record.process, &record.urn, &record.size);
        }
    }
}

impl Record {
    pub fn shape(&self) -> Option<&Shape> {
        self.size.shape.as_deref()
    }
}

/// An HDR histogram of microseconds, exact to 1%. It is stored as pairs of value and count.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<(Micros, u64)>", into = "Vec<(Micros, u64)>")]
pub struct Latency(Histogram<u64>);

impl Default for Latency {
    fn default() -> Self {
        Self(Histogram::new(2).expect("two significant figures are allowed"))
    }
}

impl Latency {
    pub fn record(&mut self, value: Micros) {
        self.record_n(value, 1);
    }

    fn record_n(&mut self, value: Micros, count: u64) {
        // The histogram grows to fit any value below 2^62.
        self.0.record_n(value.min(1 << 60), count).expect("the histogram resizes");
    }

    pub fn merge(&mut self, other: &Latency) {
        other.buckets().for_each(|(value, count)| self.record_n(value, count));
    }

    /// The latency that `share` of the calls, from 0 to 1, stayed within.
    pub fn quantile(&self, share: f64) -> Micros {
        self.0.value_at_quantile(share)
    }

    /// Each value that occurred, ascending, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (Micros, u64)> {
        self.0.iter_recorded().map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value()))
    }
}

impl From<Vec<(Micros, u64)>> for Latency {
    fn from(buckets: Vec<(Micros, u64)>) -> Self {
        let mut latency = Self::default();
        buckets.into_iter().for_each(|(value, count)| latency.record_n(value, count));
        latency
    }
}

impl From<Latency> for Vec<(Micros, u64)> {
    fn from(latency: Latency) -> Self {
        latency.buckets().collect()
    }
}
