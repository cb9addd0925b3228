//! An executable or library, read from its file so that none of it has to be paged into the process.

use std::{fs::File, ops::Range, path::Path};

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment};

pub struct Image {
    map: Mmap,
    /// Each one's address as linked, and its place in the file.
    segments: Vec<(u64, Range<u64>)>,
}

impl Image {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        // SAFETY: a file that is being executed is replaced rather than changed, or its own process would crash.
        let map = unsafe { Mmap::map(&File::open(path)?) }?;
        let segments = object::File::parse(&*map)?
            .segments()
            .map(|segment| (segment.address(), segment.file_range()))
            .filter(|(_, (_, size))| *size > 0)
            .map(|(address, (start, size))| (address, start..start.saturating_add(size)))
            .collect();
        Ok(Self { map, segments })
    }

    pub fn object(&self) -> object::File<'_> {
        object::File::parse(&*self.map).expect("it was parsed when it was opened")
    }

    /// The addresses, as linked, of the first of these sections that it has.
    pub fn section(&self, names: &[&str]) -> Option<Range<u64>> {
        let object = self.object();
        let section = names.iter().find_map(|name| object.section_by_name(name))?;
        Some(section.address()..section.address().checked_add(section.size())?)
    }

    /// The address, as linked, of the file's first byte.
    pub fn base(&self) -> u64 {
        self.segments.first().map_or(0, |(address, range)| address.wrapping_sub(range.start))
    }

    /// From an address as linked to the end of its segment.
    pub fn at(&self, address: u64) -> Option<&[u8]> {
        self.segments.iter().find_map(|(start, range)| {
            let offset = range.start.checked_add(address.checked_sub(*start)?).filter(|offset| *offset < range.end)?;
            self.map.get(offset as usize..range.end as usize)
        })
    }
}
