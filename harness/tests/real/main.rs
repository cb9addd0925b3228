//! Tests against real providers, SDKs and tools. `make test-real` builds what they need, and runs them.

mod action;
mod bridged;
mod cli;
mod conform;
mod descriptors;
mod downloads;
mod fidelity;
mod generated;
mod html;
mod hunt;
mod inspect;
mod kubernetes;
mod load;
mod manifests;
mod monitor;
mod profiles;
mod programs;
mod projects;
mod reported;
mod sdk_provider;
mod slow;
mod stacks;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod tools;
mod watch;
