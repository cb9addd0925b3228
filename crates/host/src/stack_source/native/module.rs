//! An executable or library in a process, and the names of its functions.

use std::{borrow::Cow, ops::Range, path::Path};

use addr2line::Loader;
use object::{Object, ObjectSymbol, SymbolIndex, SymbolKind};
use stacks::{Author, Frame};

use super::unwind::Tables;
use crate::stack_source::remote::Image;

pub struct Module {
    pub image: Image,
    /// From an address as linked to the process's.
    pub slide: u64,
    pub tables: Option<Tables>,
    name: String,
    /// By address, as linked.
    functions: Vec<(Range<u64>, SymbolIndex)>,
    /// Stripping leaves only the symbols that are exported.
    is_stripped: bool,
    /// What its frames count as, if their names cannot be trusted to tell.
    author: Option<Author>,
    lines: Option<Loader>,
}

impl Module {
    /// `path` opens the file that the process knows as `file`, and whose first byte it has at `start`.
    pub fn open(path: &Path, file: &Path, start: u64, is_executable: bool) -> Option<Self> {
        let image = Image::open(path).ok()?;
        let object = image.object();
        let is_stripped = object.symbol_table().is_none();
        let mut functions: Vec<_> = (if is_stripped { object.dynamic_symbols() } else { object.symbols() })
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
            .map(|symbol| (symbol.address()..symbol.address().saturating_add(symbol.size()), symbol.index()))
            .collect();
        functions.sort_unstable_by_key(|(addresses, _)| addresses.start);
        let is_system = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|folder| file.starts_with(folder));
        let author = match is_executable {
            true => is_stripped.then_some(Author::Library),
            false => Some(if is_system { Author::Runtime } else { Author::Library }),
        };
        let has_lines = is_executable && object.has_debug_symbols();
        Some(Self {
            slide: start.wrapping_sub(image.base()),
            tables: Tables::find(&image),
            name: file.file_name()?.to_string_lossy().into_owned(),
            lines: has_lines.then(|| Loader::new(path).ok()).flatten(),
            image,
            functions,
            is_stripped,
            author,
        })
    }

    /// The calls that were inlined at an address of the process, if those are known, and then its function.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let linked = address.wrapping_sub(self.slide);
        let mut frames = Vec::new();
        let mut calls = self.lines.as_ref().and_then(|lines| lines.find_frames(linked).ok());
        while let Some(call) = calls.as_mut().and_then(|calls| calls.next().ok().flatten()) {
            let name = call.function.as_ref().and_then(|function| function.demangle().ok());
            let place = call.location.and_then(|place| place.file.zip(place.line));
            frames.extend(name.map(|name| self.frame(&name, place)));
        }
        if frames.is_empty() {
            let unnamed = || Frame {
                author: self.author.unwrap_or(Author::Runtime),
                ..self.frame(&format!("{linked:#x}"), None)
            };
            frames.push(self.symbol(linked).map_or_else(unnamed, |name| self.frame(&name, None)));
        }
        frames
    }

    fn frame(&self, function: &str, place: Option<(&str, u32)>) -> Frame {
        let (file, line) = place.unwrap_or((&self.name, 0));
        let author = self.author.unwrap_or_else(|| Author::of_native(function, file));
        Frame { author, function: function.into(), file: file.into(), line }
    }

    fn symbol(&self, linked: u64) -> Option<String> {
        let next = self.functions.partition_point(|(addresses, _)| addresses.start <= linked);
        let (_, index) =
            self.functions.get(next.checked_sub(1)?).filter(|(addresses, _)| addresses.contains(&linked))?;
        let object = self.image.object();
        let table = if self.is_stripped { object.dynamic_symbol_table() } else { object.symbol_table() }?;
        let name = object::ObjectSymbolTable::symbol_by_index(&table, *index).ok()?.name().ok()?;
        Some(addr2line::demangle_auto(Cow::from(name), None).into_owned())
    }
}
