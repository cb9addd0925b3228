//! Another process's memory, threads and executable files.

mod image;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
#[cfg(target_os = "linux")]
mod pause;

pub use image::Image;
pub use os::*;
#[cfg(target_os = "linux")]
pub use pause::{pause, waiting_registers};

pub struct Thread {
    pub id: i32,
    /// On a CPU, or waiting only for one.
    pub is_running: bool,
}

/// A thread's registers, as far as they are known.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub pc: u64,
    /// By their numbers in DWARF.
    pub numbered: [Option<u64>; 32],
}

impl Registers {
    const IS_ARM: bool = cfg!(target_arch = "aarch64");
    pub const STACK: usize = if Self::IS_ARM { 31 } else { 7 };
    pub const FRAME: usize = if Self::IS_ARM { 29 } else { 6 };
    /// Only Arm has it.
    pub const LINK: usize = 30;
    /// Where Go code keeps the current goroutine.
    pub const GOROUTINE: usize = if Self::IS_ARM { 28 } else { 14 };
}

/// A copy of a part of the memory.
#[derive(Default)]
pub struct Block {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Block {
    pub fn word(&self, address: u64) -> Option<u64> {
        word(&self.bytes, usize::try_from(address.checked_sub(self.start)?).ok()?)
    }
}

impl Memory {
    /// None unless all of it is mapped.
    pub fn block(&self, start: u64, length: u64) -> Option<Block> {
        let mut bytes = vec![0; length as usize];
        self.read(start, &mut bytes).then_some(Block { start, bytes })
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    }
}

pub fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub fn half_word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
