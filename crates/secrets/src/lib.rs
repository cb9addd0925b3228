//! Finds secrets, and keeps their values out of everything that is stored or shown.

mod escapes;
mod mask;

pub use mask::{MASK, Masker, holds_secret, is_signature, spellings};
