//! A run's calls over its CPU and memory.

use std::{collections::BTreeMap, path::Path};

use indexmap::{IndexMap, IndexSet};
use minijinja::{Value, context};
use model::{
    Method, Micros,
    result::Operation,
    text::{clipped, one_line},
    timeline::{self, Cause, Event, EventKind, History, Interval, ProcessId, Sample, token_of},
    units,
};

use super::charts;

const COLUMNS: usize = 400;
/// Of unfinished and of failed calls.
const MOST_MARKS: usize = 20;
const MOST_LANES: usize = 24;
/// As many as the style sheet has.
const COLOURS: usize = 4;

/// A run's events, folded into columns as they are read.
pub struct Timeline {
    pub history: History,
    /// The time that the width stands for.
    span: Micros,
    /// For each method and column, the mean number of calls in flight.
    lanes: IndexMap<Method, Vec<f64>>,
    /// At most one for each column.
    samples: BTreeMap<ProcessId, Vec<(Micros, Sample)>>,
}

/// The samples of one launch, as shares of the width and values.
type Points = Vec<(f64, f64)>;

impl Timeline {
    pub fn read(folder: &Path, span: Micros) -> anyhow::Result<Self> {
        let mut all =
            Self { history: History::default(), span: span.max(1), lanes: IndexMap::new(), samples: BTreeMap::new() };
        recorder::read_events(folder, |event| all.apply(event))?;
        Ok(all)
    }

    fn apply(&mut self, event: Event) {
        match &event.what {
            EventKind::CallStarted(start) => _ = self.lane(start.method),
            EventKind::CallEnded(end) => {
                // A call that we gave up on is drawn as unfinished.
                let is_answered = end.error.as_ref().is_none_or(|error| error.cause != Cause::Abandoned);
                let is_owed = |halt: &timeline::Halt| halt.open.iter().any(|(_, call)| call.call == end.call);
                if let Some((started, start)) = self.history.open.get(&end.call)
                    && (is_answered && end.error.is_none() || !self.history.halts.iter().any(is_owed))
                {
                    self.add(start.method, *started, event.at, 1.0);
                }
            }
            EventKind::Calls(interval) => self.add_interval(interval, event.at),
            EventKind::Sample(sample) => {
                let (samples, gap) = (self.samples.entry(sample.process).or_default(), self.span / COLUMNS as u64);
                if samples.last().is_none_or(|(last, _)| event.at > last.saturating_add(gap)) {
                    samples.push((event.at, *sample));
                }
            }
            _ => {}
        }
        self.history.apply(event);
    }

    fn lane(&mut self, method: Method) -> &mut [f64] {
        self.lanes.entry(method).or_insert_with(|| vec![0.0; COLUMNS])
    }

    fn add(&mut self, method: Method, from: Micros, to: Micros, in_flight: f64) {
        let [from, to] = [from, to.max(from.saturating_add(1))].map(|at| self.share(at) * COLUMNS as f64);
        for (column, value) in self.lane(method).iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
            *value += in_flight * (to.min(column as f64 + 1.0) - from.max(column as f64));
        }
    }

    /// By Little's law, the mean number in flight is the sum of the latencies over the time that they fell in.
    fn add_interval(&mut self, interval: &Interval, until: Micros) {
        for (method, stats) in &interval.methods {
            let total: f64 = stats.latency.buckets().map(|(span, count)| span as f64 * count as f64).sum();
            self.add(*method, interval.since, until, total / until.saturating_sub(interval.since).max(1) as f64);
        }
        interval.open.iter().for_each(|(_, start)| _ = self.lane(start.method));
    }

    fn share(&self, at: Micros) -> f64 {
        (at as f64 / self.span as f64).min(1.0)
    }

    /// A labelled stretch of the width, in percent.
    fn stretch(&self, from: Micros, to: Micros, label: &str) -> Value {
        let [left, width] =
            [self.share(from), self.share(to) - self.share(from)].map(|share| format!("{:.2}", share * 100.0));
        context! { left, width, label => one_line(&clipped(label, 300)) }
    }

    pub fn view(&self, critical_path: &[Operation]) -> Value {
        let history = &self.history;
        let step =
            |step: &timeline::StepRecord| self.stretch(step.started, step.ended.unwrap_or(history.now), &step.name);
        let stall = |halt: &timeline::Halt| {
            let span = units::time(halt.at.saturating_sub(halt.stuck.since));
            self.stretch(halt.stuck.since, halt.at, &format!("{}: no progress for {span}", halt.stuck.kind))
        };
        let sampled = self.samples.keys().map(|process| history.name_of(*process));
        let names: IndexSet<_> = sampled.collect();
        context! {
            steps => Vec::from_iter(history.steps.iter().map(step)),
            stalls => Vec::from_iter(history.halts.iter().map(stall)),
            lanes => self.lane_views(),
            critical => self.critical(critical_path),
            plots => [self.cpu(&names), self.memory(&names)].into_iter().flatten().collect::<Vec<_>>(),
            legend => Vec::from_iter(names.iter().enumerate().map(|(at, name)| (at % COLOURS, one_line(name)))),
            ticks => Vec::from_iter((0..=4).map(|tick| if tick == 0 { "0".into() } else { units::time(self.span / 4 * tick) })),
        }
    }

    /// Operations of one kind that follow each other closely are one stretch. One too narrow to see is left out.
    fn critical(&self, path: &[Operation]) -> Vec<Value> {
        let (at, column) = (|seconds: f64| (seconds * 1e6) as Micros, self.span / COLUMNS as u64);
        let is_continued = |a: &Operation, b: &Operation| {
            token_of(&a.urn) == token_of(&b.urn) && at(b.start_seconds - a.end_seconds) <= column
        };
        let stretches = path.chunk_by(is_continued).filter_map(|group| {
            let (first, count) = (&group[0], group.iter().map(|one| one.count).sum::<u64>());
            let (from, to) = (at(first.start_seconds), at(group[group.len() - 1].end_seconds));
            let times = if count > 1 { format!("{} × ", units::grouped(count)) } else { String::new() };
            let label = format!("{times}{} {}", first.method, token_of(&first.urn));
            (to.saturating_sub(from) >= column).then(|| self.stretch(from, to, &label))
        });
        stretches.collect()
    }

    /// Calls that got no response or that failed, by method.
    fn marks(&self) -> Vec<(&Method, Value)> {
        let history = &self.history;
        let (until, open) = match history.halts.first() {
            Some(halt) => (halt.at, Vec::from_iter(&halt.open)),
            None => (history.now, Vec::from_iter(history.open.values())),
        };
        let unfinished =
            open.into_iter().take(MOST_MARKS).map(|(started, call)| (*started, until, call, "got no response"));
        let failed = history
            .failed()
            .iter()
            .take(MOST_MARKS)
            .map(|failed| &failed.first)
            .map(|call| (call.started, call.ended, &call.start, "failed"));
        let mut marks = Vec::new();
        for (from, to, call, what) in unfinished.chain(failed) {
            let name = call.urn.as_deref().and_then(|urn| urn.rsplit("::").next()).unwrap_or(call.method.name());
            marks.push((&call.method, self.stretch(from, to, &format!("{name} {what}"))));
        }
        marks
    }

    fn lane_views(&self) -> Vec<Value> {
        let marks = self.marks();
        let view = |(method, values): (&Method, &Vec<f64>)| {
            // The oldest call goes last, and so on top.
            let marks: Vec<_> = marks.iter().rev().filter(|(of, _)| *of == method).map(|(_, mark)| mark).collect();
            let is_long = values.iter().sum::<f64>() > COLUMNS as f64 / 20.0;
            let top = values.iter().copied().fold(1.0, f64::max);
            (is_long || !marks.is_empty() || !method.is_setup_or_shutdown()).then(|| {
                context! { name => one_line(method.name()), path => charts::columns(values, top), top => top.ceil() as u64, marks }
            })
        };
        self.lanes.iter().filter_map(view).take(MOST_LANES).collect()
    }

    fn cpu(&self, names: &IndexSet<&str>) -> Option<Value> {
        let points = |process: ProcessId, samples: &[(Micros, Sample)]| {
            let mut last = (self.history.processes.get(&process).map_or(0, |record| record.started), 0);
            let mut points = Points::new();
            for (at, sample) in samples {
                // CPU time is counted in ticks, which a short span would blow up.
                if at.saturating_sub(last.0) >= 50_000 {
                    let cores = sample.cpu_us.saturating_sub(last.1) as f64 / (at - last.0) as f64;
                    points.extend([(self.share(last.0), cores), (self.share(*at), cores)]);
                    last = (*at, sample.cpu_us);
                }
            }
            points
        };
        let scale = |most: f64| {
            let cores = (most - 0.1).ceil().max(1.0);
            (cores, units::counted(cores as u64, "core"))
        };
        self.plot("CPU", names, points, scale)
    }

    fn memory(&self, names: &IndexSet<&str>) -> Option<Value> {
        let points = |_, samples: &[(Micros, Sample)]| {
            samples.iter().map(|(at, sample)| (self.share(*at), sample.rss_bytes as f64)).collect()
        };
        self.plot("memory", names, points, |most| (most, units::bytes(most as u64)))
    }

    /// A line for each launch. `scale` makes the top of the axis, and its label, from the highest value.
    fn plot(
        &self,
        name: &str,
        names: &IndexSet<&str>,
        points: impl Fn(ProcessId, &[(Micros, Sample)]) -> Points,
        scale: impl Fn(f64) -> (f64, String),
    ) -> Option<Value> {
        let launches =
            Vec::from_iter(self.samples.iter().map(|(process, samples)| (*process, points(*process, samples))));
        let (top, label) = scale(launches.iter().flat_map(|(_, points)| points).map(|point| point.1).reduce(f64::max)?);
        let line = |(process, points): (ProcessId, Points)| {
            let colour = names.get_index_of(self.history.name_of(process)).unwrap_or(0) % COLOURS;
            (colour, charts::line(points.into_iter(), top))
        };
        Some(context! { name, top => label, lines => Vec::from_iter(launches.into_iter().map(line)) })
    }
}
