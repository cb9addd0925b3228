//! Stacks as each runtime prints them.

pub mod go;
pub mod java;
pub mod node;
pub mod python;
