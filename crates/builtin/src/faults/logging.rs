//! Faults in what a provider logs and prints: too much, or secrets.

use std::io::Write;

use pulumi_stress_proto::{
    rpc::{LogRequest, LogSeverity, engine_client::EngineClient},
    special,
};
use serde_json::Value;
use tonic::Status;

use super::{Call, Session, rule::LeakTarget};
use crate::bags;

async fn log(message: String, call: &Call<'_>, session: &Session) -> Result<(), Status> {
    let engine = session.engine.clone().ok_or_else(|| Status::failed_precondition("no engine to log to"))?;
    let urn = if call.subject.starts_with("urn:") { call.subject } else { "" }.into();
    let entry = LogRequest { severity: LogSeverity::Info.into(), message, urn, ..Default::default() };
    EngineClient::new(engine).log(entry).await.map(drop)
}

pub async fn flood_log(count: u64, call: &Call<'_>, session: &Session) -> Result<(), Status> {
    for number in 1..=count {
        log(format!("still working: message {number} of {count}"), call, session).await?;
    }
    Ok(())
}

/// Stalls, as a real provider would, if nobody reads the output.
pub async fn flood_output(bytes: usize) {
    let write = move || {
        let lines = "the reference provider was asked to say this over and over again\n".repeat(1000);
        for written in (0..bytes).step_by(lines.len()) {
            let part = &lines.as_bytes()[..lines.len().min(bytes - written)];
            let _ = (std::io::stdout().write_all(part), std::io::stderr().write_all(part));
        }
    };
    let _ = tokio::task::spawn_blocking(write).await;
}

/// What the secrets among a call's inputs hold, as plain text, if there are any.
pub fn secrets(call: &Call) -> Result<Option<String>, Status> {
    let inputs = Value::Object(bags::decoded(&call.inputs)?);
    let held = special::descendants(&inputs).filter_map(secrets::find::contents).map(special::revealed);
    let texts: Vec<_> = held.filter(|value| !special::is_unknown(value)).map(model::text::plain).collect();
    Ok((!texts.is_empty()).then(|| texts.join(", ")))
}

pub async fn leak_secrets(target: LeakTarget, call: &Call<'_>, session: &Session) -> Result<(), Status> {
    let Some(secrets) = secrets(call)? else { return Ok(()) };
    let message = format!("signing in with {secrets}");
    match target {
        LeakTarget::Answer => {}
        LeakTarget::Error => return Err(Status::unknown(format!("{message} failed"))),
        LeakTarget::Log => log(message, call, session).await?,
        LeakTarget::Output => eprintln!("{message}"),
    }
    Ok(())
}
