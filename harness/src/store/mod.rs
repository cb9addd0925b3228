//! Results on disk: the folder that a command writes, and those that earlier commands left.

mod folder;
mod results;
pub mod saved;

pub use folder::{ResultsFolder, replace_file};
pub use results::{Conclusion, RESULT_FILE, Results, history_of};
