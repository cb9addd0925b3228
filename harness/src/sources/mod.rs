//! The sources of results: a run of our own engine, a watched `pulumi` command, and the log of one.

pub mod event_log;
pub mod grpc_log;
pub mod inspect;
pub mod run;
pub mod watch;
