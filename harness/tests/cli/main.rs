//! Tests through the real binary that need nothing else installed.

mod builtin;
mod engine;
mod findings;
mod library;
mod platforms;
mod releases;
mod rough;
mod running;
mod manifests;
mod validate;
#[path = "../support/mod.rs"]
mod support;
mod survival;
