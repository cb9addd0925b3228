//! Lists of stacks in a message.

pub use stacks::{Author, Frame, Sources, Stack, tally};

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
}
