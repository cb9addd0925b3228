//! Results and progress, for people and for other tools.

pub mod alert;
pub mod comparison;
pub mod html;
pub mod inspection;
pub mod junit;
mod load;
pub mod markdown;
pub mod overview;
pub mod progress;
pub mod summary;
pub mod table;
mod time;
pub mod trace;
