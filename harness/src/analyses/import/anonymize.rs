//! Replaces words with others of the same shape: a letter for a letter of its case, a digit for a digit.
//!
//! A stand-in depends only on the word's shape and on how many came before it, so nothing can be guessed back from it.

use std::collections::{HashMap, HashSet};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Of a short word there are few shapes, and they may all be taken.
const ATTEMPTS: usize = 1_000;
/// These give nothing away, and JSON inside text needs them.
const KEPT: [&str; 3] = ["true", "false", "null"];

pub struct Anonymizer {
    random: ChaCha8Rng,
    stand_ins: HashMap<String, String>,
    taken: HashSet<String>,
}

impl Anonymizer {
    pub fn new() -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(0), stand_ins: HashMap::new(), taken: HashSet::new() }
    }

    /// Equal words stay equal, and different ones different. The length stays, in characters and in bytes.
    pub fn text(&mut self, mut text: &str) -> String {
        let is_word = |c: char| c.is_ascii_alphanumeric() || !c.is_ascii();
        let mut out = String::with_capacity(text.len());
        while let Some(start) = text.find(is_word) {
            let (between, rest) = text.split_at(start);
            let word;
            (word, text) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
            out += between;
            out += if KEPT.contains(&word) { word } else { self.word(word) };
        }
        out + text
    }

    fn word(&mut self, word: &str) -> &str {
        if !self.stand_ins.contains_key(word) {
            let mut stand_in = String::new();
            for _ in 0..ATTEMPTS {
                stand_in = word.chars().map(|c| like(c, &mut self.random)).collect();
                if stand_in != word && !KEPT.contains(&&*stand_in) && self.taken.insert(stand_in.clone()) {
                    break;
                }
            }
            self.stand_ins.insert(word.into(), stand_in);
        }
        &self.stand_ins[word]
    }
}

fn like(c: char, random: &mut ChaCha8Rng) -> char {
    random.random_range(match (c, c.len_utf8()) {
        ('0'..='9', _) => '0'..='9',
        ('A'..='Z', _) => 'A'..='Z',
        (_, 1) => 'a'..='z',
        (_, 2) => 'а'..='я',
        (_, 3) => '\u{4e00}'..='\u{4eff}',
        _ => '\u{20000}'..='\u{200ff}',
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_shape_length_and_equality() {
        let mut anonymizer = Anonymizer::new();
        let original = "Acme-prod/10.0.42.7 für 東京 🚀";
        let text = anonymizer.text(original);
        let shape = |text: &str| -> Vec<_> {
            text.chars()
                .map(|c| (c.len_utf8(), c.is_ascii_digit(), c.is_ascii_uppercase(), c.is_ascii_punctuation()))
                .collect()
        };
        assert_eq!(shape(&text), shape(original));
        assert!(["Acme", "prod", "für", "東京", "🚀"].iter().all(|word| !text.contains(word)), "{text}");
        assert_eq!(anonymizer.text("prod"), text[5..9]);
    }
}
