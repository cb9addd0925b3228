//! Stacks, and the parsers for the forms in which Go, Python, Node and Rust print them.

pub mod frames;
pub mod goroutines;
pub mod traces;
