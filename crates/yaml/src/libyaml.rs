//! Parses YAML with libyaml.
//!
//! Kubernetes's reader descends from libyaml, and both accept more than the standard does: for instance a quote or
//! bracket that closes at the margin, as charts often render it. A stricter parser would refuse working manifests.

use std::{ffi::CStr, mem::MaybeUninit};

use super::{
    Mistake, Span,
    event::{Event, Sink},
};

pub fn parse(text: &str, sink: Sink) -> Result<(), Mistake> {
    let mut parser = Parser::new(text);
    loop {
        match parser.next()? {
            Parsed::Event(event, at) => sink(event, at)?,
            Parsed::Other => {}
            Parsed::End => return Ok(()),
        }
    }
}

enum Parsed {
    Event(Event, Span),
    Other,
    End,
}

struct Parser<'a> {
    text: &'a str,
    /// Owned, and behind a raw pointer because it points to itself.
    raw: *mut unsafe_libyaml::yaml_parser_t,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        let raw = Box::into_raw(Box::<unsafe_libyaml::yaml_parser_t>::new_uninit()).cast();
        // SAFETY: `raw` has room for a parser and never moves, and `text` outlives it.
        unsafe {
            assert!(unsafe_libyaml::yaml_parser_initialize(raw).ok, "libyaml is out of memory");
            unsafe_libyaml::yaml_parser_set_encoding(raw, unsafe_libyaml::YAML_UTF8_ENCODING);
            unsafe_libyaml::yaml_parser_set_input_string(raw, text.as_ptr(), text.len() as u64);
        }
        Self { text, raw }
    }

    fn next(&mut self) -> Result<Parsed, Mistake> {
        let mut event = MaybeUninit::uninit();
        // SAFETY: the parser is initialised. On success so is the event, which is copied before it is deleted.
        unsafe {
            if !unsafe_libyaml::yaml_parser_parse(self.raw, event.as_mut_ptr()).ok {
                return Err(self.mistake());
            }
            let step = copied(event.assume_init_ref());
            unsafe_libyaml::yaml_event_delete(event.as_mut_ptr());
            Ok(step)
        }
    }

    fn mistake(&self) -> Mistake {
        // SAFETY: the parser is initialised, and its messages are null or static C strings.
        let (parser, problem, context) = unsafe {
            let parser = &**self.raw;
            (parser, string(parser.problem.cast()).unwrap_or_default(), string(parser.context.cast()))
        };
        let (at, began) = (place(parser.problem_mark, 1), place(parser.context_mark, 1));
        if parser.error == unsafe_libyaml::YAML_READER_ERROR {
            let before = &self.text[..self.text.floor_char_boundary(parser.problem_offset as usize)];
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() as u32 + 1;
            let at = Span { line: before.split('\n').count() as u32, column, length: 1 };
            return Mistake::new(at, format!("not valid YAML: {problem}"));
        }
        let line = self.text.lines().nth(at.line as usize - 1);
        let context = context.map(|context| format!(" {context} that starts on line {}", began.line));
        let context = context.filter(|context| !context.contains("next token")).unwrap_or_default();
        // At the end of the file there is nothing to show.
        let at = if line.is_none() && !context.is_empty() { began } else { at };
        let help = likely_cause(self.text, at.line as usize, context.contains("flow"));
        Mistake { at, message: format!("not valid YAML: {problem}{context}"), help }
    }
}

/// What people do that makes YAML fail at `line`.
fn likely_cause(text: &str, line: usize, is_between_brackets: bool) -> Option<String> {
    let recent: Vec<_> = (1..).zip(text.lines()).take(line).skip(line.saturating_sub(2)).collect();
    if let Some((number, _)) = recent.iter().find(|(_, line)| line.contains('\u{a0}')) {
        return Some(format!("line {number} has a no-break space, which YAML does not take for a space"));
    }
    let cause = match recent.last()?.1.trim_start_matches(' ') {
        line if line.starts_with('\t') => "indent with spaces, not tabs",
        line if line.starts_with("```") => "remove the Markdown fence",
        _ if recent.iter().any(|(_, line)| line.trim_start().starts_with("//")) => {
            "a comment starts with `#`, not `//`"
        }
        line if line.contains("${") && is_between_brackets => {
            "between [ ] or { }, put quotes around text that holds `${...}`"
        }
        line if line.contains("{{") => "if this is a template, render it first",
        _ => return None,
    };
    Some(cause.to_owned())
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` came from a box, holds an initialised parser, and is not used again.
        unsafe {
            unsafe_libyaml::yaml_parser_delete(self.raw);
            drop(Box::from_raw(self.raw.cast::<MaybeUninit<unsafe_libyaml::yaml_parser_t>>()));
        }
    }
}

/// # Safety
/// `event` is as the parser gave it.
unsafe fn copied(event: &unsafe_libyaml::yaml_event_t) -> Parsed {
    // SAFETY: the type says which field of the union is set. Its strings are null or end in NUL, and a scalar's value
    // is never null and has `length` bytes.
    let copy = unsafe {
        match event.type_ {
            unsafe_libyaml::YAML_SCALAR_EVENT => {
                let scalar = event.data.scalar;
                let text = String::from_utf8_lossy(std::slice::from_raw_parts(scalar.value, scalar.length as usize));
                let is_plain = scalar.style == unsafe_libyaml::YAML_PLAIN_SCALAR_STYLE;
                Event::Scalar { text: text.into(), is_plain, tag: string(scalar.tag), anchor: string(scalar.anchor) }
            }
            unsafe_libyaml::YAML_SEQUENCE_START_EVENT => {
                Event::Start { is_map: false, anchor: string(event.data.sequence_start.anchor) }
            }
            unsafe_libyaml::YAML_MAPPING_START_EVENT => {
                Event::Start { is_map: true, anchor: string(event.data.mapping_start.anchor) }
            }
            unsafe_libyaml::YAML_SEQUENCE_END_EVENT | unsafe_libyaml::YAML_MAPPING_END_EVENT => Event::End,
            unsafe_libyaml::YAML_ALIAS_EVENT => Event::Alias(string(event.data.alias.anchor).unwrap_or_default()),
            unsafe_libyaml::YAML_STREAM_END_EVENT | unsafe_libyaml::YAML_NO_EVENT => return Parsed::End,
            _ => return Parsed::Other,
        }
    };
    let (start, end) = (event.start_mark, event.end_mark);
    Parsed::Event(copy, place(start, if start.line == end.line { end.column.saturating_sub(start.column) } else { 0 }))
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const u8) -> Option<String> {
    // SAFETY: as the caller promises.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text.cast()) }.to_string_lossy().into_owned())
}

fn place(mark: unsafe_libyaml::yaml_mark_t, length: u64) -> Span {
    Span { line: mark.line as u32 + 1, column: mark.column as u32 + 1, length: length as u32 }
}
