//! The thread that drains a process's output and records what its keeper reports.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    os::fd::{AsFd, OwnedFd},
    sync::atomic::Ordering,
    thread,
    time::Duration,
};

use model::{
    text::clipped,
    timeline::{EventKind, ProcessExit},
};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::Signal,
};

use super::{
    LineListener, Process, Stream,
    keeper::{self, Ending, Keeper, Report},
    last_words,
    output::Lines,
};

const READ_BYTES: usize = 64 << 10;
/// Enough to empty the largest pipe, without waiting for descendants to stop writing.
const LAST_READS: usize = 16;
const FIRST_LINE_BYTES: usize = 4096;

pub struct Monitor {
    process: Process,
    keeper: Keeper,
    pipes: Vec<Pipe>,
    on_line: Option<LineListener>,
    /// None once it has been announced.
    first_line: Option<Vec<u8>>,
    buffer: Vec<u8>,
}

struct Pipe {
    stream: Stream,
    file: File,
    lines: Lines,
}

impl Monitor {
    pub fn new(process: Process, mut keeper: Keeper, on_line: Option<LineListener>) -> Self {
        let out = keeper.process.stdout.take().map(|pipe| (Stream::Out, OwnedFd::from(pipe)));
        let err = keeper.process.stderr.take().map(|pipe| (Stream::Err, OwnedFd::from(pipe)));
        let pipes = out.into_iter().chain(err);
        let pipes = pipes.map(|(stream, fd)| Pipe { stream, file: fd.into(), lines: Lines::default() }).collect();
        Self { process, keeper, pipes, on_line, first_line: Some(Vec::new()), buffer: vec![0; READ_BYTES] }
    }

    pub fn run(mut self) {
        loop {
            if !self.read_output(PollTimeout::NONE) {
                continue;
            }
            match keeper::receive(&self.keeper.socket) {
                Ok(Report::Exited(ending)) => self.record_exit(ending),
                Ok(Report::Orphan { pid, command }) => {
                    self.process.0.recorder.record(EventKind::Orphan { process: self.process.id(), pid, command });
                }
                Ok(Report::Started { .. } | Report::NotStarted { .. }) => {}
                Err(_) => return self.finish(),
            }
        }
    }

    /// Reads once from each pipe that has something. Tells whether the keeper has, too.
    fn read_output(&mut self, timeout: PollTimeout) -> bool {
        let sources = self.pipes.iter().map(|pipe| pipe.file.as_fd()).chain([self.keeper.socket.as_fd()]);
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        _ = poll(&mut sources, timeout);
        let ready: Vec<bool> = sources.iter().map(|source| source.any() != Some(false)).collect();
        for index in (0..self.pipes.len()).rev().filter(|index| ready[*index]) {
            self.read_pipe(index);
        }
        ready.last() == Some(&true)
    }

    fn read_pipe(&mut self, index: usize) {
        let Pipe { stream, file, lines } = &mut self.pipes[index];
        let stream = *stream;
        let bytes = match file.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return,
            read => &self.buffer[..read.unwrap_or(0)],
        };
        let is_closed = bytes.is_empty();
        let mut output = self.process.0.output.lock();
        output.add(stream, bytes);
        let is_trickle = output.captured().is_some() && bytes.len() < READ_BYTES / 8;
        drop(output);
        if let Some(on_line) = &mut self.on_line {
            let each = |line: &str| on_line(stream, line);
            if is_closed { lines.finish(each) } else { lines.add(bytes, each) }
        }
        if let (Stream::Out, Some(first)) = (stream, &mut self.first_line) {
            first.extend_from_slice(bytes);
            if is_closed || first.len() > FIRST_LINE_BYTES || bytes.contains(&b'\n') {
                self.announce_first_line();
            }
        }
        if is_closed {
            self.pipes.remove(index);
        } else if is_trickle {
            // Go writes a dump a word at a time, and waking us for each would slow it severalfold.
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn announce_first_line(&mut self) {
        if let Some(bytes) = self.first_line.take() {
            let line = String::from_utf8_lossy(&bytes).lines().next().map(|line| clipped(line, FIRST_LINE_BYTES));
            self.process.0.life.send_modify(|life| life.first_line = Some(line));
        }
    }

    fn record_exit(&mut self, Ending { code, signal, cpu_us, peak_rss_bytes }: Ending) {
        let process = self.process.clone();
        process.0.life.send_modify(|life| life.ending = true);
        let is_our_doing = process.is_killed() || process.0.interrupted.load(Ordering::Relaxed);
        for _ in 0..LAST_READS {
            self.read_output(PollTimeout::ZERO);
        }
        if let Some(on_line) = &mut self.on_line {
            self.pipes.iter_mut().for_each(|Pipe { stream, lines, .. }| lines.finish(|line| on_line(*stream, line)));
        }
        process.0.inspector.iter().filter(|_| !is_our_doing).for_each(|inspector| inspector.examine_exit());
        if code != Some(0) && !is_our_doing {
            last_words::record(&process);
        }
        let name = |number| Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
        let exit = ProcessExit { process: process.id(), code, signal: signal.map(name), cpu_us, peak_rss_bytes };
        let mut usage = process.0.tree.lock().executables().to_vec();
        // The kernel's totals are exact, and samples are not.
        if let ([only], Some(cpu_us), Some(peak)) = (&mut usage[..], cpu_us, peak_rss_bytes) {
            (only.cpu_us, only.peak_rss_bytes) = (only.cpu_us.max(cpu_us), only.peak_rss_bytes.max(peak));
        }
        process.0.recorder.record(EventKind::Executables { process: process.id(), usage });
        process.0.recorder.record(EventKind::ProcessExited(exit.clone()));
        process.0.life.send_modify(|life| life.exit = Some(exit));
        self.announce_first_line();
    }

    fn finish(mut self) {
        let process = self.process.clone();
        process.0.keeper.lock().take();
        if !self.keeper.process.wait().is_ok_and(|status| status.success()) {
            // Somebody killed the keeper, so we clean up in its place.
            process.members().iter().for_each(|member| member.signal(Signal::SIGKILL));
        }
        if !process.has_exited() {
            self.record_exit(Ending { signal: Some(Signal::SIGKILL as i32), ..Ending::default() });
        }
        process.0.life.send_modify(|life| life.gone = true);
    }
}
