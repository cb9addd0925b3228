//! A process's executables and its hottest functions, in `result.json`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    seconds,
    timeline::{ExecutableUsage, ProcessRecord, ProfileRecord},
};

const MOST_FUNCTIONS: usize = 20;

/// All processes in a tree that ran one executable.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChildResult {
    pub name: String,
    pub cpu_seconds: f64,
    pub peak_rss_bytes: u64,
}

/// A function, with the time of the library code that it calls.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HotFunction {
    pub function: String,
    /// `file:line` of its hottest line, or only a file.
    pub site: String,
    /// Of the tree's sampled CPU time, from 0 to 1.
    pub share: f64,
    pub cpu_seconds: f64,
    pub samples: u64,
}

impl ChildResult {
    pub(super) fn all(launches: &[&ProcessRecord]) -> Vec<Self> {
        let mut all = IndexMap::<_, ExecutableUsage>::new();
        for usage in launches.iter().flat_map(|launch| &launch.executables) {
            let total = all.entry(&usage.name).or_default();
            total.cpu_us += usage.cpu_us;
            total.peak_rss_bytes = total.peak_rss_bytes.max(usage.peak_rss_bytes);
        }
        let result = |(name, usage): (&String, ExecutableUsage)| Self {
            name: name.clone(),
            cpu_seconds: seconds(usage.cpu_us),
            peak_rss_bytes: usage.peak_rss_bytes,
        };
        all.into_iter().map(result).collect()
    }
}

impl HotFunction {
    /// The hottest first.
    pub fn all<'a>(profiles: impl Iterator<Item = &'a ProfileRecord> + Clone) -> Vec<Self> {
        let profiles = || profiles.clone().filter(|one| one.total.samples > 0);
        let total: u64 = profiles().map(|profile| profile.total.cpu_us).sum();
        let functions = stacks::by_function(profiles().flat_map(|profile| profile.functions.iter().cloned()));
        let hottest = functions.into_iter().take(MOST_FUNCTIONS).filter(|(_, weight)| weight.cpu_us > 0);
        let result = |(frame, weight): stacks::Function| Self {
            site: frame.place(),
            function: frame.function,
            share: (1e4 * weight.cpu_us as f64 / total as f64).round() / 1e4,
            cpu_seconds: seconds(weight.cpu_us),
            samples: weight.samples,
        };
        hottest.map(result).collect()
    }

    /// What stays the same when lines move, or the code is built in another folder.
    pub fn identity(&self) -> (&str, &str) {
        let is_line = |(_, line): &(&str, &str)| line.parse::<u32>().is_ok();
        let file = self.site.rsplit_once(':').filter(is_line).map_or(&*self.site, |(file, _)| file);
        (&self.function, file.rsplit('/').next().unwrap_or(file))
    }

    /// "contentHash at index.js:4", with long paths cut to their last parts.
    pub fn name(&self) -> String {
        let start = self.site.rmatch_indices('/').nth(2).map_or(0, |(slash, _)| slash + 1);
        let function = self.function.rsplit('/').next().unwrap_or_default();
        let place = if self.site.contains(':') { "at" } else { "in" };
        if self.site.is_empty() { function.into() } else { format!("{function} {place} {}", &self.site[start..]) }
    }
}
