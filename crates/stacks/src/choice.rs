//! Picking from a dump the few stacks that explain a spin or a wait.

use crate::{Author, Dump, Excerpt, Frame, Group, Language, parse, tally, traces};

const GROUPS_SHOWN: usize = 3;

type Test<'a> = &'a dyn Fn(&Group) -> bool;

impl Dump {
    /// What is using the CPU.
    pub fn running(&self) -> Vec<&Group> {
        let busy = |group: &Group| group.is_running && group.has_own_code();
        let serves = |group: &Group| group.method().is_some();
        let is_go = self.language == Language::Go;
        // A loop around a system call or a brief wait is seldom caught running.
        self.first_to_pass(&[
            &|group| busy(group) && serves(group),
            &busy,
            &|group| group.is_running && group.site().is_some(),
            &|group| group.is_running && !is_go,
            &serves,
            &|group| self.is_held_in_own_code(group),
        ])
    }

    /// What the handlers of `methods` are waiting for; without any, what the program's own code is.
    pub fn waiting(&self, methods: &[String]) -> Vec<&Group> {
        let is_python = self.language == Language::Python;
        let mut groups = self.first_to_pass(&[
            &|group| group.method().is_some_and(|name| methods.iter().any(|method| method == name)),
            &|group| group.method().is_some(),
            &|group| self.is_held_in_own_code(group),
            &|group| is_python && group.stack.0.iter().any(|frame| frame.function == "_call_behavior"),
            &|group| self.language == Language::Go && group.site().is_some(),
        ]);
        groups.sort_by_key(|group| !group.is_main());
        groups
    }

    /// Of many readings of what was running, the one that shows the commonest function, at its commonest line.
    pub fn most_typical(samples: &[Self]) -> Option<&Self> {
        fn site(sample: &Dump) -> Option<&Frame> {
            let group = *sample.running().first().filter(|group| group.is_running)?;
            group.site().or(group.stack.0.first())
        }
        let sites = || samples.iter().filter_map(site);
        let (function, _) = *tally(sites().map(|frame| &frame.function)).first()?;
        let (line, _) = *tally(sites().filter(|frame| frame.function == *function)).first()?;
        samples.iter().find(|sample| site(sample) == Some(line))
    }

    /// The frames of `groups` that matter.
    pub fn excerpt(&self, groups: &[&Group]) -> Excerpt {
        if let (Language::Python | Language::Node, Some(group)) = (self.language, groups.first()) {
            return traces::innermost(&group.stack);
        }
        let mut lines = Vec::new();
        for group in groups.iter().take(GROUPS_SHOWN) {
            lines.push(self.heading(group));
            lines.extend(group.telling_frames().into_iter().map(|frame| format!("  {frame}")));
        }
        (lines, groups.iter().take(GROUPS_SHOWN).find_map(|group| group.place()))
    }

    /// Not counting a thread that only waits for work, or for other threads.
    fn is_held_in_own_code(&self, group: &Group) -> bool {
        let frames = &group.stack.0;
        match self.language {
            Language::Go | Language::Java => group.has_own_code(),
            Language::Python => frames.first().is_some_and(|frame| !parse::python::is_idle(frame)),
            Language::Node => !frames.is_empty(),
            Language::Native => {
                let mut runtime = frames.iter().take_while(|frame| frame.author == Author::Runtime);
                let joins =
                    runtime.any(|frame| ["join", "thread::scoped"].iter().any(|it| frame.function.contains(it)));
                !joins && group.stack.beyond_runtime().is_some_and(Frame::is_own)
            }
        }
    }

    /// The groups that pass the first test that any passes.
    fn first_to_pass(&self, tests: &[Test]) -> Vec<&Group> {
        let readable = || self.groups.iter().filter(|group| !group.stack.0.is_empty() || group.creator.is_some());
        let passing = tests.iter().map(|test| readable().filter(|group| test(group)).collect::<Vec<_>>());
        passing.into_iter().find(|groups| !groups.is_empty()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stack;

    #[test]
    fn the_typical_sample_is_of_the_commonest_function_although_its_lines_differ() {
        let sample = |(function, line): (&str, u32)| {
            let stack = Stack(vec![Frame::go(function, "/src/a.go", line)]);
            Dump::new(Language::Go, [Group::goroutine(1, "running", stack, None)])
        };
        let mut samples = vec![("main.log", 1); 3];
        samples.extend([("main.spin", 7), ("main.spin", 8), ("main.spin", 8), ("main.spin", 9)]);
        let samples: Vec<_> = samples.into_iter().map(sample).collect();
        assert_eq!(Dump::most_typical(&samples).unwrap().groups[0].place().unwrap(), "/src/a.go:8");
    }
}
