//! Tests against real providers, SDKs and tools. `make test-real` builds what they need, and runs them.

#[path = "../support/mod.rs"]
mod support;
mod tools;
