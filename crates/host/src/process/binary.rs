//! What an executable's header says about it.

use std::{fs::File, io::Read, os::unix::fs::FileExt, path::Path};

use model::{Arch, Os, Target};

use super::output::find;

const ELF64_LITTLE_ENDIAN: &[u8] = b"\x7fELF\x02\x01";
const MACH_O_64: &[u8] = b"\xcf\xfa\xed\xfe";
/// Room for Mach-O's load commands, or for ELF's section names.
const HEAD_BYTES: u64 = 32 << 10;

/// None for a script, a binary for several architectures, or one that we do not know.
pub fn target(path: &Path) -> Option<Target> {
    let (_, head) = open(path)?;
    let (os, machine) = match head.starts_with(MACH_O_64) {
        true => (Os::MacOs, number(&head, 4, 4)?),
        false => (Os::Linux, number(&head, 0x12, 2).filter(|_| head.starts_with(ELF64_LITTLE_ENDIAN))?),
    };
    match (os, machine) {
        (Os::Linux, 62) | (Os::MacOs, 0x0100_0007) => Some(Target { arch: Arch::X86_64, os }),
        (Os::Linux, 183) | (Os::MacOs, 0x0100_000c) => Some(Target { arch: Arch::Aarch64, os }),
        _ => None,
    }
}

/// Whether Go's linker made it, going by the names of its sections, which stripping leaves.
pub fn is_go(path: &Path) -> bool {
    let has_section = |(file, head): (File, Vec<u8>)| {
        let names = if head.starts_with(MACH_O_64) { head } else { elf_section_names(&file, &head)? };
        ["gopclntab", "go.buildinfo", "go_buildinfo"].iter().find_map(|name| find(&names, name.as_bytes()))
    };
    open(path).and_then(has_section).is_some()
}

fn open(path: &Path) -> Option<(File, Vec<u8>)> {
    // Opening anything else, such as a named pipe, may block.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let mut head = Vec::new();
    (&file).take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    Some((file, head))
}

fn elf_section_names(file: &File, head: &[u8]) -> Option<Vec<u8>> {
    let read = |at: u64, length: u64| {
        let mut bytes = vec![0; length.min(HEAD_BYTES) as usize];
        file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
    };
    head.starts_with(ELF64_LITTLE_ENDIAN).then_some(())?;
    let (table, entry_size, index) = (number(head, 0x28, 8)?, number(head, 0x3a, 2)?, number(head, 0x3e, 2)?);
    let entry = read(table.checked_add(entry_size * index)?, entry_size)?;
    read(number(&entry, 0x18, 8)?, number(&entry, 0x20, 8)?)
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    Some(bytes.get(at..at + width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}
