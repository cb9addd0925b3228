//! Stacks in every language: one [`Frame`] and [`Stack`], whose code each frame is, and the parsers of printed stacks.
//!
//! Nothing here does any I/O. The host's stack sources make a [`Dump`] of a living process.

mod author;
mod choice;
mod dump;
mod frame;
mod group;
pub mod parse;
mod profile;
pub mod traces;
mod unreadable;

use std::hash::Hash;

pub use author::{Author, Sources};
pub use dump::{Call, Dump, Language};
pub use frame::{Frame, Stack};
pub use group::Group;
use indexmap::IndexMap;
pub use profile::{Function, Profile, Weight, by_function};
pub use unreadable::{Restriction, Unreadable};

/// Lines for a finding, and the `file:line` responsible.
pub type Excerpt = (Vec<String>, Option<String>);

/// Each distinct item with how often it occurs, the commonest first.
pub fn tally<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = IndexMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.sorted_by(|_, a, _, b| b.cmp(a)).collect()
}
