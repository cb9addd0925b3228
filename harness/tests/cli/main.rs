//! Tests through the real binary that need nothing else installed.

mod builtin;
mod releases;
mod rough;
#[path = "../support/mod.rs"]
mod support;
mod survival;
