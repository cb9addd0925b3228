//! Measures providers after equal numbers of calls. The watchdog's samples go by the clock, and a fast load is over
//! before it has taken enough.

use std::sync::Arc;

use host::{process::Measured, stack_source::GoroutineCounter};
use model::timeline::{Point, Sample, Series};

use crate::engine::plugin::Plugin;

/// When a series has this many points, every other one goes and the stride doubles.
const MOST_POINTS: usize = 64;
/// A provider that leaks a descriptor in each call may have none left after a thousand.
const LONGEST_FIRST_STRIDE: u64 = 32;
const FIRST_STRIDE_BY_TIME: u64 = 16;

pub struct Gauge {
    watched: Vec<(Arc<dyn Measured>, Vec<GoroutineCounter>, Series)>,
    executables: super::executables::Executables,
    stride: u64,
    has_seen_refusal: bool,
}

impl Gauge {
    /// Takes the first point.
    pub fn start(plugins: &[Arc<Plugin>], expected_calls: Option<u64>) -> Self {
        let watch = |process: Arc<dyn Measured>| {
            let series = Series { process: process.id(), points: Vec::new(), before_refusal: Vec::new() };
            let counters = process.members().iter().filter_map(GoroutineCounter::open).collect();
            (process, counters, series)
        };
        let watched = plugins.iter().filter_map(|plugin| plugin.measured.clone()).map(watch).collect();
        let stride = expected_calls.map_or(FIRST_STRIDE_BY_TIME, |calls| calls.div_ceil(MOST_POINTS as u64 - 2));
        let executables = super::executables::Executables::measure(plugins);
        let mut gauge =
            Self { watched, executables, stride: stride.clamp(8, LONGEST_FIRST_STRIDE), has_seen_refusal: false };
        gauge.measure(0, 0);
        gauge
    }

    pub fn count(&mut self, calls: u64, in_flight: usize) {
        if !calls.is_multiple_of(self.stride) {
            return;
        }
        self.measure(calls, in_flight);
        if calls / self.stride >= MOST_POINTS as u64 {
            self.stride *= 2;
            for (.., series) in &mut self.watched {
                series.points.retain(|point| point.calls.is_multiple_of(self.stride));
            }
        }
    }

    pub fn note_refusal(&mut self) {
        if !std::mem::replace(&mut self.has_seen_refusal, true) {
            self.watched.iter_mut().for_each(|(.., series)| series.before_refusal = series.points.clone());
        }
    }

    /// Takes the last point.
    pub fn finish(&mut self, calls: u64) -> Vec<Series> {
        self.measure(calls, 0);
        self.executables.record();
        self.watched.drain(..).map(|(.., series)| series).collect()
    }

    fn measure(&mut self, calls: u64, in_flight: usize) {
        for (process, counters, series) in &mut self.watched {
            let Some(Sample { cpu_us, rss_bytes, threads, descriptors, sockets, .. }) = process.holdings() else {
                continue;
            };
            series.points.pop_if(|last| last.calls == calls);
            let in_flight = in_flight as u64;
            let goroutines = counters.iter().filter_map(GoroutineCounter::count).reduce(|a, b| a + b);
            series.points.push(Point {
                calls,
                in_flight,
                cpu_us,
                rss_bytes,
                threads,
                descriptors,
                sockets,
                goroutines,
            });
        }
    }
}
