//! The slowest calls of a log, and its largest and deepest messages if they are large or deep enough to matter.

use checks::call_name;
use model::{
    Micros,
    text::clipped,
    timeline::{CallStart, Shape, Size},
    units,
};
use pulumi_stress_proto::special::SIGNATURE;

const LISTED: usize = 3;
const PATH_CHARS: usize = 80;

#[derive(Default)]
pub struct Extremes {
    slowest: Ranking,
    largest: Ranking,
    deepest: Ranking,
}

/// The highest first, each resource once.
#[derive(Default)]
struct Ranking(Vec<(u64, Option<std::sync::Arc<str>>, String)>);

impl Ranking {
    fn consider(&mut self, value: u64, call: &CallStart, describe: impl FnOnce() -> String) {
        let rival = self.0.iter().find(|(_, urn, _)| *urn == call.urn).or(self.0.get(LISTED - 1));
        if value > rival.map_or(0, |(value, ..)| *value) {
            self.0.retain(|(_, urn, _)| *urn != call.urn);
            self.0.push((value, call.urn.clone(), describe()));
            self.0.sort_by_key(|(value, ..)| std::cmp::Reverse(*value));
            self.0.truncate(LISTED);
        }
    }
}

impl Extremes {
    pub fn add_call(&mut self, call: &CallStart, took: Micros) {
        self.slowest.consider(took, call, || format!("{}: {}", units::time(took), call_name(call)));
    }

    /// `part` is "request" or "response".
    pub fn add_message(&mut self, call: &CallStart, part: &str, size: &Size, shape: impl Fn() -> Option<Shape>) {
        let describe = |amount: String, path: fn(Shape) -> String| {
            let path =
                shape().map(|shape| path(shape).replace(&format!(".{SIGNATURE}"), "")).filter(|path| !path.is_empty());
            let place = path.map(|path| format!(", at {}", clipped(&path, PATH_CHARS))).unwrap_or_default();
            format!("{amount}: the {part} of {}{place}", call_name(call))
        };
        let Size { bytes, depth, .. } = *size;
        if bytes >= checks::NOTABLE_BYTES {
            self.largest.consider(bytes, call, || describe(units::bytes(bytes), |shape| shape.heaviest_path));
        }
        if depth >= checks::NOTABLE_DEPTH {
            self.deepest
                .consider(depth.into(), call, || describe(format!("depth {depth}"), |shape| shape.deepest_path));
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        [("slowest calls", &self.slowest), ("largest messages", &self.largest), ("deepest messages", &self.deepest)]
            .into_iter()
            .filter(|(_, ranking)| !ranking.0.is_empty())
            .map(|(title, ranking)| ranking.0.iter().fold(title.to_owned(), |note, (.., line)| note + "\n  " + line))
    }
}
