//! One HTTP GET into a file, with the system's certificates and the proxy that the environment names.

use std::{fs, io, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use ureq::tls::{Certificate, TlsConfig};

/// The pauses before the second and the third attempt.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// Several times the largest provider.
const MAX_BYTES: u64 = 4 << 30;

/// Writes what `url` serves to `target`, and tries again after a transient fault. An `Authorization` header is not
/// sent on after a redirect.
pub fn save(url: &str, headers: &[(&str, &str)], target: &Path) -> anyhow::Result<()> {
    let (agent, mut pauses) = (agent(), PAUSES.into_iter());
    loop {
        let mut file = fs::File::create(target).with_context(|| format!("cannot write {}", target.display()))?;
        let request = headers.iter().fold(agent.get(url), |request, (name, value)| request.header(*name, *value));
        let attempt = request.call().and_then(|response| {
            Ok(io::copy(&mut response.into_body().into_with_config().limit(MAX_BYTES).reader(), &mut file)?)
        });
        match (attempt, pauses.next()) {
            (Ok(_), _) => return Ok(file.sync_all()?),
            (Err(error), Some(pause)) if is_transient(&error) => std::thread::sleep(pause),
            (Err(error), _) => return Err(error.into()),
        }
    }
}

/// Whether [`save`] failed because the server did not accept who was asking.
pub fn is_denied(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ureq::Error::StatusCode(401 | 403)))
}

fn agent() -> ureq::Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but unlike aws-lc it cross-builds anywhere")]
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(roots.iter().map(|root| Certificate::from_der(root).to_owned()).into())
        .build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .user_agent(concat!("pulumi-stress/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(Duration::from_secs(10)))
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_recv_response(Some(Duration::from_secs(30)))
        .timeout_recv_body(Some(Duration::from_secs(600)))
        .build()
        .new_agent()
}

fn is_transient(error: &ureq::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
    match error {
        ureq::Error::StatusCode(status) => matches!(status, 408 | 429 | 500 | 502..=504),
        ureq::Error::Timeout(_) => true,
        ureq::Error::Io(error) => {
            matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof)
        }
        _ => false,
    }
}
