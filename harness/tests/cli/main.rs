//! Tests through the real binary that need nothing else installed.

mod builtin;
#[path = "../support/mod.rs"]
mod support;
