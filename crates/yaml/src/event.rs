//! What a parser tells the builder of trees.

use super::{Mistake, Span};

pub enum Event {
    Scalar { text: String, is_plain: bool, tag: Option<String>, anchor: Option<String> },
    Start { is_map: bool, anchor: Option<String> },
    End,
    Alias(String),
}

/// Takes each event with its place. An error stops the parser.
pub type Sink<'a> = &'a mut dyn FnMut(Event, Span) -> Result<(), Mistake>;
