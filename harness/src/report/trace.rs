//! Runs as Chrome's trace JSON, which Perfetto opens: a track for each process, and tracks for steps and resources.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    sync::Arc,
};

use anyhow::Context;
use indexmap::IndexMap;
use model::{
    Micros,
    result::RunResult,
    text::one_line,
    timeline::{CompletedCall, Event, EventKind, History, ProcessId, Sample, token_of},
    urn,
};
use serde_json::{Value, json};

use super::{overview::Overview, summary};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Steps,
    CriticalPath,
    Resources,
    Process(ProcessId),
}

struct Slice {
    span: (Micros, Micros),
    name: String,
    args: Value,
}

#[derive(Default)]
struct Trace {
    history: History,
    slices: BTreeMap<Track, Vec<Slice>>,
    /// From the first to the last call about each resource, in the current step.
    resources: IndexMap<Arc<str>, (Micros, Micros)>,
    samples: BTreeMap<ProcessId, Vec<(Micros, Sample)>>,
}

/// All runs start at time zero, each with tracks of its own.
pub fn render(overview: &Overview) -> anyhow::Result<String> {
    let batches = overview.cells.iter().flat_map(|cell| &cell.batches);
    let runs = batches.flat_map(|batch| batch.runs.iter().filter_map(|run| Some((*run, batch.saved.folder_of(run)?))));
    let (runs, mut events, mut tracks) = (Vec::from_iter(runs), Vec::new(), 0);
    runs.first().context("a trace is made from the runs' events, and these results have none")?;
    for (run, folder) in &runs {
        let mut trace = Trace::default();
        recorder::read_events(folder, |event| trace.apply(event))?;
        trace.finish(run);
        let prefix = if runs.len() > 1 { format!("{}: ", summary::title(run)) } else { String::new() };
        for (track, slices) in std::mem::take(&mut trace.slices) {
            tracks += 1;
            let name = one_line(&format!("{prefix}{}", trace.name_of(track)));
            events.push(json!({"ph": "M", "pid": tracks, "name": "process_name", "args": {"name": name}}));
            events
                .push(json!({"ph": "M", "pid": tracks, "name": "process_sort_index", "args": {"sort_index": tracks}}));
            events.extend(in_lanes(tracks, slices));
            if let Track::Process(process) = track {
                events.extend(counters(tracks, trace.samples.get(&process).map_or(&[], Vec::as_slice)));
            }
        }
    }
    let lines = Vec::from_iter(events.iter().map(Value::to_string)).join(",\n");
    Ok(format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{lines}\n]}}\n"))
}

impl Trace {
    fn apply(&mut self, event: Event) {
        match &event.what {
            EventKind::CallEnded(end) => {
                if let Some((started, start)) = self.history.open.get(&end.call).cloned() {
                    self.add_call(&CompletedCall { started, ended: event.at, start, end: end.clone() });
                }
            }
            EventKind::Calls(interval) => interval.notable.iter().for_each(|call| self.add_call(call)),
            EventKind::Sample(sample) => {
                self.slices.entry(Track::Process(sample.process)).or_default();
                self.samples.entry(sample.process).or_default().push((event.at, *sample));
            }
            EventKind::StepEnded { .. } => self.add_resources(),
            _ => {}
        }
        self.history.apply(event);
    }

    fn add(&mut self, track: Track, span: (Micros, Micros), name: &str, args: Value) {
        self.slices.entry(track).or_default().push(Slice { span, name: one_line(name), args });
    }

    fn add_call(&mut self, CompletedCall { started, ended, start, end }: &CompletedCall) {
        let args = json!({
            "urn": start.urn,
            "site": start.origin.as_ref().and_then(|origin| origin.site.as_ref()),
            "request_bytes": start.request.bytes,
            "response_bytes": end.response.bytes,
            "error": end.error.as_ref().map(|error| &error.message),
        });
        self.add(Track::Process(start.process), (*started, *ended), start.method.name(), args);
        if let Some(urn) =
            start.urn.as_ref().filter(|urn| urn.starts_with("urn:") && !start.method.is_setup_or_shutdown())
        {
            let span = self.resources.entry(urn.clone()).or_insert((*started, *ended));
            *span = (span.0.min(*started), span.1.max(*ended));
        }
    }

    fn add_resources(&mut self) {
        for (urn, span) in std::mem::take(&mut self.resources) {
            self.add(Track::Resources, span, urn::name_of(&urn), json!({"urn": urn, "type": token_of(&urn)}));
        }
    }

    fn finish(&mut self, run: &RunResult) {
        self.add_resources();
        let now = self.history.now;
        for (started, call) in std::mem::take(&mut self.history.open).into_values() {
            let args = json!({"urn": call.urn, "error": "it never ended"});
            self.add(Track::Process(call.process), (started, now), call.method.name(), args);
        }
        for step in std::mem::take(&mut self.history.steps) {
            self.add(Track::Steps, (step.started, step.ended.unwrap_or(now)), &step.name, json!(step.changes));
        }
        for one in &run.time.critical_path {
            let span = [one.start_seconds, one.end_seconds].map(|seconds| (seconds * 1e6).round() as Micros);
            let args = json!({"urn": one.urn, "site": one.site, "count": one.count});
            self.add(Track::CriticalPath, span.into(), &format!("{} {}", one.method, token_of(&one.urn)), args);
        }
    }

    fn name_of(&self, track: Track) -> &str {
        match track {
            Track::Steps => "steps",
            Track::CriticalPath => "critical path",
            Track::Resources => "resources",
            Track::Process(process) => self.history.name_of(process),
        }
    }
}

/// Slices of one thread must not overlap, so each goes into the lane that has been free for longest.
fn in_lanes(pid: u64, mut slices: Vec<Slice>) -> impl Iterator<Item = Value> {
    slices.sort_by_key(|slice| slice.span);
    let mut lanes = BinaryHeap::<Reverse<(Micros, u64)>>::new();
    slices.into_iter().map(move |Slice { span: (start, end), name, args }| {
        let is_free = lanes.peek().is_some_and(|Reverse((busy_until, _))| *busy_until <= start);
        let free = is_free.then(|| lanes.pop()).flatten();
        let lane = free.map_or(lanes.len() as u64 + 1, |Reverse((_, lane))| lane);
        lanes.push(Reverse((end, lane)));
        // Perfetto takes threads with one number for one thread, whatever their process.
        let thread = pid * 100_000 + lane;
        json!({"ph": "X", "pid": pid, "tid": thread, "ts": start, "dur": end.saturating_sub(start), "name": name, "args": args})
    })
}

fn counters(pid: u64, samples: &[(Micros, Sample)]) -> Vec<Value> {
    let counter = |at, name, args| json!({"ph": "C", "pid": pid, "ts": at, "name": name, "args": args});
    let memory = samples.iter().map(|(at, sample)| counter(*at, "memory", json!({"bytes": sample.rss_bytes})));
    let cpu = samples.iter().zip(samples.iter().skip(1)).map(|((from, first), (to, second))| {
        let cores = second.cpu_us.saturating_sub(first.cpu_us) as f64 / to.saturating_sub(*from).max(1) as f64;
        counter(*from, "CPU", json!({"cores": (cores * 100.0).round() / 100.0}))
    });
    memory.chain(cpu).collect()
}
