//! The process between the harness and each child.
//!
//! It is the child's parent and, on Linux, adopts whatever loses its parent further down. Its standard input is a socket
//! to the harness. When that closes, however the harness died, it kills the whole tree.
//!
//! A keeper is the current executable, started again. It takes over before `main`, so that this works in any program
//! that links the library, and it has none of the harness's memory.

mod keeper_loop;

use std::{
    env,
    ffi::OsString,
    io::{self, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use model::{Micros, Target};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::emulation;

/// Set in a keeper's environment, and nowhere else.
const MARK: &str = "PULUMI_STRESS_KEEPER";

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static BEFORE_MAIN: extern "C" fn() = take_over;

extern "C" fn take_over() {
    if env::var_os(MARK).is_some() {
        let code = i32::from(keeper_loop::serve().is_err());
        // SAFETY: it only ends the process, without the exit handlers of a program that never began.
        unsafe { libc::_exit(code) }
    }
}

/// The first message to a keeper.
#[derive(Serialize, Deserialize)]
pub struct KeeperOptions {
    /// The program, and its arguments.
    pub command: Vec<OsString>,
    pub cwd: OsString,
    pub env: Vec<(OsString, OsString)>,
    /// The child's limit, if that is not the one which the keeper inherits.
    pub open_files: Option<crate::open_files::Limit>,
    /// How long descendants may outlive the child.
    pub grace: Duration,
    /// To be removed if the harness dies.
    pub sandboxes: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    SignalGroup(i32),
    CloseInput,
    Kill,
}

/// The keeper closes the socket once the whole tree has gone.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Started { pid: i32 },
    NotStarted { errno: Option<i32>, message: String },
    Exited(Ending),
    Orphan { pid: i32, command: String },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub cpu_us: Option<Micros>,
    pub peak_rss_bytes: Option<u64>,
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    socket.write_all(&[&body.len().to_ne_bytes()[..], &body].concat())
}

/// Reads one message and no more, so that polling the socket tells whether there is another.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut body = Vec::new();
    socket.take(usize::from_ne_bytes(length) as u64).read_to_end(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

/// A keeper whose child has started. The keeper's stdout and stderr are the child's.
pub struct Keeper {
    pub process: Child,
    pub socket: UnixStream,
    pub child: i32,
}

impl Keeper {
    pub fn start(options: &KeeperOptions) -> io::Result<Self> {
        // Using it makes sure that it is linked.
        std::hint::black_box(&BEFORE_MAIN);
        let blame = |error: io::Error| io::Error::other(format!("the harness cannot start a copy of itself: {error}"));
        let (socket, theirs) = UnixStream::pair()?;
        let command = own_executable().and_then(|own| emulation::command(&own)).map_err(blame)?;
        let mut process = Command::new(&command[0])
            .args(&command[1..])
            // Should `main` be reached after all, it will refuse this argument.
            .arg("--keeper")
            .arg0("keeper")
            .env(MARK, "1")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // What kills the harness's group must leave the keeper to clear up.
            .process_group(0)
            .spawn()
            .map_err(blame)?;
        let error = match send(&socket, options).and_then(|()| receive(&socket)) {
            Ok(Report::Started { pid }) => return Ok(Self { process, socket, child: pid }),
            Ok(Report::NotStarted { errno: Some(errno), .. }) => io::Error::from_raw_os_error(errno),
            Ok(Report::NotStarted { message, .. }) => io::Error::other(message),
            Ok(_) => blame(io::ErrorKind::InvalidData.into()),
            Err(error) => blame(error),
        };
        _ = process.kill();
        _ = process.wait();
        Err(error)
    }
}

fn own_executable() -> io::Result<PathBuf> {
    // On Linux this still works after the file has been replaced, as by a build.
    if cfg!(target_os = "linux") && emulation::machine() == Target::OWN {
        Ok("/proc/self/exe".into())
    } else {
        env::current_exe()
    }
}
