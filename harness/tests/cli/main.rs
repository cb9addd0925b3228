//! Tests through the real binary that need nothing else installed.

mod attached;
mod builtin;
mod cleanup;
mod compare;
mod conform;
mod engine;
mod findings;
mod formats;
mod fuzz;
mod hunt;
mod inspect;
mod layers;
mod library;
mod load;
mod logs;
mod manifests;
mod manual;
mod options;
mod platforms;
mod projects;
mod protect;
mod releases;
mod report;
mod rough;
mod rules;
mod running;
mod secrets;
mod severities;
mod shard;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod survival;
mod time;
mod validate;
mod verdicts;
