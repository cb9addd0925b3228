//! A JVM's thread dump.

use crate::{Author, Dump, Frame, Group, Language, Stack};

/// Packages of the JDK, of Pulumi's SDK and what it uses, and of the build tools that run a program.
const LIBRARIES: [&str; 12] = [
    "java.",
    "jdk.",
    "sun.",
    "com.sun.",
    "com.pulumi.",
    "com.google.",
    "io.grpc.",
    "io.netty.",
    "org.apache.",
    "org.codehaus.",
    "org.eclipse.",
    "org.gradle.",
];

/// Threads without Java frames, such as the garbage collector's, are left out.
pub fn dump(text: &str) -> Dump {
    let thread = |block: &str| {
        let stack = Stack(block.lines().filter_map(frame).collect());
        // A thread that waits in native code is called runnable too.
        let is_running = stack.0.first()?.line > 0 && block.contains("java.lang.Thread.State: RUNNABLE");
        Some(Group::thread(0, is_running, stack))
    };
    Dump::new(Language::Java, text.split("\n\n").filter_map(thread))
}

/// From `at PACKAGE.CLASS.METHOD(MODULE/FILE:LINE)`, which may lack the module, or the line.
fn frame(line: &str) -> Option<Frame> {
    let (function, place) = line.strip_prefix("\tat ")?.strip_suffix(')')?.split_once('(')?;
    let place = place.rsplit('/').next()?;
    let (file, line) = place.split_once(':').unwrap_or((place, "0"));
    let author = if LIBRARIES.iter().any(|start| function.starts_with(start)) { Author::Library } else { Author::User };
    Some(Frame { author, function: function.to_owned(), file: file.to_owned(), line: line.parse().ok()? })
}
