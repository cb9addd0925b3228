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

pub use mask::Masker;
pub use shared::Secrets;

/// What is shown in place of a secret.
pub const MASK: &str = "[secret]";
