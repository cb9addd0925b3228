//! Results and progress, for people and for other tools.

pub mod alert;
pub mod comparison;
mod figures;
pub mod flame;
pub mod html;
pub mod inspection;
pub mod junit;
mod load;
pub mod markdown;
pub mod overview;
pub mod progress;
#[cfg(test)]
mod snapshots;
pub mod summary;
pub mod table;
mod time;
pub mod trace;
