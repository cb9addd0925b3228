//! The ways in which the reference provider misbehaves on request.
//!
//! Those that are a matter of a resource's life, such as a perpetual diff, are in `reference::thing`.

mod hangs;
mod leaks;
mod logging;
mod responses;
mod rule;

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use bytes::Bytes;
use model::Method;
use nix::sys::signal::{SigHandler, Signal};
use pulumi_stress_proto::Bag;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use tonic::{Status, transport::Channel};

use self::rule::FaultRule;
pub use self::{
    hangs::{burn, crash, wait},
    responses::Reply,
    rule::{Fault, START, Time},
};
use super::server;

const VARIABLE: &str = "REFERENCE_FAULTS";

#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<FaultRule>")]
pub struct Faults(Vec<FaultRule>);

impl TryFrom<Vec<FaultRule>> for Faults {
    type Error = String;

    fn try_from(rules: Vec<FaultRule>) -> Result<Self, String> {
        for (index, rule) in rules.iter().enumerate() {
            rule.validate().map_err(|cause| format!("in fault {}, {cause}", index + 1))?;
        }
        Ok(Self(rules))
    }
}

impl Faults {
    pub fn from_environment() -> Result<Self, String> {
        let Some(text) = std::env::var_os(VARIABLE).filter(|text| !text.is_empty()) else { return Ok(Self::default()) };
        serde_json::from_slice(text.as_encoded_bytes()).map_err(|error| format!("{VARIABLE}: {error}"))
    }
}

/// What a rule may ask about a call.
pub struct Call<'a> {
    pub method: Method,
    /// A URN, a component's name or a function's token.
    pub subject: &'a str,
    pub inputs: Bag,
    pub preview: bool,
    /// In seconds, or 0 for none.
    pub timeout: f64,
}

impl<'a> Call<'a> {
    pub fn of(method: Method) -> Self {
        Self { method, subject: "", inputs: Bag::default(), preview: false, timeout: 0.0 }
    }

    pub fn about(method: Method, subject: &'a str, inputs: &Option<Bytes>) -> Self {
        Self { subject, inputs: inputs.clone().into(), ..Self::of(method) }
    }

    pub fn name(&self) -> &str {
        self.subject.splitn(4, "::").last().unwrap_or_default()
    }
}

/// What a fault may need beyond its call.
#[derive(Clone, Default)]
pub struct Session {
    pub engine: Option<Channel>,
    pub cancelled: CancellationToken,
}

/// The rules that one call has triggered, each with how often it has been triggered so far.
pub struct Triggered<'a>(Vec<(&'a FaultRule, u64)>);

impl<'a> Triggered<'a> {
    pub fn among(lists: impl Iterator<Item = &'a Faults>, call: &Call) -> Self {
        Self(lists.flat_map(|faults| &faults.0).filter_map(|rule| Some((rule, rule.triggers(call)?))).collect())
    }

    pub fn rule(&self, fault: Fault) -> Option<&FaultRule> {
        self.0.iter().map(|(rule, _)| *rule).find(|rule| rule.fault == fault)
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.rule(fault).is_some()
    }

    /// What happens before the call's own work, in the order of the rules.
    pub async fn before(&self, call: &Call<'_>, session: &Session) -> Result<(), Status> {
        const SECOND: Duration = Duration::from_secs(1);
        for &(rule, nth) in &self.0 {
            let message = rule.message.as_deref().unwrap_or("the reference provider was asked to fail");
            match rule.fault {
                Fault::Spin => {
                    hangs::start_spinning()?;
                    std::future::pending().await
                }
                Fault::Block => std::future::pending().await,
                Fault::Crash => crash(message, rule.code, rule.signal),
                Fault::Error => return Err(Status::unknown(message)),
                Fault::Slow => wait(rule.time_or(SECOND), call, session).await?,
                Fault::IgnoreCancel => tokio::time::sleep(rule.time_or(SECOND * 3600)).await,
                Fault::Busy => burn(rule.time_or(SECOND)).await,
                Fault::Slowing => burn(rule.time_or(Duration::from_micros(10)).saturating_mul(nth as u32)).await,
                Fault::BackgroundSpin if nth == 1 => hangs::start_spinning()?,
                Fault::NoHandshake => return Err(Status::unimplemented("method Handshake not implemented")),
                Fault::KeepAlive => server::set_disposition(Signal::SIGINT, SigHandler::SigIgn),
                Fault::Orphan => leaks::child(rule.time_or(SECOND * 600), rule.session)?,
                Fault::LeakMemory => leaks::memory(rule.bytes_or(20 << 10)),
                Fault::LeakDescriptor => leaks::descriptor()?,
                Fault::LeakThread => leaks::thread()?,
                Fault::LeakConnection => leaks::connection()?,
                Fault::HugeTrailers => return Err(responses::huge_error(message, rule.bytes_or(1 << 20))),
                Fault::FloodOutput => logging::flood_output(rule.bytes_or(10 << 20)).await,
                Fault::FloodLog => logging::flood_log(rule.count.unwrap_or(10_000), call, session).await?,
                Fault::LeakSecret => logging::leak_secrets(rule.into, call, session).await?,
                Fault::FailOnUnknown if call.inputs.scan().is_ok_and(|scan| scan.marks.unknown) => {
                    return Err(Status::unknown("an input is not known yet"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// What happens to the response.
    pub fn after(&self, call: &Call, reply: &mut impl Reply) -> Result<(), Status> {
        let Some(field) = reply.bag() else { return Ok(()) };
        for (rule, _) in &self.0 {
            if let Some(altered) = responses::altered(rule, call, &field.clone().into())? {
                *field = altered.field();
            }
        }
        Ok(())
    }
}

/// A number that differs from call to call and from run to run.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}
