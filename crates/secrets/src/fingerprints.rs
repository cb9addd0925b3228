//! A set of byte strings that can be searched for in a text, and added to, in linear time.
//!
//! Secrets arrive one at a time, between the texts that must be searched. An automaton would have to be rebuilt after
//! each, so this keeps a hash of each string instead, or of each window of a long one.

use std::{collections::HashSet, hash::BuildHasher, ops::Range};

use foldhash::quality::RandomState;

/// Masking a shorter secret, such as "1" or "on", would garble every message and so give it away.
pub const SHORTEST: usize = 4;
/// A longer string is kept as windows of this length, so that an excerpt of it is found too.
const WINDOW: usize = 64;
const PREFIX_BITS: u32 = 15;

#[derive(Default)]
pub struct Fingerprints {
    hashes: HashSet<u64, RandomState>,
    /// For each hash of a window's first four bytes, the lengths that such windows have: bit 0 stands for length 1.
    lengths: Vec<u64>,
}

impl Fingerprints {
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn insert(&mut self, bytes: &[u8]) {
        if bytes.len() < SHORTEST {
            return;
        }
        self.lengths.resize(1 << PREFIX_BITS, 0);
        let length = bytes.len().min(WINDOW);
        for window in bytes.chunks_exact(length).chain([&bytes[bytes.len() - length..]]) {
            self.lengths[prefix(window)] |= 1 << (length - 1);
            self.hashes.insert(self.hashes.hasher().hash_one(window));
        }
    }

    /// Where the strings and windows are in `text`, by their starts. The ranges may overlap.
    pub fn find(&self, text: &[u8], found: &mut impl FnMut(Range<usize>)) {
        if self.hashes.is_empty() {
            return;
        }
        for (start, first) in text.windows(SHORTEST).enumerate() {
            let mut lengths = self.lengths[prefix(first)];
            while let Some(bit) = lengths.checked_ilog2() {
                let range = start..start + bit as usize + 1;
                if text.get(range.clone()).is_some_and(|window| self.contains(window)) {
                    found(range);
                    break;
                }
                lengths ^= 1 << bit;
            }
        }
    }

    fn contains(&self, window: &[u8]) -> bool {
        self.hashes.contains(&self.hashes.hasher().hash_one(window))
    }
}

fn prefix(bytes: &[u8]) -> usize {
    let first = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    (first.wrapping_mul(0x9e37_79b1) >> (u32::BITS - PREFIX_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(set: &Fingerprints, text: &str) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        set.find(text.as_bytes(), &mut |range| ranges.push(range));
        ranges
    }

    #[test]
    fn finds_the_longest_string_at_each_place_and_only_whole_ones() {
        let mut set = Fingerprints::default();
        ["pw-1", "pw-12", "pw-1234", "abc"].iter().for_each(|text| set.insert(text.as_bytes()));
        assert_eq!(found(&set, "pw-123 abc pw-2 pw-1"), [0..5, 16..20]);
    }

    #[test]
    fn the_windows_of_a_long_string_cover_all_of_it() {
        let (mut set, long) = (Fingerprints::default(), String::from_iter((0..50).map(|n| format!("{n:03}"))));
        set.insert(long.as_bytes());
        assert_eq!(found(&set, &format!("<{long}>")), [1..65, 65..129, 87..151]);
    }
}
