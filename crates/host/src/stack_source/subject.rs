//! The process to be read, and which language it runs.

use std::path::{Path, PathBuf};

use stacks::Language;

use crate::process::{Member, Process, binary, system};

pub struct InspectedProcess {
    pub member: Member,
    /// The process whose tree it is in, if we started that. Its output can then be read.
    pub started: Option<Process>,
    pub language: Language,
    /// Its executable, as the process itself names it. Under an emulator, the one that is emulated.
    pub executable: PathBuf,
    pub is_emulated: bool,
}

impl InspectedProcess {
    pub(crate) fn new(member: &Member, started: Option<&Process>) -> Self {
        let (pid, arguments) = (member.pid, member.arguments());
        // Another user's executable cannot be seen, but its command line can.
        let named = || arguments.first().map(|first| which::which(first).unwrap_or_else(|_| first.into()));
        let own = system::executable(pid).or_else(named).unwrap_or_default();
        let is_emulated = file_name(&own).starts_with("qemu-");
        let guest = || {
            let mut files = arguments.iter().filter_map(|word| system::folder(pid)?.join(word).canonicalize().ok());
            files.find(|file| !file_name(file).starts_with("qemu-") && binary::target(file).is_some())
        };
        let executable = is_emulated.then(guest).flatten().unwrap_or(own);
        let (member, started) = (member.clone(), started.cloned());
        let mut subject = Self { member, started, language: Language::Native, executable, is_emulated };
        subject.language = match file_name(&subject.executable).as_str() {
            name if name.starts_with("python") => Language::Python,
            name if name.starts_with("node") && !binary::is_go(&subject.file()) => Language::Node,
            // Asking a JVM takes a signal, so one that we did not start is read as native code.
            "java" if subject.started.is_some() => Language::Java,
            _ if binary::is_go(&subject.file()) => Language::Go,
            _ => Language::Native,
        };
        subject
    }

    /// Where we can open its executable, even if that has been deleted or is in a container.
    pub fn file(&self) -> PathBuf {
        let link = PathBuf::from(format!("/proc/{}/exe", self.member.pid));
        if !self.is_emulated && link.exists() { link } else { self.executable.clone() }
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}
