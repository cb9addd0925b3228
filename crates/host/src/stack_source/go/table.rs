//! Go's table of functions, `pclntab`, which stripping leaves: names, lines, inlined calls and frame sizes.

use std::borrow::Cow;

use stacks::Frame;

use super::layout::Layout;
use crate::stack_source::remote::{Image, half_word, word};

/// Offsets in a function's record.
const NAME: usize = 4;
const FRAME_SIZES: usize = 16;
const FILES: usize = 20;
const LINES: usize = 24;
const TABLE_COUNT: usize = 28;
const COMPILATION_UNIT: usize = 32;
/// The places of inlining's two tables among a function's.
const INLINED_INDEXES: usize = 2;
const INLINED_CALLS: usize = 3;
const IS_OUTERMOST: u8 = 1;
const DEEPEST_INLINING: usize = 200;

/// Addresses are the process's, unless they are said to be as linked.
pub struct Table {
    image: Image,
    /// As linked.
    header: u64,
    /// As linked.
    function_data: u64,
    text: u64,
    has_start_lines: bool,
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    table: &'a Table,
    record: &'a [u8],
    pub entry: u64,
}

#[derive(Clone, Copy)]
enum Part {
    Names = 32,
    Units = 40,
    Files = 48,
    Values = 56,
    Functions = 64,
}

impl Table {
    /// Whether this layout's table begins at an address as linked.
    pub fn begins_at(image: &Image, address: u64, layout: &Layout) -> bool {
        let magic = if layout.has_start_lines { 0xf1 } else { 0xf0 };
        image.at(address).is_some_and(|bytes| bytes.starts_with(&[magic, 0xff, 0xff, 0xff, 0, 0]))
    }

    pub fn new(image: Image, header: u64, function_data: u64, text: u64, layout: &Layout) -> Self {
        Self { image, header, function_data, text, has_start_lines: layout.has_start_lines }
    }

    /// The size of the smallest instruction: 1 on x86_64, and 4 on aarch64.
    pub fn instruction_bytes(&self) -> u64 {
        self.image.at(self.header).and_then(|header| header.get(6)).map_or(1, |bytes| u64::from(*bytes))
    }

    fn part(&self, part: Part) -> Option<&[u8]> {
        let all = self.image.at(self.header)?;
        all.get(word(all, part as usize)? as usize..)
    }

    /// Each function's offset in the code and that of its record, and then the end of the code.
    fn index(&self) -> Option<&[[u8; 8]]> {
        let count = word(self.image.at(self.header)?, 8)? as usize;
        self.part(Part::Functions)?.as_chunks().0.get(..=count)
    }

    pub fn end_of_code(&self) -> Option<u64> {
        Some(self.text + u64::from(half_word(self.index()?.last()?, 0)?))
    }

    pub fn function(&self, pc: u64) -> Option<Function<'_>> {
        let (index, offset) = (self.index()?, u32::try_from(pc.checked_sub(self.text)?).ok()?);
        let next = index.partition_point(|entry| half_word(entry, 0) <= Some(offset));
        let entry = index.get(next.checked_sub(1)?).filter(|_| next < index.len())?;
        let record = self.part(Part::Functions)?.get(half_word(entry, 4)? as usize..)?;
        Some(Function { table: self, record, entry: self.text + u64::from(half_word(entry, 0)?) })
    }

    fn string(&self, part: Part, offset: u32) -> Option<Cow<'_, str>> {
        let bytes = self.part(part)?.get(offset as usize..)?;
        Some(String::from_utf8_lossy(&bytes[..memchr::memchr(0, bytes)?]))
    }
}

impl<'a> Function<'a> {
    pub fn name(&self) -> Option<Cow<'a, str>> {
        self.table.string(Part::Names, half_word(self.record, NAME)?)
    }

    /// Where the fixed fields end, and the offsets of its tables begin.
    fn fixed_bytes(&self) -> usize {
        if self.table.has_start_lines { 44 } else { 40 }
    }

    /// Nothing calls it: a stack ends with it.
    pub fn is_outermost(&self) -> bool {
        self.record.get(self.fixed_bytes() - 3).is_some_and(|flags| flags & IS_OUTERMOST != 0)
    }

    /// How far it has moved the stack pointer by `pc`.
    pub fn frame_size(&self, pc: u64) -> Option<u64> {
        self.value(FRAME_SIZES, pc).map(u64::from)
    }

    /// The calls that were inlined at `pc`, the innermost first, and then the function itself.
    pub fn frames(&self, mut pc: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        while let Some((name, caller)) = self.inlined_call(pc).filter(|_| frames.len() < DEEPEST_INLINING) {
            frames.push(self.frame(&name, pc));
            pc = caller;
        }
        frames.push(self.frame(&self.name().unwrap_or_default(), pc));
        frames
    }

    /// Go names a `go` statement for the function that it was compiled into.
    pub fn frame(&self, name: &str, pc: u64) -> Frame {
        let file = || {
            let index = half_word(self.record, COMPILATION_UNIT)?.checked_add(self.value(FILES, pc)?)?;
            self.table.string(Part::Files, half_word(self.table.part(Part::Units)?, index as usize * 4)?)
        };
        // The type arguments of a generic function are the compiler's shapes, which say little and are long.
        let name = match name.find('[').zip(name.rfind(']')).filter(|(open, close)| open < close) {
            Some((open, close)) => Cow::from(format!("{}[...]{}", &name[..open], &name[close + 1..])),
            None => name.into(),
        };
        Frame::go(&name, &file().unwrap_or("?".into()), self.value(LINES, pc).unwrap_or(0))
    }

    /// The name of the function that was inlined at `pc`, and an address that stands for its call.
    fn inlined_call(&self, pc: u64) -> Option<(Cow<'a, str>, u64)> {
        let (fixed, tables) = (self.fixed_bytes(), half_word(self.record, TABLE_COUNT)? as usize);
        let data_count = usize::from(*self.record.get(fixed - 1)?);
        (tables > INLINED_INDEXES && data_count > INLINED_CALLS).then_some(())?;
        let index = self.value(fixed + INLINED_INDEXES * 4, pc)? as usize;
        let calls =
            half_word(self.record, fixed + (tables + INLINED_CALLS) * 4).filter(|offset| *offset != u32::MAX)?;
        let (size, name) = if self.table.has_start_lines { (16, 4) } else { (20, 12) };
        let call = self.table.image.at(self.table.function_data + u64::from(calls))?.get(index * size..)?;
        Some((
            self.table.string(Part::Names, half_word(call, name)?)?,
            self.entry + u64::from(half_word(call, name + 4)?),
        ))
    }

    /// Looks `pc` up in the table whose offset is at `field`: pairs of a change of value and a length of code. None for
    /// a negative value, which means that there is none.
    fn value(&self, field: usize, pc: u64) -> Option<u32> {
        let offset = half_word(self.record, field).filter(|offset| *offset != 0)?;
        let mut bytes = self.table.part(Part::Values)?.get(offset as usize..)?;
        let (mut value, mut end, unit) = (-1_i64, self.entry, self.table.instruction_bytes());
        while end <= pc {
            let change = varint(&mut bytes).filter(|change| *change != 0 || end == self.entry)?;
            value += i64::from(change >> 1) ^ -i64::from(change & 1);
            end += u64::from(varint(&mut bytes)?) * unit;
        }
        value.try_into().ok()
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    prost::encoding::decode_varint(bytes).ok()?.try_into().ok()
}
