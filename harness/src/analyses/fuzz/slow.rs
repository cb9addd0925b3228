//! Tells a type that is slow from one that is blocked. The timeout that `fuzz` gives by default is far less than a cloud
//! may need, and many providers ignore it.

use std::{collections::BTreeSet, time::Duration};

use model::{Finding, Kind, Method, micros, timeline::History};

use super::Request;

/// The default timeout of each Create, Update and Delete.
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub fn may_be_slow(finding: &Finding) -> bool {
    finding.kind == Kind::Blocked && finding.method.as_deref().is_some_and(|method| Method::named(method).is_write())
}

/// Those of which a Create, Update or Delete ended by itself, well after [`TIMEOUT`].
pub fn types(history: &History) -> BTreeSet<String> {
    let calls = history.timing.calls.iter().filter(|_| history.halts.is_empty() && !history.interrupted);
    let slow = calls.filter(|((method, _), total)| method.is_write() && total.longest > micros(TIMEOUT) * 3 / 2);
    slow.map(|((_, token), _)| token.to_string()).collect()
}

impl Request {
    /// Without these types, and without the samples that need one.
    pub(super) fn without(&self, slow: &BTreeSet<String>) -> Self {
        let mut quick = self.clone();
        quick.types.retain(|token| !slow.contains(token));
        quick.samples.0.retain(|name, _| {
            self.samples.closure([name.as_str()], &[]).0.values().all(|sample| !slow.contains(&sample.token))
        });
        quick
    }
}
