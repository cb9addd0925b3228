//! What a provider or a program cost, over all the times that it was started.

use indexmap::IndexMap;

use super::{History, ProcessRecord};
use crate::{Micros, Role};

pub struct Launches<'a> {
    pub name: &'a str,
    pub role: Role,
    pub all: Vec<&'a ProcessRecord>,
}

impl<'a> Launches<'a> {
    /// In the order of their first launch.
    pub fn of(history: &'a History) -> Vec<Self> {
        let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
        for process in history.processes.values() {
            groups.entry((&process.name, process.role)).or_default().push(process);
        }
        groups.into_iter().map(|((name, role), all)| Self { name, role, all }).collect()
    }

    pub fn cpu_us(&self) -> Option<Micros> {
        self.all.iter().filter_map(|one| one.cpu_us()).reduce(|a, b| a + b)
    }

    pub fn peak_rss_bytes(&self) -> Option<u64> {
        self.all.iter().filter_map(|one| one.peak_rss_bytes()).max()
    }

    /// Of a provider's slowest launch, until it was configured.
    pub fn ready_us(&self) -> Option<Micros> {
        self.all.iter().filter_map(|one| one.configured?.checked_sub(one.started)).max()
    }

    /// Of the slowest launch.
    pub fn startup_us(&self) -> Option<Micros> {
        self.all.iter().filter_map(|one| one.ready?.checked_sub(one.started)).max()
    }
}
