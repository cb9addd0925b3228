//! A chain of operations. Chains with the same beginning share it, and none grows past a fixed length.

use std::{ops::AddAssign, sync::Arc};

use super::token_of;
use crate::{Method, Micros};

/// A shorter operation is counted with the one before it, if that is short too and of the same kind.
const SHORTEST_ENTRY: Micros = 5_000;
/// Past this length every operation is counted with the one before it, if that is of the same kind.
const LONG: usize = 1_000;
/// Past this length, whatever its kind.
const LONGEST: usize = 4_000;

/// Time, by what it was spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Split {
    pub provider: Micros,
    pub program: Micros,
    /// Starting and configuring processes, and shutting them down.
    pub startup: Micros,
    /// In the engine: waiting for a worker, or for a turn at Check or Diff.
    pub queue: Micros,
}

/// Why an operation began when it did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// It depends on the operation before it.
    Dependency,
    /// It came next, but nothing that the engine knows of made it wait.
    Sequence,
}

/// The work on one resource, or one call of a function, with the wait before it.
#[derive(Clone, Debug)]
pub struct PathEntry {
    /// Of its slowest call to a provider, if it made any.
    pub method: Method,
    /// A URN, or a function's token.
    pub subject: Arc<str>,
    pub site: Option<Arc<str>>,
    pub link: Link,
    /// With those that are counted with it.
    pub count: u64,
    pub split: Split,
    /// From its first request to its last response.
    pub span: (Micros, Micros),
    /// Where the program was waiting in a synchronous call meanwhile.
    pub held_at: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Path(Option<Arc<Node>>);

#[derive(Debug)]
struct Node {
    before: Path,
    entry: PathEntry,
    length: usize,
}

impl Split {
    pub fn total(&self) -> Micros {
        self.provider + self.program + self.startup + self.queue
    }
}

impl AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        self.provider += other.provider;
        self.program += other.program;
        self.startup += other.startup;
        self.queue += other.queue;
    }
}

impl Path {
    pub fn then(&self, entry: PathEntry) -> Self {
        let node = |before: &Self, entry, length| Self(Some(Arc::new(Node { before: before.clone(), entry, length })));
        let Some(last) = &self.0 else { return node(self, entry, 1) };
        let (earlier, is_short) = (&last.entry, entry.split.total() < SHORTEST_ENTRY);
        let is_same_resource = earlier.subject == entry.subject && entry.subject.starts_with("urn:");
        let is_same_kind = || earlier.site == entry.site && token_of(&earlier.subject) == token_of(&entry.subject);
        let are_short = is_short && earlier.split.total() / earlier.count < SHORTEST_ENTRY;
        let is_merged = is_same_resource && (is_short || earlier.count == 1)
            || (are_short || last.length >= LONG) && is_same_kind()
            || last.length >= LONGEST;
        if !is_merged {
            return node(self, entry, last.length + 1);
        }
        let is_slower = entry.split.provider > earlier.split.provider / earlier.count;
        let mut merged = PathEntry {
            method: if is_slower && last.length < LONGEST { entry.method } else { earlier.method },
            count: earlier.count + u64::from(!is_same_resource),
            span: (earlier.span.0, entry.span.1),
            held_at: earlier.held_at.clone().or(entry.held_at),
            subject: entry.subject,
            ..earlier.clone()
        };
        merged.split += entry.split;
        node(&last.before, merged, last.length)
    }

    pub fn entries(&self) -> Vec<PathEntry> {
        let nodes = std::iter::successors(self.0.as_ref(), |node| node.before.0.as_ref());
        let mut entries = Vec::from_iter(nodes.map(|node| node.entry.clone()));
        entries.reverse();
        entries
    }
}

/// Without recursion, which a long chain would overflow the stack with.
impl Drop for Path {
    fn drop(&mut self) {
        while let Some(mut node) = self.0.take().and_then(Arc::into_inner) {
            self.0 = node.before.0.take();
        }
    }
}
