//! A frame, and a stack of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Author;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub author: Author,
    /// In Go, with its package's path.
    pub function: String,
    /// For native code without debug information, the name of its executable or library.
    pub file: String,
    /// 0 if it is not known.
    pub line: u32,
}

/// Innermost frame first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack(pub Vec<Frame>);

impl Frame {
    /// Of Python or Node.
    pub fn script(function: &str, file: &str, line: u32) -> Self {
        Self { author: Author::of_script(file), function: function.into(), file: file.into(), line }
    }

    pub fn go(function: &str, file: &str, line: u32) -> Self {
        Self { author: Author::of_go(function, file), function: function.into(), file: file.into(), line }
    }

    /// `file:line`.
    pub fn place(&self) -> String {
        if self.line == 0 { self.file.clone() } else { format!("{}:{}", self.file, self.line) }
    }

    /// "function at file:line". Go's long paths are cut to their last parts.
    pub fn call(&self) -> String {
        let (function, place) = (&self.function, self.place());
        if self.file.ends_with(".go") || self.file.ends_with(".s") {
            let start = place.rmatch_indices('/').nth(2).map_or(0, |(slash, _)| slash + 1);
            format!("{} at {}", function.rsplit('/').next().unwrap_or_default(), &place[start..])
        } else {
            format!("{function} {} {place}", if self.line == 0 { "in" } else { "at" })
        }
    }

    pub fn is_own(&self) -> bool {
        self.author == Author::User
    }
}

/// "file:line in function".
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.function.as_str() {
            "<module>" | "<anonymous>" | "Object.<anonymous>" => f.write_str(&self.place()),
            function => write!(f, "{} in {function}", self.place()),
        }
    }
}

impl Stack {
    pub fn nearest(&self, author: Author) -> Option<&Frame> {
        self.0.iter().find(|frame| frame.author == author)
    }

    /// The innermost frame that is not the runtime's.
    pub fn beyond_runtime(&self) -> Option<&Frame> {
        self.0.iter().find(|frame| frame.author != Author::Runtime)
    }

    /// The innermost frame that is neither the SDK's nor the runtime's.
    pub fn caller(&self) -> Option<&Frame> {
        self.0.iter().find(|frame| matches!(frame.author, Author::User | Author::Library))
    }

    /// The line to look at first.
    pub fn site(&self) -> Option<String> {
        self.nearest(Author::User).or(self.caller()).map(Frame::place)
    }

    /// "index.js:7", or "some-library/index.js:68, from index.js:7".
    pub fn whence(&self) -> Option<String> {
        let caller = self.caller()?;
        Some(match self.nearest(Author::User).filter(|user| *user != caller) {
            Some(user) => format!("{}, from {}", caller.place(), user.place()),
            None => caller.place(),
        })
    }

    /// [`Self::whence`] in brackets after a space, or nothing.
    pub fn aside(&self) -> String {
        self.whence().map(|whence| format!(" ({whence})")).unwrap_or_default()
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|frame| writeln!(f, "    {frame}"))
    }
}
