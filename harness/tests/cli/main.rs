//! Tests through the real binary that need nothing else installed.

mod builtin;
mod engine;
mod findings;
mod hunt;
mod library;
mod manifests;
mod platforms;
mod releases;
mod rough;
mod running;
#[path = "../support/mod.rs"]
mod support;
mod survival;
mod validate;
