//! Saves the profiles of a run.

use std::fs;

use model::{
    Micros,
    timeline::{EventKind, ProcessId, ProfilePart, ProfileRecord},
};
use stacks::{Language, Profile, Unreadable, Weight};

use crate::{Recorder, pprof};

/// How many of a profile's functions the event log keeps.
const MOST_FUNCTIONS: usize = 50;

/// What the profiler has for one [`ProfilePart`].
#[derive(Default)]
pub struct Sampled {
    pub profile: Profile,
    /// As the system counted it.
    pub cpu_us: Micros,
    pub language: Option<Language>,
    pub unreadable: Option<(Unreadable, i32)>,
}

impl Recorder {
    pub fn save_profile(&self, process: ProcessId, mut part: ProfilePart, sampled: Sampled) {
        let Sampled { profile: raw, cpu_us, language, unreadable } = sampled;
        let (mut profile, language) = (Profile::default(), language.unwrap_or(Language::Native));
        for (stack, weight) in raw.0 {
            let is_script = matches!(language, Language::Python | Language::Node);
            profile.add(if is_script { self.shorten(stack.0) } else { stack }, weight);
        }
        profile.scale_to(cpu_us);
        let total = Weight { cpu_us, ..profile.total() };
        if total.samples > 0 {
            part.file = self.write_profile(process, &part, &profile);
        }
        let functions = profile.functions().into_iter().take(MOST_FUNCTIONS).collect();
        let unreadable = unreadable.filter(|_| total.samples == 0);
        self.record(EventKind::Profile(Box::new(ProfileRecord {
            process,
            part,
            total,
            language,
            functions,
            unreadable,
        })));
    }

    /// Gives its path within the run's folder, such as `profiles/step2-aws-node-startup.pb.gz`.
    fn write_profile(&self, process: ProcessId, part: &ProfilePart, profile: &Profile) -> Option<String> {
        let name = self.with_history(|history| history.name_of(process).to_owned());
        let phase = if part.startup { "-startup" } else { "" };
        let name = self.mask(&format!("step{}-{name}-{}{phase}", part.step + 1, part.executable));
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let numbered = (2..).map(|number| format!("profiles/{name}-{number}.pb.gz"));
        let mut names = [format!("profiles/{name}.pb.gz")].into_iter().chain(numbered);
        let file = names.find(|file| !self.0.folder.join(file).exists())?;
        let path = self.0.folder.join(&file);
        let saved = fs::create_dir_all(self.0.folder.join("profiles"))
            .and_then(|()| pprof::write(&path, profile, |text| self.mask(text)));
        saved.map_err(|error| self.record_unwritable(&path, &error)).ok().map(|()| file)
    }
}
