//! Faults that leave something behind.

use std::{
    fs::File,
    io,
    mem::forget,
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    time::Duration,
};

use nix::sys::signal::{SigHandler, Signal};

use crate::server;

/// Every page is written, so that it counts as resident.
pub fn memory(bytes: usize) {
    std::hint::black_box(vec![1u8; bytes].leak());
}

pub fn descriptor() -> io::Result<()> {
    File::open("/dev/null").map(forget)
}

pub fn thread() -> io::Result<()> {
    let park = || {
        loop {
            std::thread::park();
        }
    };
    std::thread::Builder::new().name("leaked".into()).stack_size(64 << 10).spawn(park).map(drop)
}

pub fn connection() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    forget((TcpStream::connect(listener.local_addr()?)?, listener.accept()?));
    Ok(())
}

/// Starts a child that outlives the provider's SIGINT, and holds its output open.
pub fn child(life: Duration, own_session: bool) -> io::Result<()> {
    let mut sleep = Command::new("sleep");
    sleep.arg(life.as_secs().max(1).to_string()).stdin(Stdio::null());
    let detach = move || {
        server::set_disposition(Signal::SIGINT, SigHandler::SigIgn);
        if own_session {
            nix::unistd::setsid()?;
        }
        Ok(())
    };
    // SAFETY: `signal` and `setsid` are safe between fork and exec.
    unsafe { sleep.pre_exec(detach) }.spawn().map(drop)
}
