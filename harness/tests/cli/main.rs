//! Tests through the real binary that need nothing else installed.

#[path = "../support/mod.rs"]
mod support;
