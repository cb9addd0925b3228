//! A JVM's threads, through the `jcmd` of its own JDK.

use std::{
    io::{self, Read, Seek},
    path::PathBuf,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use stacks::{Dump, Unreadable, parse};

use super::{InspectedProcess, Opened, StackSource, Threads};

/// `jcmd` is itself a JVM, and it waits for ever for one that never reaches a safepoint.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);

struct Jvm {
    jcmd: PathBuf,
    pid: i32,
}

pub fn open(subject: &InspectedProcess) -> Opened {
    Ok(Box::new(Jvm { jcmd: subject.executable.with_file_name("jcmd"), pid: subject.member.pid }))
}

impl StackSource for Jvm {
    fn read(&mut self, _: Threads) -> Result<Dump, Unreadable> {
        let failed = |cause: String| Unreadable::Failed(format!("{}: {cause}", self.jcmd.display()));
        let dump = parse::java::dump(&self.print_threads().map_err(|error| failed(error.to_string()))?);
        if dump.groups.is_empty() { Err(failed("it printed no threads".into())) } else { Ok(dump) }
    }
}

impl Jvm {
    fn print_threads(&self) -> io::Result<String> {
        let (mut output, began) = (tempfile::tempfile()?, Instant::now());
        let mut command = Command::new(&self.jcmd);
        command.arg(self.pid.to_string()).arg("Thread.print").stdin(Stdio::null()).stderr(Stdio::null());
        let mut jcmd = command.stdout(output.try_clone()?).spawn()?;
        while jcmd.try_wait()?.is_none() {
            if began.elapsed() > LONGEST_WAIT {
                jcmd.kill()?;
            }
            sleep(POLL);
        }
        let mut text = Vec::new();
        output.rewind()?;
        output.read_to_end(&mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}
