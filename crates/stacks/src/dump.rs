//! All the stacks of one process at one time.

use std::{cmp::Reverse, collections::HashSet, fmt};

use indexmap::{IndexMap, map::Entry};
use serde::{Deserialize, Serialize};

use crate::{Frame, Group};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    Go,
    Python,
    Node,
    Java,
    /// Rust, C, and whatever else is not known to be one of the others.
    Native,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dump {
    pub language: Language,
    /// The largest first.
    pub groups: Vec<Group>,
    /// There were more stacks than these.
    pub is_cut_short: bool,
}

/// A gRPC call that a stack shows to be in flight.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// Of the thread or goroutine. Go starts a goroutine for each call that it serves.
    pub id: u64,
    pub method: String,
    /// The process is serving the call, not waiting for it.
    pub is_served: bool,
}

impl Language {
    /// What has a stack.
    pub fn unit(self) -> &'static str {
        if self == Self::Go { "goroutine" } else { "thread" }
    }
}

impl Dump {
    /// Merges the groups that have the same state and stack.
    pub fn new(language: Language, groups: impl IntoIterator<Item = Group>) -> Self {
        let mut merged = IndexMap::<_, Group>::new();
        for group in groups {
            match merged.entry((group.state.clone(), group.stack.clone(), group.creator.clone())) {
                Entry::Vacant(entry) => _ = entry.insert(group),
                Entry::Occupied(entry) => {
                    let first = entry.into_mut();
                    first.count += group.count;
                    first.ids.extend(group.ids);
                    first.waited_seconds = first.waited_seconds.max(group.waited_seconds);
                }
            }
        }
        let mut groups: Vec<_> = merged.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.count));
        Self { language, groups, is_cut_short: false }
    }

    pub fn count(&self) -> usize {
        self.groups.iter().map(|group| group.count).sum()
    }

    /// Those that move a deployment on: not a message for its log, and not a program's wait for its end.
    pub fn calls(&self) -> HashSet<Call> {
        let mut calls = HashSet::new();
        for group in &self.groups {
            let served = group.method().filter(|method| !["Log", "SignalAndWaitForShutdown"].contains(method));
            for (method, is_served) in
                served.map(|it| (it, true)).into_iter().chain(group.awaited_method().map(|it| (it, false)))
            {
                calls.extend(group.ids.iter().map(|id| Call { id: *id, method: method.into(), is_served }));
            }
        }
        calls
    }

    /// Whether a group's site is in a Go program's own repository, not a library's. That is `main`, and what it calls.
    pub fn is_at_home(&self, group: &Group) -> bool {
        let repository = |frame: &Frame| match frame.function.split_once('/') {
            Some(_) => frame.function.split('/').take(3).collect(),
            None => frame.function.split('.').take(1).collect::<String>(),
        };
        let main = self.groups.iter().filter(|group| group.is_main());
        let mut home = main.flat_map(|main| &main.stack.0).filter(|frame| frame.is_own()).map(repository);
        group.site().is_some_and(|site| home.any(|home| home == repository(site)))
    }

    /// "3 goroutines serving Create [select]".
    pub fn heading(&self, group: &Group) -> String {
        let plural = if group.count == 1 { "" } else { "s" };
        let serving = group.method().map(|method| format!(" serving {method}")).unwrap_or_default();
        format!("{} {}{plural}{serving} [{}]", group.count, self.language.unit(), group.state)
    }
}

/// Every frame of every group, for a file.
impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for group in &self.groups {
            let minutes = group.waited_seconds.map(|seconds| seconds / 60).filter(|minutes| *minutes > 0);
            let waited = minutes.map(|minutes| format!(", for {minutes} min or more")).unwrap_or_default();
            writeln!(f, "{}{waited}", self.heading(group))?;
            let creator = group.creator.iter().map(|frame| ("created by ", frame));
            for (prefix, frame) in group.stack.0.iter().map(|frame| ("", frame)).chain(creator) {
                writeln!(f, "  {prefix}{}\n      {}", frame.function, frame.place())?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
