//! CPU time by stack.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Author, Frame, Stack};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile(pub IndexMap<Stack, Weight>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weight {
    pub samples: u64,
    pub cpu_us: u64,
}

/// A function with its time. The frame's line is the one that took most of that.
pub type Function = (Frame, Weight);

impl std::ops::AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        (self.samples, self.cpu_us) = (self.samples + other.samples, self.cpu_us + other.cpu_us);
    }
}

impl Profile {
    pub fn add(&mut self, stack: Stack, weight: Weight) {
        *self.0.entry(stack).or_default() += weight;
    }

    pub fn total(&self) -> Weight {
        let mut total = Weight::default();
        self.0.values().for_each(|weight| total += *weight);
        total
    }

    /// Shares the CPU time that the system counted among the samples.
    pub fn scale_to(&mut self, cpu_us: u64) {
        let samples = self.total().samples.max(1);
        self.0.values_mut().for_each(|weight| weight.cpu_us = cpu_us * weight.samples / samples);
    }

    /// Each stack counts for its innermost function that the user can change, so that time in a library goes to its
    /// caller. A stack without one counts for the innermost function that is not the runtime's. The hottest come first.
    pub fn functions(&self) -> Vec<Function> {
        let mut lines = IndexMap::<_, Weight>::new();
        for (stack, weight) in &self.0 {
            // The runtime's own work, such as garbage collection, counts for the function that its thread began with.
            let outermost = || stack.0.iter().rev().find(|frame| !frame.file.ends_with(".s")).or(stack.0.first());
            if let Some(frame) = stack.nearest(Author::User).or(stack.beyond_runtime()).or_else(outermost) {
                *lines.entry(frame).or_default() += *weight;
            }
        }
        by_function(lines.into_iter().map(|(frame, weight)| (named_plainly(frame), weight)))
    }
}

/// Gives the goroutines of Go's garbage collector the name that V8 gives its own.
fn named_plainly(frame: &Frame) -> Frame {
    let prefixes = ["runtime.gcBgMark", "runtime.gcenable", "runtime.bgsweep", "runtime.bgscavenge"];
    if prefixes.iter().any(|prefix| frame.function.starts_with(prefix)) {
        return Frame { function: "(garbage collector)".into(), file: String::new(), line: 0, author: Author::Runtime };
    }
    frame.clone()
}

/// Adds up the lines of each function. The hottest come first.
pub fn by_function(lines: impl IntoIterator<Item = Function>) -> Vec<Function> {
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.cpu_us));
    let mut functions = IndexMap::<_, Function>::new();
    for (frame, weight) in lines {
        functions.entry((frame.function.clone(), frame.file.clone())).or_insert((frame, Weight::default())).1 += weight;
    }
    let mut functions = Vec::from_iter(functions.into_values());
    functions.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.cpu_us));
    functions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_a_library_counts_for_the_function_that_called_it() {
        let own = |function, line| Frame::script(function, "/app/index.js", line);
        let hash = Frame::script("update", "node:internal/crypto/hash", 9);
        let sdk = Frame::script("serialize", "/app/node_modules/@pulumi/pulumi/rpc.js", 5);
        let mut profile = Profile::default();
        let stacks = [
            (vec![hash.clone(), own("contentHash", 4), own("main", 9)], 6),
            (vec![own("contentHash", 5), own("main", 9)], 1),
            (vec![hash, sdk], 3),
        ];
        stacks.into_iter().for_each(|(frames, samples)| profile.add(Stack(frames), Weight { samples, cpu_us: 0 }));
        profile.scale_to(1_000);
        let functions = profile.functions();
        let found =
            Vec::from_iter(functions.iter().map(|(frame, weight)| (&*frame.function, frame.line, weight.cpu_us)));
        assert_eq!(found, [("contentHash", 4, 700), ("serialize", 5, 300)]);
    }

    #[test]
    fn gos_garbage_collector_is_one_function() {
        let mut profile = Profile::default();
        for function in ["runtime.gcBgMarkStartWorkers.gowrap1", "runtime.gcenable.gowrap1"] {
            profile.add(Stack(vec![Frame::go(function, "runtime/mgc.go", 9)]), Weight { samples: 1, cpu_us: 5 });
        }
        let found = Vec::from_iter(profile.functions().into_iter().map(|(frame, all)| (frame.function, all.cpu_us)));
        assert_eq!(found, [("(garbage collector)".to_owned(), 10)]);
    }
}
