//! The threads of Rust, C and other native code, unwound by the tables that exceptions use.

mod module;
mod unwind;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use stacks::{Dump, Frame, Group, Language, Stack, Unreadable};

use self::module::Module;
use super::{
    InspectedProcess, Opened, StackSource, Threads,
    remote::{self, Block, Mapping, Memory, Registers, Thread},
};

const MOST_STACK_BYTES: u64 = 1 << 20;
const MOST_FRAMES: usize = 256;
const MOST_THREADS: usize = 1000;

struct Native {
    pid: i32,
    memory: Memory,
    executable: PathBuf,
    mappings: Vec<Mapping>,
    /// None for a file that cannot be read.
    modules: HashMap<PathBuf, Option<Module>>,
    frames: HashMap<u64, Vec<Frame>>,
}

pub fn open(subject: &InspectedProcess) -> Opened {
    if subject.is_emulated {
        return Err(Unreadable::Emulated);
    }
    let (pid, executable) = (subject.member.pid, subject.executable.clone());
    let (memory, modules, frames) = (Memory::open(pid)?, HashMap::new(), HashMap::new());
    Ok(Box::new(Native { pid, memory, executable, mappings: Vec::new(), modules, frames }))
}

impl StackSource for Native {
    fn read(&mut self, which: Threads) -> Result<Dump, Unreadable> {
        // Threads and libraries come and go.
        self.mappings = remote::mappings(self.pid);
        let mut threads = remote::threads(self.pid);
        if threads.is_empty() {
            return Err(Unreadable::Exited);
        }
        threads.retain(|thread| thread.is_running || which == Threads::All);
        threads.sort_by_key(|thread| !thread.is_running);
        let mut groups = Vec::new();
        for thread in threads.iter().take(MOST_THREADS) {
            if let Some((registers, stack)) = self.snapshot(thread)? {
                groups.push(Group::thread(thread.id as u64, thread.is_running, self.walk(registers, &stack)));
            }
        }
        Ok(Dump { is_cut_short: threads.len() > MOST_THREADS, ..Dump::new(Language::Native, groups) })
    }
}

impl Native {
    fn snapshot(&self, thread: &Thread) -> Result<Option<(Registers, Block)>, Unreadable> {
        let (memory, mappings) = (&self.memory, &self.mappings);
        let copy = |registers: &Registers| {
            let sp = registers.numbered[Registers::STACK]?;
            let length = mapping_at(mappings, sp)?.addresses.end - sp;
            Some((*registers, memory.block(sp, length.min(MOST_STACK_BYTES))?))
        };
        match remote::waiting_registers(self.pid, thread.id) {
            Some(registers) => Ok(copy(&registers)),
            None => remote::pause(self.pid, thread.id, copy).map(Option::flatten),
        }
    }

    fn walk(&mut self, mut registers: Registers, stack: &Block) -> Stack {
        let (mut frames, mut address) = (Vec::new(), registers.pc);
        while frames.len() < MOST_FRAMES && mapping_at(&self.mappings, address).is_some() {
            self.load_module(address);
            let file = mapping_at(&self.mappings, address).and_then(|mapping| mapping.file.as_ref());
            let module = file.and_then(|file| self.modules.get(file)?.as_ref());
            let look_up = || module.map(|module| module.frames(address)).unwrap_or_default();
            frames.extend_from_slice(self.frames.entry(address).or_insert_with(look_up));
            let Some(caller) = unwind::caller(module, address, &registers, stack) else { break };
            // A return address is after its call, and may be in the next line or function.
            (registers, address) = (caller, caller.pc - 1);
        }
        Stack(frames)
    }

    fn load_module(&mut self, address: u64) {
        let Some(file) = mapping_at(&self.mappings, address).and_then(|mapping| mapping.file.as_ref()) else { return };
        let load = || {
            let is_start =
                |it: &&Mapping| it.file.as_ref() == Some(file) && it.offset == 0 && it.addresses.start <= address;
            let is_executable = *file == self.executable;
            // These paths work in a container too, and the first even if the file has been replaced.
            let path = if is_executable { "exe".into() } else { Path::new("root").join(file.strip_prefix("/").ok()?) };
            let start = self.mappings.iter().rfind(is_start)?.addresses.start;
            Module::open(&Path::new(&format!("/proc/{}", self.pid)).join(path), file, start, is_executable)
        };
        if !self.modules.contains_key(file) {
            let module = load();
            self.modules.insert(file.clone(), module);
        }
    }
}

fn mapping_at(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
    let next = mappings.partition_point(|mapping| mapping.addresses.end <= address);
    mappings.get(next).filter(|mapping| mapping.addresses.contains(&address))
}
