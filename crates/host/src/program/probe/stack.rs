//! Stacks in which each frame is known to be the user's, a library's, the SDK's or the runtime's.

use std::{
    fmt,
    hash::Hash,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use stacks::frames;

const PACKAGE_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/node_modules/"];
/// The source maps of Node's SDK name these as if they were beside the package, not in it.
const MAPPED_SDK_FILES: [&str; 10] = [
    "runtime/",
    "cmd/",
    "log/",
    "vendor/",
    "config.ts",
    "errors.ts",
    "output.ts",
    "resource.ts",
    "stackReference.ts",
    "utils.ts",
];

#[derive(Clone)]
pub struct Sources {
    pub program: PathBuf,
    /// Its frames are left out.
    pub launcher: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Author {
    User,
    Library,
    Sdk,
    Runtime,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub author: Author,
    /// Relative to the program, or to the folder of packages.
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// Innermost frame first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack(pub Vec<Frame>);

impl Sources {
    /// The frames in `text`, whose other lines are ignored.
    pub fn stack(&self, text: &str) -> Stack {
        let parsed = text.lines().filter_map(|line| frames::python(line).or_else(|| frames::node(line)));
        let theirs = parsed.filter(|frame| !Path::new(frame.file).starts_with(&self.launcher));
        let frames = theirs.map(|frames::Frame { function, file, line }| {
            let (author, file) = self.classify(file);
            Frame { author, file, line, function: function.to_owned() }
        });
        Stack(frames.collect())
    }

    fn classify(&self, path: &str) -> (Author, String) {
        if let Some((_, file)) = PACKAGE_FOLDERS.iter().find_map(|folder| path.rsplit_once(folder)) {
            let mapped =
                file.strip_prefix("@pulumi/").filter(|rest| MAPPED_SDK_FILES.iter().any(|own| rest.starts_with(own)));
            return match mapped {
                Some(rest) => (Author::Sdk, format!("@pulumi/pulumi/{rest}")),
                None if file.starts_with("pulumi/") || file.starts_with("@pulumi/pulumi/") => {
                    (Author::Sdk, file.into())
                }
                None if file.starts_with("ts-node/") => (Author::Runtime, file.into()),
                None => (Author::Library, file.into()),
            };
        }
        if let Ok(file) = Path::new(path).strip_prefix(&self.program) {
            return (Author::User, file.to_string_lossy().into_owned());
        }
        let standard =
            ["/lib/python3", "/lib64/python3"].iter().find_map(|lib| path.rsplit_once(lib)?.1.split_once('/'));
        match standard {
            Some((_, file)) => (Author::Runtime, file.into()),
            None if path.contains("/sdk/python/lib/pulumi/") || path.contains("/sdk/nodejs/") => {
                (Author::Sdk, path.into())
            }
            None if path.starts_with('/') => (Author::User, path.into()),
            None => (Author::Runtime, path.into()),
        }
    }
}

impl Frame {
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
}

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

/// Each distinct item with how often it occurs, the commonest first.
pub fn tally<T: Hash + Eq>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = IndexMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.sorted_by(|_, a, _, b| b.cmp(a)).collect()
}

/// The first `most` of `lines`, indented, and how many more there are.
pub fn listed(lines: impl IntoIterator<Item = String>, most: usize) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut shown: Vec<_> = lines.by_ref().take(most).map(|line| format!("  {line}")).collect();
    shown.extend(Some(lines.count()).filter(|rest| *rest > 0).map(|rest| format!("  and {rest} more")));
    shown
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn sources() -> Sources {
        Sources { program: "/app".into(), launcher: "/scratch/probe-1".into() }
    }

    #[test]
    fn tells_whose_each_frame_is() {
        let stack = sources().stack(
            r#"Stack (most recent call first):
  File "/usr/lib/python3.9/asyncio/events.py", line 80 in _run
  File "/app/venv/lib/python3.9/site-packages/pulumi/output.py", line 9, in run
  File "/scratch/probe-1/launch.py", line 1, in main
    at new Resource (/cache/node_modules/@pulumi/resource.ts:520:29)
    at Module._load (node:internal/modules/cjs/loader:1:2)
    at get provider (/app/node_modules/@pulumi/eks/mixins.ts:68:30)
    at file:///app/src/index.mjs:7:1"#,
        );
        let found: Vec<_> = stack.0.iter().map(|frame| (frame.author, frame.file.as_str())).collect();
        let expected = [
            (Author::Runtime, "asyncio/events.py"),
            (Author::Sdk, "pulumi/output.py"),
            (Author::Sdk, "@pulumi/pulumi/resource.ts"),
            (Author::Runtime, "node:internal/modules/cjs/loader"),
            (Author::Library, "@pulumi/eks/mixins.ts"),
            (Author::User, "src/index.mjs"),
        ];
        assert_eq!(found, expected);
        assert_eq!(stack.whence().unwrap(), "@pulumi/eks/mixins.ts:68, from src/index.mjs:7");
    }
}
