//! Results and progress, for people and for other tools.

pub mod progress;
pub mod summary;
pub mod table;
