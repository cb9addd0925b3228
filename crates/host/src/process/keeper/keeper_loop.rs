//! What a keeper does. It has one thread, so nothing is reaped between a look at a pid and a signal to it.

use std::{
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsFd, IntoRawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{ChildStdin, Command, Stdio},
    sync::atomic::{AtomicI32, Ordering},
    thread,
    time::{Duration, Instant},
};

use model::text::clipped;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        resource::{UsageWho, getrusage},
        signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, killpg, sigaction},
    },
    unistd::{Pid, dup2_stderr, dup2_stdout},
};

use super::{Ending, KeeperOptions, Order, Report, receive, send};
use crate::process::{Tree, sandbox, system};

/// How often the tree is looked at when no signal would tell of a change.
const LOOK_EVERY_MS: u8 = 100;
const LONGEST_GAP: Duration = Duration::from_millis(500);
/// A process that SIGKILL has not ended by then is stuck in the kernel, or is another user's.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const ORPHANS_REPORTED: usize = 200;

/// The socket that a SIGCHLD writes to.
static SIGCHLD_SOCKET: AtomicI32 = AtomicI32::new(-1);

struct KeeperLoop {
    harness: UnixStream,
    child: Pid,
    /// Held open, as the real engine does.
    stdin: Option<ChildStdin>,
    tree: Tree,
    /// Whether every descendant is sure to end up as our child.
    adopts: bool,
    /// Once the child has exited: when the tree was last looked at.
    exited: Option<Instant>,
}

pub fn serve() -> io::Result<()> {
    let harness = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let parent = Pid::parent();
    let child_exits = listen_for_children()?;
    let options: KeeperOptions = receive(&harness)?;
    let adopts = system::adopt_orphans();
    let mut child = match command(&options).spawn() {
        Ok(child) => child,
        Err(error) => {
            return send(&harness, &Report::NotStarted { errno: error.raw_os_error(), message: error.to_string() });
        }
    };
    let pid = child.id() as i32;
    let tree = Tree::kept_by(Pid::this().as_raw(), pid);
    let mut keeper =
        KeeperLoop { harness, child: Pid::from_raw(pid), stdin: child.stdin.take(), tree, adopts, exited: None };
    let outcome = keeper.watch(&child_exits, options.grace);
    keeper.kill_everything();
    if keeper.is_abandoned_by(parent) {
        options.sandboxes.iter().for_each(|root| sandbox::remove(Path::new(root)));
    }
    outcome
}

/// Blocks every signal but SIGCHLD, which makes the socket returned readable.
fn listen_for_children() -> io::Result<UnixStream> {
    extern "C" fn on_sigchld(_: i32) {
        let errno = Errno::last_raw();
        // SAFETY: `write` may be called in a handler, and the byte outlives the call.
        unsafe { libc::write(SIGCHLD_SOCKET.load(Ordering::Relaxed), [0_u8].as_ptr().cast(), 1) };
        Errno::set_raw(errno);
    }
    let (child_exits, bell) = UnixStream::pair()?;
    child_exits.set_nonblocking(true)?;
    bell.set_nonblocking(true)?;
    SIGCHLD_SOCKET.store(bell.into_raw_fd(), Ordering::Relaxed);
    let action = SigAction::new(SigHandler::Handler(on_sigchld), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler does nothing that a handler may not.
    unsafe { sigaction(Signal::SIGCHLD, &action) }?;
    let mut blocked = SigSet::all();
    blocked.remove(Signal::SIGCHLD);
    blocked.thread_set_mask()?;
    Ok(child_exits)
}

fn command(options: &KeeperOptions) -> Command {
    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]).current_dir(&options.cwd).env_clear().envs(options.env.iter().cloned());
    command.stdin(Stdio::piped()).process_group(0);
    let open_files = options.open_files;
    // SAFETY: these are plain system calls, and the default disposition runs no code of ours.
    unsafe {
        command.pre_exec(move || {
            open_files.map_or(Ok(()), |limit| limit.apply())?;
            system::die_with_parent();
            // An ignored signal stays ignored across exec, and a shell's `&` ignores SIGINT and SIGQUIT.
            Signal::iterator().for_each(|signal| _ = nix::sys::signal::signal(signal, SigHandler::SigDfl));
            Ok(SigSet::empty().thread_set_mask()?)
        })
    };
    command
}

impl KeeperLoop {
    /// Returns when the tree has gone, or should be made to.
    fn watch(&mut self, mut child_exits: &UnixStream, grace: Duration) -> io::Result<()> {
        // The pipes must close when the last of the tree closes them.
        let null = File::options().write(true).open("/dev/null")?;
        dup2_stdout(&null).and_then(|()| dup2_stderr(&null))?;
        send(&self.harness, &Report::Started { pid: self.child.as_raw() })?;
        let mut waited = Duration::ZERO;
        while self.has_descendants() {
            if let Some(looked) = &mut self.exited {
                // A much longer gap than we asked for is time in which we were stopped, and the tree with us.
                waited += std::mem::replace(looked, Instant::now()).elapsed().min(LONGEST_GAP);
                if waited >= grace {
                    return self.report_orphans();
                }
            }
            let is_patient = self.adopts && self.exited.is_none();
            let mut sources = [self.harness.as_fd(), child_exits.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            _ = poll(&mut sources, if is_patient { PollTimeout::NONE } else { LOOK_EVERY_MS.into() });
            let has_order = sources[0].any() == Some(true);
            _ = child_exits.read(&mut [0; 4096]);
            if has_order {
                // Without adoption, this is the last chance to see whose child a process is.
                self.has_descendants();
                match receive(&self.harness)? {
                    Order::Kill => break,
                    Order::CloseInput => drop(self.stdin.take()),
                    Order::SignalGroup(signal) => self.signal_group(Signal::try_from(signal)?),
                }
            }
        }
        Ok(())
    }

    fn signal_group(&mut self, signal: Signal) {
        // Until we reap the child, its pid can name no other group.
        if self.exited.is_none() { _ = killpg(self.child, signal) } else { self.tree.signal_group(signal) }
    }

    fn has_descendants(&mut self) -> bool {
        let has_children = self.reap();
        if self.adopts { has_children } else { !self.tree.members().is_empty() || has_children }
    }

    /// Tells whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: the status outlives the call. The wrapper in nix does not report an exit by a real-time signal.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
                0 => return true,
                -1 => return false,
                pid if pid == self.child.as_raw() && self.exited.is_none() => self.report_exit(status),
                _ => {}
            }
        }
    }

    fn report_exit(&mut self, status: i32) {
        self.exited = Some(Instant::now());
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok();
        // The child began as a copy of us, so a peak no higher than ours may not be its own.
        let peak_rss_bytes = usage.as_ref().map(system::peak_rss_bytes).filter(|peak| *peak > system::own_usage().1);
        let ending = Ending {
            code: libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status)),
            signal: libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status)),
            cpu_us: usage.as_ref().map(system::cpu_us),
            peak_rss_bytes,
        };
        _ = send(&self.harness, &Report::Exited(ending));
    }

    fn report_orphans(&mut self) -> io::Result<()> {
        self.tree.search_everywhere();
        self.tree.members().iter().take(ORPHANS_REPORTED).try_for_each(|orphan| {
            let command = clipped(&orphan.arguments().join(" "), 4096);
            send(&self.harness, &Report::Orphan { pid: orphan.pid, command })
        })
    }

    fn kill_everything(&mut self) {
        let began = Instant::now();
        let mut pause = Duration::from_millis(1);
        while self.has_descendants() && began.elapsed() < KILL_TIMEOUT {
            // List them first: where we do not adopt orphans, a parent's exit hides its children.
            let members = self.tree.members();
            if members.is_empty() {
                self.tree.search_everywhere();
            }
            self.signal_group(Signal::SIGKILL);
            members.iter().for_each(|member| member.signal(Signal::SIGKILL));
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    fn is_abandoned_by(&self, harness: Pid) -> bool {
        _ = self.harness.set_nonblocking(true);
        let drained = io::copy(&mut &self.harness, &mut io::sink());
        let is_connected = drained.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        // A dying process closes its sockets a moment before it gives up its children.
        let has_died = |_| {
            thread::sleep(Duration::from_millis(10));
            Pid::parent() != harness
        };
        !is_connected && (0..100).any(has_died)
    }
}
