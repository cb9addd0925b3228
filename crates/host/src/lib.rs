//! What runs on this machine: processes and their stacks, provider plugins and hosted programs.

pub mod identify;
pub mod machine;
pub mod memory;
pub mod open_files;
pub mod plugin;
pub mod process;
pub mod profiler;
pub mod program;
pub mod stack_source;
