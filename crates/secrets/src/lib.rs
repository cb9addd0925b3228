//! Finds secrets, and keeps their values out of everything that is stored or shown.
//!
//! | Module | Does |
//! |---|---|
//! | [`find`] | Says which values of a tree, a bag or a provider's settings are secret |
//! | [`redact`] | Replaces those values in a tree |
//! | [`quoted`] | Finds the secrets that a line of YAML or of a program spells out |
//! | [`Masker`] | Replaces known secrets wherever their text appears |
//! | [`Secrets`] | Shares one run's masker between threads |

mod decode;
pub mod find;
mod fingerprints;
mod mask;
pub mod passphrase;
pub mod quoted;
pub mod redact;
mod shared;

use std::ops::Range;

pub use mask::Masker;
pub use shared::Secrets;

/// What is shown in place of a secret.
pub const MASK: &str = "[secret]";

/// In order, with those that overlap or touch made one.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}
