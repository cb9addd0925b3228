//! Faults in what a provider says beside its answers: too much, or what it should not.

use std::io::Write;

use pulumi_stress_proto::{
    rpc::{LogRequest, LogSeverity, engine_client::EngineClient},
    special,
};
use serde_json::Value;
use tonic::Status;

use super::{Call, Surroundings, rule::Outlet};
use crate::bags;

async fn log(message: String, call: &Call<'_>, surroundings: &Surroundings) -> Result<(), Status> {
    let engine = surroundings.engine.clone().ok_or_else(|| Status::failed_precondition("no engine to log to"))?;
    let urn = if call.subject.starts_with("urn:") { call.subject } else { "" }.into();
    let entry = LogRequest { severity: LogSeverity::Info.into(), message, urn, ..Default::default() };
    EngineClient::new(engine).log(entry).await.map(drop)
}

pub async fn flood_log(count: u64, call: &Call<'_>, surroundings: &Surroundings) -> Result<(), Status> {
    for number in 1..=count {
        log(format!("still working: message {number} of {count}"), call, surroundings).await?;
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
    let held = special::descendants(&inputs).filter(|value| special::is_secret(value)).map(special::revealed);
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let texts: Vec<_> = held.filter(|value| !special::is_unknown(value)).map(plain).collect();
    Ok((!texts.is_empty()).then(|| texts.join(", ")))
}

pub async fn tell_secrets(outlet: Outlet, call: &Call<'_>, surroundings: &Surroundings) -> Result<(), Status> {
    let Some(secrets) = secrets(call)? else { return Ok(()) };
    let message = format!("signing in with {secrets}");
    match outlet {
        Outlet::Answer => {}
        Outlet::Error => return Err(Status::unknown(format!("{message} failed"))),
        Outlet::Log => log(message, call, surroundings).await?,
        Outlet::Output => eprintln!("{message}"),
    }
    Ok(())
}
