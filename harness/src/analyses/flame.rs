//! Merges the profiles that runs saved into the frames of a flame graph.

use indexmap::IndexMap;
use model::{
    result::{Flame, FlameFrame, RunResult},
    text::clipped,
    timeline::ProfilePart,
};

use crate::store::saved;

/// Of a deeper stack, the inner frames are left out.
const DEEPEST: usize = 120;

/// A function and its file's name. Lines and folders are left out, since they differ between two builds.
type Key = (String, String);

#[derive(Default)]
struct Node {
    own: bool,
    /// In the new runs, and in the baseline.
    seconds: [f64; 2],
    callees: IndexMap<Key, Node>,
}

/// One process of one run, with a branch for each step and for its start-up. None without a profile that can be read.
pub fn of_run(run: &RunResult, process: &str) -> Option<Flame> {
    let branch = |part: &ProfilePart| {
        let step = run.steps.get(part.step).map_or("shutdown", |step| &step.name);
        vec![format!("{step}{}", if part.startup { ", start-up" } else { "" }), part.executable.clone()]
    };
    let mut root = Node::default();
    root.add_runs(&[run], process, 0, &branch)?;
    Some(root.flame(process, 2_000, false))
}

/// One process of the new runs, with what each frame took in the baseline.
pub fn difference(base: &[&RunResult], new: &[&RunResult], process: &str) -> Option<Flame> {
    let mut root = Node::default();
    for (side, runs) in [new, base].into_iter().enumerate() {
        root.add_runs(runs, process, side, &|_| Vec::new())?;
    }
    Some(root.flame(process, 400, true))
}

impl Node {
    /// Adds the mean of those runs that have profiles. `branch` gives the frames under which one goes.
    fn add_runs(
        &mut self,
        runs: &[&RunResult],
        process: &str,
        side: usize,
        branch: &dyn Fn(&ProfilePart) -> Vec<String>,
    ) -> Option<()> {
        let profiles = runs.iter().map(|run| {
            let parts = run.processes.iter().filter(|one| one.name == process).flat_map(|one| &one.profiles);
            let read = |part: &ProfilePart| {
                recorder::read_profile(&saved::within(run.location.as_ref()?, part.file.as_ref()?)?).ok()
            };
            Vec::from_iter(parts.filter_map(|part| Some((branch(part), read(part)?))))
        });
        let profiles = Vec::from_iter(profiles.filter(|of_run| !of_run.is_empty()));
        for (branch, profile) in profiles.iter().flatten() {
            for (stack, weight) in &profile.0 {
                let frames = stack.0.iter().rev().take(DEEPEST).map(|frame| {
                    let file = frame.file.rsplit('/').next().unwrap_or_default();
                    ((frame.function.clone(), file.to_owned()), frame.is_own())
                });
                let path = branch.iter().map(|name| ((name.clone(), String::new()), false)).chain(frames);
                self.add(path, side, model::seconds(weight.cpu_us) / profiles.len() as f64);
            }
        }
        (self.seconds[side] > 0.0).then_some(())
    }

    fn add(&mut self, mut path: impl Iterator<Item = (Key, bool)>, side: usize, seconds: f64) {
        self.seconds[side] += seconds;
        if let Some((key, own)) = path.next() {
            self.callees.entry(key).or_insert_with(|| Self { own, ..Self::default() }).add(path, side, seconds);
        }
    }

    /// Leaves the narrowest frames out, so that there are at most `most`.
    fn flame(&self, process: &str, most: usize, has_baseline: bool) -> Flame {
        let (mut frames, mut least) = (Vec::new(), self.seconds[0] / 2_000.0);
        while frames.is_empty() || frames.len() > most {
            frames.clear();
            self.list(&(process.to_owned(), String::new()), 0, least, has_baseline, &mut frames);
            least = (least * 2.0).min(self.seconds[0]);
        }
        Flame { process: process.to_owned(), frames }
    }

    fn list(&self, (function, file): &Key, depth: usize, least: f64, has_baseline: bool, frames: &mut Vec<FlameFrame>) {
        let [seconds, base] = self.seconds.map(|seconds| (seconds * 1e6).round() / 1e6);
        let (function, file, base_seconds) = (clipped(function, 300), file.clone(), has_baseline.then_some(base));
        frames.push(FlameFrame { depth, function, file, own: self.own, seconds, base_seconds });
        let mut callees = Vec::from_iter(self.callees.iter().filter(|(_, node)| node.seconds[0] >= least));
        callees.sort_by(|a, b| b.1.seconds[0].total_cmp(&a.1.seconds[0]));
        callees.into_iter().for_each(|(key, node)| node.list(key, depth + 1, least, has_baseline, frames));
    }
}
