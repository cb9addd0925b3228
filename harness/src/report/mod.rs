//! Results and progress, for people and for other tools.

mod load;
pub mod progress;
pub mod summary;
pub mod table;
