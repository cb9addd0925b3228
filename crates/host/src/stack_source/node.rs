//! Node's main thread, through its inspector, which responds even while the event loop is blocked.
//!
//! SIGUSR1 opens the inspector on loopback, and dropping the source closes it. Node does not exit while a client is
//! connected, so drop it soon.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    thread::sleep,
    time::{Duration, Instant},
};

use memchr::memmem::find;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use stacks::{Dump, Unreadable, parse};
use tungstenite::WebSocket;

use super::{InspectedProcess, Opened, StackSource, Threads};
use crate::process::{Member, Process, system};

/// They open nothing until SIGUSR1. The port is then a free one, and only a reader of stderr learns the path to connect to.
const OPTIONS: &str = "--inspect-port=127.0.0.1:0 --inspect-publish-uid=stderr";
const DEFAULT_PORT: u16 = 9229;
const BEFORE_ADDRESS: &str = "Debugger listening on ws://";
/// It runs on top of whatever the main thread is doing, and so goes through the process's source maps.
const READ_STACK: &str = "{ const limit = Error.stackTraceLimit; Error.stackTraceLimit = 200; \
    try { new Error('stack').stack } finally { Error.stackTraceLimit = limit } }";
const CLOSE: &str = "process._debugEnd()";
const TIMEOUT: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(20);

/// A port, and the secret path on it.
type Endpoint = (SocketAddr, String);

struct Inspector {
    socket: WebSocket<TcpStream>,
    address: SocketAddr,
    member: Member,
    /// It was not open before, so it is ours to close.
    is_ours: bool,
    requests: u64,
}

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

pub(super) fn open(subject: &InspectedProcess) -> Opened {
    let member = &subject.member;
    let from_environment = member.environment().remove("NODE_OPTIONS").and_then(|options| shlex::split(&options));
    let options = Options::parse(&[from_environment.unwrap_or_default(), member.arguments()].concat());
    let before = member.listening();
    let already_open = before.iter().filter(|address| address.port() == options.port).find_map(published);
    let is_ours = already_open.is_none();
    let (address, path) = match already_open {
        Some(endpoint) => endpoint,
        None => {
            options.check(subject).map_err(|reason| Unreadable::Failed(reason.into()))?;
            signal(member, subject.started.as_ref(), &before).ok_or_else(|| {
                let reason = "its inspector did not open on SIGUSR1. Either its port is taken, or it is in a \
                    synchronous call, after which it opens on loopback and stays open";
                Unreadable::Failed(reason.into())
            })?
        }
    };
    let stream = TcpStream::connect_timeout(&address, TIMEOUT).map_err(failed)?;
    stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| stream.set_nodelay(true)).map_err(failed)?;
    let (socket, _) = tungstenite::client(format!("ws://{address}/{path}"), stream).map_err(failed)?;
    Ok(Box::new(Inspector { socket, address, member: member.clone(), is_ours, requests: 0 }))
}

fn failed(error: impl std::fmt::Display) -> Unreadable {
    Unreadable::Failed(format!("its inspector did not respond ({error})"))
}

/// What Node's options say about its inspector.
#[derive(Debug, PartialEq)]
struct Options {
    port: u16,
    is_on_loopback: bool,
    is_published: bool,
    is_disabled: bool,
}

impl Options {
    fn parse(words: &[String]) -> Self {
        let mut options = Self { port: DEFAULT_PORT, is_on_loopback: true, is_published: true, is_disabled: false };
        for (at, word) in words.iter().enumerate() {
            let next = words.get(at + 1).filter(|_| word.ends_with("-port") || word.ends_with("-uid"));
            match word.split_once('=').unwrap_or((word, next.map_or("", String::as_str))) {
                ("--disable-sigusr1", _) => options.is_disabled = true,
                ("--inspect-publish-uid", ways) => options.is_published = ways.contains("http"),
                ("--inspect" | "--inspect-brk" | "--inspect-wait" | "--inspect-port" | "--debug-port", address) => {
                    let (host, port) = match address.rsplit_once(':') {
                        Some(parts) => parts,
                        None if address.parse::<u16>().is_ok() => ("", address),
                        None => (address, ""),
                    };
                    options.port = port.parse().unwrap_or(options.port);
                    if !host.is_empty() {
                        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
                        options.is_on_loopback = host == "localhost" || address.is_ok_and(|ip| ip.is_loopback());
                    }
                }
                _ => {}
            }
        }
        options
    }

    /// Whether the signal would open an inspector that we can reach, and so can close again.
    fn check(&self, subject: &InspectedProcess) -> Result<(), &'static str> {
        let pid = subject.member.pid;
        if self.is_disabled || !system::catches(pid, Signal::SIGUSR1) {
            Err("it does not handle SIGUSR1, so no signal was sent")
        } else if !self.is_on_loopback {
            Err("its inspector would listen beyond loopback, so no signal was sent")
        } else if !self.is_published && subject.started.is_none() {
            Err("its inspector would print its address only on stderr, so no signal was sent")
        } else if !system::shares_our_network(pid) {
            Err("it is in another network namespace, or belongs to another user, so no signal was sent")
        } else {
            Ok(())
        }
    }
}

/// Sends SIGUSR1, and waits for the inspector to open.
fn signal(member: &Member, started: Option<&Process>, before: &[SocketAddr]) -> Option<Endpoint> {
    started.inspect(|process| process.output().start_capture());
    member.signal(Signal::SIGUSR1);
    let endpoint = wait_for(|| match started {
        Some(process) => process.output().captured().and_then(announced),
        None => member.listening().iter().filter(|address| !before.contains(address)).find_map(published),
    });
    started.inspect(|process| _ = process.output().end_capture());
    endpoint
}

fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        match look() {
            None if began.elapsed() < TIMEOUT => sleep(POLL),
            found => return found,
        }
    }
}

/// Where the inspector says that it listens, if that is on loopback.
fn announced(stderr: &[u8]) -> Option<Endpoint> {
    let rest = &stderr[find(stderr, BEFORE_ADDRESS.as_bytes())? + BEFORE_ADDRESS.len()..];
    let (address, path) = str::from_utf8(&rest[..find(rest, b"\n")?]).ok()?.split_once('/')?;
    Some((address.parse().ok().filter(|address: &SocketAddr| address.ip().is_loopback())?, path.into()))
}

/// Asks one of the process's own ports, over loopback, for the inspector's path.
fn published(listening: &SocketAddr) -> Option<Endpoint> {
    let ip = if listening.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { listening.ip() };
    let address = SocketAddr::new(Some(ip).filter(IpAddr::is_loopback)?, listening.port());
    let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(TIMEOUT)).build();
    let mut response = agent.new_agent().get(format!("http://{address}/json/list")).call().ok()?;
    let targets: Value = serde_json::from_reader(response.body_mut().as_reader()).ok()?;
    Some((address, targets[0]["id"].as_str()?.into()))
}

impl Inspector {
    fn send(&mut self, expression: &str) -> Result<(), Unreadable> {
        self.requests += 1;
        let params = json!({"expression": expression, "silent": true});
        let request = json!({"id": self.requests, "method": "Runtime.evaluate", "params": params});
        self.socket.send(request.to_string().into()).map_err(failed)
    }
}

impl StackSource for Inspector {
    fn read(&mut self, _: Threads) -> Result<Dump, Unreadable> {
        self.send(READ_STACK)?;
        loop {
            let response: Value =
                serde_json::from_slice(&self.socket.read().map_err(failed)?.into_data()).map_err(failed)?;
            if response["id"] == self.requests {
                return Ok(parse::node::dump(response["result"]["result"]["value"].as_str().unwrap_or_default()));
            }
        }
    }
}

impl Drop for Inspector {
    fn drop(&mut self) {
        if self.is_ours && self.send(CLOSE).is_ok() {
            // Node ends the connection as it closes the inspector.
            while self.socket.read().is_ok() {}
            wait_for(|| self.member.listening().iter().all(|open| open.port() != self.address.port()).then_some(()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn the_last_address_among_the_options_counts() {
        let address = |line: &str| {
            let options = Options::parse(&shlex::split(line).unwrap());
            (options.port, options.is_on_loopback)
        };
        assert_eq!(address("node --inspect index.js"), (DEFAULT_PORT, true));
        assert_eq!(address("node --inspect-port 0.0.0.0:7000"), (7000, false));
        assert_eq!(address("node --inspect-port=0.0.0.0 --inspect-port=7001"), (7001, false));
        assert_eq!(address("--inspect-port=0.0.0.0:1 node --inspect-port=[::1]:2"), (2, true));
    }
}
