//! Messages that pass a limit of size or depth.

use std::collections::BTreeMap;

use model::{
    Finding, Kind, Method,
    timeline::{History, MessageStats, MethodStats, Record, Shape},
    units,
};

/// A value passes through these in turn. The first message over a limit is nearest to where the value came from.
const ORDER: [Method; 6] =
    [Method::Invoke, Method::RegisterResource, Method::Check, Method::Create, Method::Update, Method::Read];

/// Smaller and shallower messages than these are everyday ones, and explain nothing. An ordinary Kubernetes Deployment
/// has a few KiB, and about ten levels.
pub const NOTABLE_BYTES: u64 = 32 << 10;
pub const NOTABLE_DEPTH: u32 = 12;

type Methods = BTreeMap<Method, MethodStats>;

/// The record of one method in one direction.
struct Extreme<'a> {
    method: &'a Method,
    part: &'static str,
    record: &'a Record,
}

impl Extreme<'_> {
    fn name(&self) -> String {
        let about = self.record.urn.as_ref().map(|urn| format!(" for {urn}")).unwrap_or_default();
        format!("the {} of {}{about}", self.part, self.method)
    }
}

/// In `ORDER`. A schema is no part of a deployment, and is often the largest message by far, so it is left out.
fn records(methods: &Methods, pick: fn(&MessageStats) -> &Option<Record>) -> Vec<Extreme<'_>> {
    let methods = methods.iter().filter(|(method, _)| **method != Method::GetSchema);
    let parts = methods
        .flat_map(|(method, stats)| [(method, "request", &stats.request), (method, "response", &stats.response)]);
    let mut records: Vec<_> = parts
        .filter_map(|(method, part, traffic)| Some(Extreme { method, part, record: pick(traffic).as_ref()? }))
        .collect();
    records.sort_by_key(|extreme| ORDER.iter().position(|method| method == extreme.method).unwrap_or(ORDER.len()));
    records
}

pub fn findings(history: &History) -> Vec<Finding> {
    let limits = &history.info.limits;
    let finding = |kind, extreme: &Extreme, excess: String, path: fn(&Shape) -> &String| {
        let (process, Extreme { method, part, record }) = (history.name_of(extreme.record.process), extreme);
        let mut finding = Finding::new(kind, format!("the {part} of {process}'s {method} {excess}"));
        (finding.process, finding.method) = (Some(process.into()), Some(method.to_string()));
        finding.urn = record.urn.as_deref().map(Into::into);
        finding.path = record.shape().map(path).filter(|path| !path.is_empty()).cloned();
        finding
    };
    let large = records(&history.methods, |traffic| &traffic.largest)
        .into_iter()
        .find(|extreme| extreme.record.size.bytes > limits.message_bytes);
    let large = large.map(|extreme| {
        let excess = format!(
            "is {}, over the limit of {}",
            units::bytes(extreme.record.size.bytes),
            units::bytes(limits.message_bytes)
        );
        finding(Kind::MessageSize, &extreme, excess, |shape| &shape.heaviest_path)
    });
    let deep = limits.depth.and_then(|limit| {
        // State and responses often wrap the value once more, under a path that its author never wrote.
        let extreme = records(&history.methods, |traffic| &traffic.deepest)
            .into_iter()
            .filter(|extreme| extreme.record.size.depth > limit)
            .min_by_key(|extreme| (extreme.record.size.depth, extreme.part != "request"))?;
        let excess = format!("is nested {} levels deep, over the limit of {limit}", extreme.record.size.depth);
        Some(finding(Kind::Depth, &extreme, excess, |shape| &shape.deepest_path))
    });
    large.into_iter().chain(deep).collect()
}

/// A line each on the largest and the deepest message, and whether that message is large or deep enough to matter.
pub fn extremes(methods: &Methods) -> impl Iterator<Item = (String, bool)> {
    let largest =
        records(methods, |traffic| &traffic.largest).into_iter().rev().max_by_key(|extreme| extreme.record.size.bytes);
    let deepest =
        records(methods, |traffic| &traffic.deepest).into_iter().rev().max_by_key(|extreme| extreme.record.size.depth);
    let largest = largest.map(|extreme| {
        let bytes = extreme.record.size.bytes;
        (format!("largest message: {}, {}", units::bytes(bytes), extreme.name()), bytes >= NOTABLE_BYTES)
    });
    let deepest = deepest.map(|extreme| {
        let depth = extreme.record.size.depth;
        (format!("deepest message: depth {depth}, {}", extreme.name()), depth >= NOTABLE_DEPTH)
    });
    largest.into_iter().chain(deepest)
}

#[cfg(test)]
mod tests {
    use model::timeline::{Direction, Size};

    use super::*;
    use crate::invented::*;

    /// Each call sends a request of so many bytes and levels, against limits of 1,000 and 10.
    fn findings_of(calls: &[(Method, u64, u32)]) -> Vec<(Kind, String)> {
        let mut run = Invented::new();
        (run.history.info.limits.message_bytes, run.history.info.limits.depth) = (1_000, Some(10));
        let aws = run.provider("aws");
        for &(method, bytes, depth) in calls {
            let call = run.start_call(aws, Direction::To, method, "a", Size { bytes, depth, shape: None });
            run.respond(call);
        }
        run.findings().into_iter().map(|finding| (finding.kind, finding.method.unwrap())).collect()
    }

    #[test]
    fn a_value_that_passes_a_limit_is_reported_once_where_it_first_appears() {
        let found =
            findings_of(&[(Method::Delete, 3_000, 13), (Method::Check, 1_001, 11), (Method::Create, 2_000, 12)]);
        assert_eq!(found, [(Kind::MessageSize, "Check".into()), (Kind::Depth, "Check".into())]);
    }

    #[test]
    fn a_message_at_a_limit_is_no_finding_and_neither_is_a_schema() {
        assert_eq!(findings_of(&[(Method::Check, 1_000, 10), (Method::GetSchema, 9_000, 0)]), []);
    }
}
