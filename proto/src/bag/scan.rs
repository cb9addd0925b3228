//! One pass over a bag for everything that the harness wants to know about each message.

use super::{
    Malformed,
    wire::{Span, ValueKind},
};
use crate::special;

/// The measurements of one bag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scan {
    pub bytes: usize,
    /// Nested objects and arrays. The bag itself is 1.
    pub depth: u32,
    /// Objects, arrays and scalars, the bag included.
    pub nodes: usize,
    pub marks: Marks,
    /// Where the contents of the first deepest object or array start. Its path is spelt out only on demand.
    pub(super) deepest_offset: usize,
}

/// Which special values occur in a bag. A bag without any can be passed on as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub secret: bool,
    pub unknown: bool,
    /// An asset or an archive.
    pub asset: bool,
    pub reference: bool,
    pub output: bool,
    pub byte_string: bool,
    /// A signature that Pulumi does not define.
    pub unrecognised: bool,
}

impl Marks {
    fn note_signature(&mut self, signature: &[u8]) {
        *match std::str::from_utf8(signature).unwrap_or_default() {
            special::SECRET => &mut self.secret,
            special::ASSET | special::ARCHIVE => &mut self.asset,
            special::REFERENCE => &mut self.reference,
            special::OUTPUT => &mut self.output,
            special::BYTE_STRING => &mut self.byte_string,
            _ => &mut self.unrecognised,
        } = true;
    }
}

impl Scan {
    /// Scans encoded bytes. Text is skipped, not checked for UTF-8.
    pub fn of(bag: &[u8]) -> Result<Self, Malformed> {
        let mut scan = Scan { bytes: bag.len(), depth: 1, nodes: 1, ..Scan::default() };
        // What remains of each ancestor, with its depth. One with nothing left is not kept, so a chain needs no memory.
        let mut ancestors = Vec::new();
        let (mut rest, mut is_object, mut depth) = (Span { start: 0, end: bag.len() }, true, 1);
        loop {
            let Some(item) = rest.next_item(bag, is_object)? else {
                match ancestors.pop() {
                    Some(parent) => (rest, is_object, depth) = parent,
                    None => return Ok(scan),
                }
                continue;
            };
            scan.nodes += 1;
            if let ValueKind::String(text) = item.kind {
                if item.key.len() == special::SIGNATURE.len() && item.key.of(bag) == special::SIGNATURE.as_bytes() {
                    scan.marks.note_signature(text.of(bag));
                } else if text.len() == special::UNKNOWN.len() {
                    scan.marks.unknown |= special::UNKNOWNS.iter().any(|unknown| unknown.as_bytes() == text.of(bag));
                }
            } else if let Some(child) = item.kind.contents() {
                if rest.len() > 0 {
                    ancestors.push((rest, is_object, depth));
                }
                (rest, is_object) = child;
                depth += 1;
                if depth > scan.depth {
                    (scan.depth, scan.deepest_offset) = (depth, rest.start);
                }
            }
        }
    }
}
