//! The syntax of `${...}`.

use std::{fmt, ops::Range};

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    /// `range` is that of the whole `${...}`, in bytes.
    Reference {
        name: String,
        path: Vec<Access>,
        range: Range<usize>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Key(String),
    Item(usize),
    /// `[index]`, or any other name between brackets.
    Named(String),
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Key(key) if !key.is_empty() && key.chars().all(is_name_char) => write!(f, ".{key}"),
            Self::Key(key) => write!(f, "[{}]", serde_json::Value::from(key.as_str())),
            Self::Item(index) => write!(f, "[{index}]"),
            Self::Named(name) => write!(f, "[{name}]"),
        }
    }
}

fn is_name_char(c: char) -> bool {
    !c.is_whitespace() && !".[]{}\"'$".contains(c)
}

/// Splits `text` at its references. `$${` stands for `${`. An error is the offset of a `${` and what it lacks.
pub fn parse(text: &str) -> Result<Vec<Piece>, (usize, &'static str)> {
    let (mut pieces, mut literal, mut rest) = (Vec::new(), String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let start = text.len() - after.len() - 2;
        literal.push_str(before);
        rest = after;
        if before.ends_with('$') {
            literal.push('{');
            continue;
        }
        if !literal.is_empty() {
            pieces.push(Piece::Text(std::mem::take(&mut literal)));
        }
        let (name, path) = reference(&mut rest).map_err(|lack| (start, lack))?;
        pieces.push(Piece::Reference { name, path, range: start..text.len() - rest.len() });
    }
    literal.push_str(rest);
    if !literal.is_empty() || pieces.is_empty() {
        pieces.push(Piece::Text(literal));
    }
    Ok(pieces)
}

/// Takes what follows a `${`, up to and with its `}`.
fn reference(rest: &mut &str) -> Result<(String, Vec<Access>), &'static str> {
    *rest = rest.trim_start();
    let root = name(rest)?;
    let mut path = Vec::new();
    loop {
        if skip(rest, '.') {
            path.push(Access::Key(name(rest)?));
        } else if skip(rest, '[') {
            path.push(subscript(rest)?);
            skip(rest, ']').then_some(()).ok_or("a closing `]`")?;
        } else {
            *rest = rest.trim_start();
            return skip(rest, '}').then_some((root, path)).ok_or("a closing `}`");
        }
    }
}

fn subscript(rest: &mut &str) -> Result<Access, &'static str> {
    let Some(quote) = ['"', '\''].into_iter().find(|quote| skip(rest, *quote)) else {
        return name(rest).map(|word| word.parse().map_or(Access::Named(word), Access::Item));
    };
    let (mut key, mut chars) = (String::new(), rest.chars());
    loop {
        match chars.next().ok_or("a closing quote")? {
            '\\' => key.extend(chars.next()),
            c if c == quote => break,
            c => key.push(c),
        }
    }
    *rest = chars.as_str();
    Ok(Access::Key(key))
}

fn name(rest: &mut &str) -> Result<String, &'static str> {
    let (name, after) = rest.split_at(rest.find(|c| !is_name_char(c)).unwrap_or(rest.len()));
    *rest = after;
    if name.is_empty() { Err("a name") } else { Ok(name.to_owned()) }
}

fn skip(rest: &mut &str, c: char) -> bool {
    rest.strip_prefix(c).map(|after| *rest = after).is_some()
}
