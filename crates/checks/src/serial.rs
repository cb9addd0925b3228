//! Work that could have overlapped, but ran in turn and took much of a step.
//!
//! A chain of dependencies cannot overlap, and the engine never overlaps Check or Diff, so neither is a finding.

use std::collections::BTreeSet;

use model::{
    Finding, Kind, Method, Micros, Role, Severity,
    timeline::{Blocking, History, Link, Overlap, PathEntry, ProcessId, StepRecord, StepTiming, token_of},
    units, urn,
};

/// Overlapping must save at least this long, and this share of the step.
const LEAST_SAVING: Micros = 1_500_000;
const LEAST_SHARE: f64 = 0.3;
/// Fewer calls could end at even intervals by chance.
const LEAST_OVERLAPPED: u64 = 5;
/// A provider may take several Checks between two Creates, so fewer wait than overlap.
const LEAST_DELAYED_CALLS: u64 = 3;
/// A faster call may take its turn only because it waits for a CPU.
const LEAST_CALL: Micros = 20_000;
/// Four fifths of the responses must come this far apart, as shares of the fastest call's time.
const EVEN_SPACING: (f64, f64) = (0.75, 1.6);
/// The calls to Check and Diff that waited must have this share of the time of all.
const LEAST_DELAYED: f64 = 0.66;

pub fn findings(history: &History) -> Vec<Finding> {
    let mut found = Vec::new();
    for timing in &history.timing.steps {
        let Some(step) = history.steps.get(timing.step).filter(|step| !step.failed) else { continue };
        found.extend(held_program(history, step, timing));
        let mut blocked = BTreeSet::<ProcessId>::new();
        for (process, blocking) in &timing.blocking {
            let finding = blocked_thread(history.name_of(*process), blocking, step, timing);
            blocked.extend(finding.is_some().then_some(process));
            found.extend(finding);
        }
        for (process, method, token, overlap) in timing.overlaps.iter().filter(|one| !blocked.contains(&one.0)) {
            found.extend(one_at_a_time(history.name_of(*process), *method, token, overlap, step));
        }
    }
    found
}

/// A warning that says what overlapping would save, if that is much.
fn warning(headline: String, saving: Micros, step: &StepRecord) -> Option<Finding> {
    let length = step.ended?.saturating_sub(step.started);
    (saving >= LEAST_SAVING && saving as f64 >= length as f64 * LEAST_SHARE).then(|| {
        let mut finding = Finding::new(Kind::Serial, headline).with_severity(Severity::Warning);
        let [saving, length] = [saving, length].map(units::time);
        finding
            .add_line(format!("Overlapping them could save about {saving} of the {length} that `{}` took.", step.name));
        finding
    })
}

/// The program waited synchronously for a resource, and only then declared others that do not depend on it.
fn held_program(history: &History, step: &StepRecord, timing: &StepTiming) -> Option<Finding> {
    let is_held = |entry: &&PathEntry| entry.held_at.is_some() && entry.method.takes_a_worker();
    let chains = timing.path.chunk_by(|_, next| next.link == Link::Dependency);
    let waits = chains.map(|chain| chain.iter().filter(is_held).map(|entry| entry.split.provider).sum::<Micros>());
    let waits = Vec::from_iter(waits.filter(|wait| *wait > 0));
    let held = Vec::from_iter(timing.path.iter().filter(is_held));
    let slowest = held.iter().max_by_key(|entry| entry.split.provider)?;
    let site = slowest.held_at.as_deref()?;
    let calls = units::counted(waits.len() as u64, &format!("independent {}", slowest.method));
    let headline = format!("the program waits in a synchronous call at {site}, so {calls} ran one after the other");
    let mut finding = warning(headline, waits.iter().sum::<Micros>() - waits.iter().max()?, step)?;
    let listed = |entry: &&PathEntry| {
        format!("{} of {}, {}", entry.method, urn::name_of(&entry.subject), units::time(entry.split.provider))
    };
    finding.add_list("waited for", held.iter().map(listed));
    finding.add_line("Use the form of that call that returns an Output, so that the program goes on declaring.");
    let program = history.processes.values().find(|process| process.role == Role::Program)?;
    Some(finding.of(program).with_site(Some(site.into())).with_cause(site))
}

/// Responses that come one call's time apart, however many calls are in flight.
fn one_at_a_time(name: &str, method: Method, token: &str, overlap: &Overlap, step: &StepRecord) -> Option<Finding> {
    let fastest = overlap.fastest.filter(|time| *time >= LEAST_CALL && overlap.overlapped >= LEAST_OVERLAPPED)?;
    let [low, high] = [0.1, 0.9].map(|share| overlap.spacing.quantile(share) as f64 / fastest as f64);
    (low >= EVEN_SPACING.0 && high <= EVEN_SPACING.1).then_some(())?;
    let in_flight = overlap.total as f64 / overlap.busy.max(1) as f64;
    let headline = format!(
        "{name} serves one {method} of {token} at a time: with {in_flight:.0} in flight on average, one ended every {}",
        units::time(overlap.spacing.quantile(0.5))
    );
    let mut finding = warning(headline, (overlap.busy as f64 * (1.0 - 1.0 / in_flight)) as Micros, step)?;
    finding.add_line("Look for a lock, a blocking call or a rate limit in the provider.");
    Some(finding.with_process(Some(name.into())).with_method(method).with_cause(token))
}

/// Each Check waits until the Create before it has ended, so the next Create cannot begin any sooner.
fn blocked_thread(name: &str, blocking: &Blocking, step: &StepRecord, timing: &StepTiming) -> Option<Finding> {
    let (delayed, (method, urn)) = (blocking.delayed, blocking.blocker.as_ref()?);
    let is_usual = delayed.time as f64 >= blocking.planning as f64 * LEAST_DELAYED;
    (is_usual && delayed.count >= LEAST_DELAYED_CALLS && blocking.fastest_work? >= LEAST_CALL).then_some(())?;
    let (method, token) = (*method, token_of(urn));
    let headline = format!(
        "{name} serves one {method} of {token} at a time: it responded to {} only after another call had ended",
        units::counted(delayed.count, "Check or Diff call")
    );
    let at_once = timing.allowed.unwrap_or(u64::MAX).clamp(1, delayed.count + 1);
    let mut finding = warning(headline, delayed.time - delayed.time / at_once, step)?;
    finding.add_line(format!(
        "Look for a blocking call or a long computation in its {method}. The critical path shows that time under Check or Diff."
    ));
    Some(finding.with_process(Some(name.into())).with_method(method).with_cause(token))
}

#[cfg(test)]
mod tests;
