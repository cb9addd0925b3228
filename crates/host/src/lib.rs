//! What runs on this machine: processes, provider plugins and hosted programs.

pub mod machine;
pub mod plugin;
pub mod process;
pub mod program;
