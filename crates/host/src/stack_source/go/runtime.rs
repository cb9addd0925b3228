//! Finding the runtime's variables in a Go process that has no symbols, and reading its goroutines' records.

use std::ops::Range;

use stacks::Unreadable;

use super::{
    BuildInfo,
    layout::{GOROUTINE_BYTES, Layout, SAVED_PC, SAVED_SP, SELF, STACK_HIGH, STACK_LOW, THREAD},
    table::Table,
};
use crate::stack_source::{
    InspectedProcess,
    remote::{self, Image, Memory, half_word, word},
};

/// Indexes among the words of `runtime.moduledata`. Each of the last two is followed by its end.
const END_OF_CODE: usize = 21;
const TEXT: usize = 22;
const DATA: usize = 26;
const BSS: usize = 28;
const MODULE_WORDS: usize = 48;
const SCAN_BYTES: u64 = 64 << 10;
const MOST_GOROUTINES: u64 = 1 << 26;
/// The second of `runtime.waitReasonStrings`, and the third.
const FIRST_REASONS: [&str; 2] = ["GC assist marking", "IO wait"];
const MOST_REASONS: u64 = 64;
/// Set in a status while the collector scans the stack.
const BEING_SCANNED: u32 = 0x1000;

pub struct Runtime {
    pub memory: Memory,
    pub layout: Layout,
    pub table: Table,
    /// The address of the slice `runtime.allgs`.
    all_goroutines: u64,
    wait_reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Runnable,
    Running,
    Syscall,
    /// With the number of its reason.
    Waiting(u8),
    CopyingStack,
    Preempted,
}

/// What is read of a `runtime.g`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goroutine {
    pub id: u64,
    pub status: Status,
    pub stack: Range<u64>,
    /// The address of its `runtime.m`, if it has one.
    pub thread: u64,
    /// Where it left off. It is out of date while it runs.
    pub saved: Position,
    pub creator: u64,
    pub start: u64,
    /// On the monotonic clock, or 0.
    pub waiting_since_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub pc: u64,
    pub sp: u64,
    /// Arm's link register, if it may hold the return address.
    pub lr: Option<u64>,
}

impl Runtime {
    pub fn find(subject: &InspectedProcess) -> Result<Self, Unreadable> {
        let memory = Memory::open(subject.member.pid)?;
        let image = Image::open(&subject.file());
        let image = image.map_err(|error| Unreadable::Failed(format!("its executable cannot be read ({error})")))?;
        let version = BuildInfo::read(&image).map_or_else(|| "this version of Go".into(), |build| build.go);
        let layout = Layout::of(&version).ok_or_else(|| Unreadable::UnknownGo(version.clone()))?;
        Self::locate(subject, memory, image, layout).ok_or_else(|| match subject.member.is_alive() {
            true => Unreadable::Failed(format!("its memory is not laid out as {version} does once it has started")),
            false => Unreadable::Exited,
        })
    }

    /// Everything that is found is checked against something else, so a layout that differs is refused.
    fn locate(subject: &InspectedProcess, memory: Memory, image: Image, layout: Layout) -> Option<Self> {
        let slide = remote::load_address(subject.member.pid, &subject.executable)?.wrapping_sub(image.base());
        let section = image.section(&[".go.module", "__go_module", ".noptrdata", "__noptrdata"])?;
        let module = scan(&memory, section.start.wrapping_add(slide)..section.end.wrapping_add(slide), 4, |words| {
            // It begins with the table's address, and a full slice of the names that follow the table's header.
            let has_shape = words[1].wrapping_sub(words[0]) < 4096 && words[2] > 0 && words[2] == words[3];
            has_shape && Table::begins_at(&image, words[0].wrapping_sub(slide), &layout)
        })?;
        let module = words(&memory.block(module, MODULE_WORDS as u64 * 8)?.bytes);
        let [header, function_data] = [module[0], module[layout.function_data]].map(|at| at.wrapping_sub(slide));
        let wait_reasons = wait_reasons(&memory, module[DATA]..module[DATA + 1])?;
        let table = Table::new(image, header, function_data, module[TEXT], &layout);
        (table.end_of_code()?.abs_diff(module[END_OF_CODE]) < 64).then_some(())?;

        let mut runtime = Self { memory, layout, table, all_goroutines: 0, wait_reasons };
        runtime.all_goroutines = scan(&runtime.memory, module[BSS]..module[BSS + 1], 3, |slice| {
            (1..=slice[2]).contains(&slice[1]) && slice[2] < MOST_GOROUTINES && runtime.is_list(slice[0], slice[1])
        })?;
        Some(runtime)
    }

    /// Whether this is a list of goroutines, each of which points to itself, that begins with the main one.
    fn is_list(&self, list: u64, length: u64) -> bool {
        let entry = |index: u64| {
            let address = self.memory.word(list.checked_add(index * 8)?)?;
            (self.memory.word(address.checked_add(SELF as u64)?)? == address).then_some(address)
        };
        let is_main = |main: Goroutine| {
            let start = self.table.function(main.start).and_then(|function| function.name());
            main.id == 1 && start.is_some_and(|name| name == "runtime.main")
        };
        // The very last may still be being made.
        entry(0).and_then(|first| self.goroutine(first)).is_some_and(is_main) && entry(length / 2).is_some()
    }

    /// The address of every record, those of goroutines that have ended included.
    pub fn addresses(&self) -> Result<Vec<u64>, Unreadable> {
        let read = || {
            let slice = || self.memory.block(self.all_goroutines, 24).map(|slice| words(&slice.bytes));
            let before = slice().filter(|slice| slice[1] < MOST_GOROUTINES)?;
            let list = self.memory.block(before[0], before[1] * 8)?;
            // The list moves when it grows.
            (slice()?[0] == before[0]).then(|| words(&list.bytes))
        };
        (0..3).find_map(|_| read()).ok_or(Unreadable::Exited)
    }

    /// None if it has ended or has not begun.
    pub fn goroutine(&self, address: u64) -> Option<Goroutine> {
        let (mut record, layout) = ([0; GOROUTINE_BYTES], &self.layout);
        self.memory.read(address, &mut record).then_some(())?;
        let field = |offset| word(&record, offset).unwrap_or(0);
        let status = match half_word(&record, layout.status)? & !BEING_SCANNED {
            1 => Status::Runnable,
            2 => Status::Running,
            3 => Status::Syscall,
            // The second is a wait that the collector has found can never end.
            4 | 10 => Status::Waiting(record[layout.status + 32]),
            8 => Status::CopyingStack,
            9 => Status::Preempted,
            _ => return None,
        };
        let saved = match field(layout.syscall_sp) {
            0 => Position { pc: field(SAVED_PC), sp: field(SAVED_SP), lr: Some(field(layout.saved_lr)) },
            sp => Position { pc: field(layout.syscall_sp + 8), sp, lr: None },
        };
        (field(SELF) == address).then(|| Goroutine {
            id: field(layout.status + 8),
            status,
            stack: field(STACK_LOW)..field(STACK_HIGH),
            thread: field(THREAD),
            saved,
            creator: field(layout.creator),
            start: field(layout.creator + 16),
            waiting_since_ns: field(layout.status + 24),
        })
    }

    /// The goroutine that a thread is running, from its `runtime.m`.
    pub fn current_goroutine(&self, thread: u64) -> Option<Goroutine> {
        let address = self.memory.word(thread.checked_add(self.layout.thread_id + 120)?)?;
        self.goroutine(address).filter(|goroutine| goroutine.thread == thread)
    }

    /// In the words of Go's own dump.
    pub fn state(&self, status: Status) -> &str {
        match status {
            Status::Runnable => "runnable",
            Status::Running => "running",
            Status::Syscall => "syscall",
            Status::CopyingStack => "copystack",
            Status::Preempted => "preempted",
            Status::Waiting(reason) => {
                let reason = usize::from(reason).checked_sub(1).and_then(|index| self.wait_reasons.get(index));
                reason.map_or("waiting", String::as_str)
            }
        }
    }
}

/// The runtime's own names for its waits, from the second on. Their numbers differ from version to version.
fn wait_reasons(memory: &Memory, data: Range<u64>) -> Option<Vec<String>> {
    let string = |header: &[u64]| String::from_utf8(memory.block(header[0], header[1].min(200))?.bytes).ok();
    let first = scan(memory, data, 4, |words| {
        let headers = || words.chunks(2).zip(FIRST_REASONS);
        headers().all(|(header, text)| header[1] == text.len() as u64)
            && headers().all(|(header, text)| string(header).is_some_and(|found| found == text))
    })?;
    let headers = (0..MOST_REASONS).map_while(|index| memory.block(first + index * 16, 16));
    Some(headers.map(|header| string(&words(&header.bytes)).unwrap_or_default()).collect())
}

/// The first address in `range` at which `width` words pass the test.
fn scan(memory: &Memory, range: Range<u64>, width: usize, test: impl Fn(&[u64]) -> bool) -> Option<u64> {
    (range.start.next_multiple_of(8)..range.end).step_by(SCAN_BYTES as usize).find_map(|start| {
        let block = memory.block(start, (SCAN_BYTES + width as u64 * 8).min(range.end - start))?;
        words(&block.bytes).windows(width).position(&test).map(|index| start + index as u64 * 8)
    })
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
}
