//! The progress of a run, on standard error: a bar on a terminal, and plain lines elsewhere.

use std::io::Write;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use model::{
    Method, Micros,
    text::{clipped, printable},
    timeline::{Direction, History},
    units,
};
use parking_lot::Mutex;

use super::figures;
use crate::sources::run::ProgressListener;

/// A call or a silence is worth mentioning once it has lasted this long.
const LONG: Micros = 2_000_000;
/// Without a terminal, a long step prints a line this often.
const LINE_INTERVAL: Micros = 15_000_000;

#[derive(Default)]
pub struct Progress(Mutex<Shown>);

#[derive(Default)]
struct Shown {
    /// When the step on show began.
    step: Option<Micros>,
    calls_before: u64,
    resources_before: u64,
    last_line: Micros,
    bar: Option<ProgressBar>,
}

/// A closed or full standard error must not end a run.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

/// For a command that makes many runs, and says a line about each itself.
pub struct Preparations;

impl ProgressListener for Preparations {
    fn preparing(&self, what: &str) {
        say(&format!("  {what}"));
    }
}

impl ProgressListener for Progress {
    fn preparing(&self, what: &str) {
        Preparations.preparing(what);
    }

    fn progress(&self, history: &History, expected: Option<u64>) {
        let Some(step) = history.steps.last() else { return };
        let mut shown = self.0.lock();
        let calls_of = |methods: &[Method]| {
            methods.iter().filter_map(|method| history.methods.get(method)).map(|stats| stats.calls).sum::<u64>()
        };
        let (calls, resources) = (
            history.methods.values().map(|stats| stats.calls).sum(),
            calls_of(&[Method::Check, Method::Read, Method::Delete]),
        );
        if shown.step.is_none() && history.steps.len() == 1 {
            *shown = Shown::default();
        }
        let is_terminal = console::Term::stderr().is_term();
        if let Some(ended) = step.ended {
            if !is_terminal {
                let outcome = if step.failed { "stopped".into() } else { figures::changes(&step.changes) };
                say(format!("  {} ended after {}: {outcome}", step.name, units::time(ended - step.started))
                    .trim_end_matches([':', ' ']));
            }
            *shown = Shown { calls_before: calls, resources_before: resources, last_line: ended, ..Shown::default() };
            return;
        }
        shown.step = Some(step.started);
        let status =
            format!("{}{}", units::counted(calls.saturating_sub(shown.calls_before), "call"), waiting(history));
        if is_terminal {
            let done = resources.saturating_sub(shown.resources_before);
            let bar = shown.bar.get_or_insert_with(|| bar(&step.name, expected));
            bar.set_position(done.min(expected.unwrap_or(u64::MAX)));
            bar.set_message(printable(&status));
        } else if history.now.saturating_sub(shown.last_line) >= LINE_INTERVAL {
            shown.last_line = history.now;
            say(&format!("  {}, {} so far: {status}", step.name, units::time(history.now - step.started)));
        }
    }
}

fn bar(step: &str, expected: Option<u64>) -> ProgressBar {
    let template = if expected.is_some() {
        "  {prefix} {bar:24} {pos}/{len} {elapsed} {wide_msg}"
    } else {
        "  {prefix} {spinner} {elapsed} {wide_msg}"
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::new(expected.unwrap_or(0))
        .with_style(style)
        .with_prefix(step.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

fn waiting(history: &History) -> String {
    let oldest = history.open.values().find(|(_, call)| call.direction == Direction::To);
    let since = oldest.map_or(history.progress, |(started, _)| *started);
    let span = history.now.saturating_sub(since);
    match oldest {
        _ if span < LONG => String::new(),
        Some((_, call)) => {
            let name = call.urn.as_deref().and_then(|urn| urn.rsplit("::").next()).unwrap_or_default();
            format!(", waiting {} for {} {}", units::time(span), call.method, clipped(name, 60))
        }
        None => format!(", no call for {}", units::time(span)),
    }
}
