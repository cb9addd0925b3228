//! A spinning Node process's stack, which its inspector can read while the event loop is blocked.
//!
//! `--trace-sigint` would be simpler, but changes what SIGINT does at every shutdown of a healthy provider.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use stacks::{frames, goroutines::Excerpt, traces};
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{Member, Process, output::find};

/// They open nothing until SIGUSR1. The port is then a free one, and only who reads stderr learns the path to connect to.
const OPTIONS: &str = "--inspect-port=127.0.0.1:0 --inspect-publish-uid=stderr";
const BEFORE_ADDRESS: &str = "Debugger listening on ws://";
/// It runs on top of whatever the main thread is doing, and so goes through the provider's source maps.
const READ_STACK: &str = "Error.stackTraceLimit = 200; new Error('stack, most recent call first').stack";

/// Adds the options to an environment, before the user's own, which therefore win.
pub fn prepare(env: &mut BTreeMap<OsString, OsString>) {
    let options = env.entry("NODE_OPTIONS".into()).or_default();
    let mut all = OsString::from(OPTIONS);
    if !options.is_empty() {
        all.push(" ");
        all.push(&*options);
    }
    *options = all;
}

/// Leaves the inspector open, so it is for a process that is about to be killed.
pub(super) async fn stack(process: &Process, target: &Member, patience: Duration) -> Option<String> {
    process.0.output.lock().start_capture();
    target.signal(Signal::SIGUSR1);
    let ask = async {
        loop {
            let announced = process.0.output.lock().captured().and_then(announced);
            if let Some((address, path)) = announced {
                return spawn_blocking(move || evaluate(address, &path, patience)).await.ok()?;
            }
            sleep(Duration::from_millis(20)).await;
        }
    };
    let stack = timeout(patience, ask).await.ok().flatten();
    process.0.output.lock().end_capture();
    stack
}

/// Where the inspector says that it listens, if that is on loopback.
fn announced(stderr: &[u8]) -> Option<(SocketAddr, String)> {
    let rest = &stderr[find(stderr, BEFORE_ADDRESS.as_bytes())? + BEFORE_ADDRESS.len()..];
    let (address, path) = str::from_utf8(&rest[..find(rest, b"\n")?]).ok()?.split_once('/')?;
    Some((address.parse().ok().filter(|address: &SocketAddr| address.ip().is_loopback())?, path.into()))
}

fn evaluate(address: SocketAddr, path: &str, patience: Duration) -> Option<String> {
    let stream = TcpStream::connect_timeout(&address, patience).ok()?;
    stream.set_read_timeout(Some(patience)).ok()?;
    let (mut socket, _) = tungstenite::client(format!("ws://{address}/{path}"), stream).ok()?;
    let request = json!({"id": 1, "method": "Runtime.evaluate", "params": {"expression": READ_STACK, "silent": true}});
    socket.send(request.to_string().into()).ok()?;
    let answer: Value = serde_json::from_slice(&socket.read().ok()?.into_data()).ok()?;
    Some(format!("{}\n", answer["result"]["result"]["value"].as_str()?))
}

/// None if the process was in no function with a file.
pub(super) fn excerpt(stack: &str) -> Option<Excerpt> {
    let stack: Vec<_> = stack.lines().filter_map(frames::node).filter(|frame| frame.file != "<anonymous>").collect();
    (!stack.is_empty()).then(|| traces::innermost(stack, &traces::NODE_LIBRARIES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_providers_own_frames_are_shown() {
        let idle = "Error: stack\n    at <anonymous>:1:30\n";
        let stack =
            format!("{idle}    at equal (/app/node_modules/deep/index.js:9:2)\n    at diff (/app/index.js:4:35)");
        assert_eq!(excerpt(&stack), Some((vec!["diff at /app/index.js:4".into()], Some("/app/index.js:4".into()))));
        assert_eq!(excerpt(idle), None);
    }

    #[test]
    fn only_a_whole_line_with_a_loopback_address_is_followed() {
        let said = |rest: &str| announced(format!("retrying\n{BEFORE_ADDRESS}{rest}").as_bytes());
        assert_eq!(said("127.0.0.1:4000/0f2c\nFor help"), Some((([127, 0, 0, 1], 4000).into(), "0f2c".into())));
        assert_eq!([said("127.0.0.1:4000/0f"), said("192.0.2.1:4000/0f2c\n")], [None, None]);
    }

    #[test]
    fn the_users_options_stay() {
        let mut env = BTreeMap::from([("NODE_OPTIONS".into(), "--max-old-space-size=64".into())]);
        prepare(&mut env);
        assert_eq!(Vec::from_iter(env.values()), [&*format!("{OPTIONS} --max-old-space-size=64")]);
    }
}
