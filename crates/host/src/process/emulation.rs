//! Running a binary of another architecture than the machine's.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use model::{Limits, Os, Target};

use super::binary;

/// How many times longer the time limits of an emulated run are. A round allowance, not a measurement.
const SLOWDOWN: u32 = 10;

/// Where a run really happens.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    pub target: Target,
    /// A provider, or the harness itself, runs under an emulator.
    pub emulated: bool,
}

impl Platform {
    /// For a run with providers of these targets. A foreign one decides.
    pub fn of(providers: &[Target]) -> Self {
        let foreign = providers.iter().find(|target| **target != machine());
        let target = *foreign.or(providers.first()).unwrap_or(&Target::OWN);
        Self { target, emulated: foreign.is_some() || Target::OWN != machine() }
    }

    pub fn scale(self, limits: &mut Limits) {
        if self.emulated {
            let Limits { deadline, start, setup, stall, spin, exit, .. } = limits;
            [deadline, start, setup, stall, spin, exit]
                .into_iter()
                .for_each(|time| *time = time.saturating_mul(SLOWDOWN));
        }
    }
}

/// What the machine runs natively, which is not what we were built for if we are emulated ourselves.
pub fn machine() -> Target {
    // qemu-user resolves /proc/self/exe to its guest, but lets this path through to itself.
    static MACHINE: LazyLock<Option<Target>> = LazyLock::new(|| binary::target(Path::new("/proc/thread-self/exe")));
    MACHINE.unwrap_or(Target::OWN)
}

/// The command that runs `program` here: itself, after an emulator if it needs one.
pub fn command(program: &Path) -> io::Result<Vec<OsString>> {
    let mut command = binary::target(program).map_or(Ok(Vec::new()), emulator)?;
    command.push(program.into());
    Ok(command)
}

/// What to put before a binary for `target`. Nothing if the system runs it unaided.
pub fn emulator(target: Target) -> io::Result<Vec<OsString>> {
    let machine = machine();
    let refuse = |advice: &str| io::Error::other(format!("it is built for {target}, and this is {machine}{advice}"));
    if target.os != machine.os {
        return Err(refuse(""));
    }
    // macOS brings in Rosetta by itself.
    if target == machine || machine.os == Os::MacOs {
        return Ok(Vec::new());
    }
    let name = format!("qemu-{}", target.arch);
    let ours = || std::fs::read_link("/proc/thread-self/exe").ok().filter(|_| target == Target::OWN);
    let Some(qemu) = ours().or_else(|| which::which(&name).or_else(|_| which::which(format!("{name}-static"))).ok())
    else {
        let is_registered = Path::new("/proc/sys/fs/binfmt_misc").join(&name).exists();
        let advice = format!(": install {name}, which is in the package qemu-user");
        return if is_registered { Ok(Vec::new()) } else { Err(refuse(&advice)) };
    };
    // Where Debian's cross packages put the libraries that a dynamically linked binary needs.
    let usual = || Some(PathBuf::from(format!("/usr/{}-linux-gnu", target.arch))).filter(|folder| folder.is_dir());
    let libraries = env::var_os("QEMU_LD_PREFIX").or_else(|| usual().map(Into::into));
    Ok([qemu.into()].into_iter().chain(libraries.into_iter().flat_map(|folder| ["-L".into(), folder])).collect())
}
