//! A plugin's name.

use std::{
    env,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use model::Job;

use super::{Seen, file_name};

const PREFIXES: [(&str, Job); 3] =
    [("pulumi-resource-", Job::Provider), ("pulumi-analyzer-", Job::Analyzer), ("pulumi-language-", Job::LanguageHost)];
/// What the SDKs' own launchers run, and the name that the CLI knows each by.
const OF_THE_SDKS: [(&str, Job, &str); 4] = [
    ("pulumi/cmd/dynamic-provider", Job::Provider, "pulumi-nodejs"),
    ("pulumi.dynamic", Job::Provider, "pulumi-python"),
    ("pulumi/cmd/run-policy-pack", Job::Analyzer, "policy"),
    ("pulumi.policy", Job::Analyzer, "policy-python"),
];
const INTERPRETERS: [&str; 9] = ["python", "node", "bun", "deno", "dotnet", "sh", "bash", "dash", "zsh"];
const LAUNCHER_BYTES: u64 = 16 << 10;

/// By its own file or its folder in Pulumi's home, also behind an interpreter or an emulator.
pub fn from_arguments(seen: &Seen) -> Option<(Job, String)> {
    let is_path =
        |word: &&String| !word.starts_with('-') && (word.starts_with('/') || !word.contains(char::is_whitespace));
    let is_interpreted = script(seen).is_some();
    let words = seen.arguments.iter().filter(is_path).take(1 + usize::from(is_interpreted)).map(String::as_str);
    let mut words = words.chain(seen.executable.to_str());
    words.find_map(|word| {
        let of_an_sdk = OF_THE_SDKS.iter().find(|(end, ..)| word.trim_end_matches("/index.js").ends_with(end));
        let in_folder =
            || word.split('/').find_map(|folder| Some(folder.strip_prefix("resource-")?.rsplit_once("-v")?.0));
        (from_file_name(file_name(word)).or(of_an_sdk.map(|(_, job, name)| (*job, name.to_string()))))
            .or_else(|| Some((Job::Provider, in_folder()?.into())))
    })
}

fn from_file_name(file: &str) -> Option<(Job, String)> {
    let (rest, job) = PREFIXES.iter().find_map(|(prefix, job)| Some((file.strip_prefix(prefix)?, *job)))?;
    match job {
        // This one runs the program.
        Job::LanguageHost if rest.ends_with("-exec") => None,
        Job::LanguageHost => Some((job, file.into())),
        _ => Some((job, rest.split('.').next()?.into())),
    }
}

/// After `exec` nothing in a process tells what it was. But the script that it was is beside what it runs now, or on
/// its PATH, and names that file.
pub fn from_launcher(seen: &Seen) -> Option<(Job, String)> {
    let running = seen.folder.join(script(seen).map_or(&*seen.executable, Path::new));
    let beside: Vec<_> = running.ancestors().take(3).flat_map(plugins_in).collect();
    let on_path = seen.environment.get("PATH").into_iter().flat_map(env::split_paths).flat_map(|it| plugins_in(&it));
    let mut launchers: Vec<_> = beside.iter().cloned().chain(on_path).filter_map(|it| Some((text(&it)?, it))).collect();
    let mut named = |mention: &str| {
        launchers.retain(|(text, _)| text.contains(file_name(&running)));
        let mut names = launchers.iter().filter(|(text, _)| text.contains(mention)).map(|(_, path)| file_name(path));
        names.next().filter(|first| names.all(|name| name == *first)).and_then(from_file_name)
    };
    let alone = || match &beside[..] {
        [only] if only.parent() == running.parent() && text(only).is_some() => from_file_name(file_name(only)),
        _ => None,
    };
    named(&running.to_string_lossy()).or_else(|| named("")).or_else(alone)
}

fn plugins_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| from_file_name(file_name(path)).is_some() && path.is_file()).collect()
}

/// None unless it is a script.
fn text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(LAUNCHER_BYTES).read_to_end(&mut bytes).ok()?;
    bytes.starts_with(b"#!").then(|| String::from_utf8_lossy(&bytes).into_owned())
}

/// The name of its script or executable, or of the folder of a script whose own name says nothing.
pub fn guess(seen: &Seen) -> String {
    let path = seen.folder.join(script(seen).map_or(&*seen.executable, Path::new));
    let stems = path.ancestors().filter_map(|part| file_name(part).split('.').next());
    let mut telling = stems.filter(|stem| !["", "index", "main", "__main__", "bin", "dist", "src"].contains(stem));
    telling.next().unwrap_or("process").into()
}

/// What an interpreter runs: a file, a folder or a module, but not a command line.
pub fn script(seen: &Seen) -> Option<&str> {
    let interpreter = file_name(&seen.executable).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.contains(&interpreter.trim_end_matches("js")).then_some(())?;
    let takes_text = |flag: &str| match flag.strip_prefix('-') {
        Some(letters) if !letters.starts_with('-') => {
            letters.contains(['c', 'p', 's']) || flag == "-e" && !interpreter.ends_with("sh")
        }
        _ => flag == "--eval" || flag == "--print",
    };
    seen.arguments
        .iter()
        .skip(1)
        .map(String::as_str)
        .take_while(|word| !takes_text(word))
        .find(|word| !word.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_is_no_script_and_so_never_becomes_a_name() {
        let name = |line: &str| {
            let arguments = shlex::split(line).unwrap();
            guess(&Seen { executable: arguments[0].clone().into(), arguments, ..Seen::default() })
        };
        let lines = [
            "sh -ec 'login hunter'",
            "node -e hunter",
            "bash -s hunter",
            "sh -e run.sh",
            "python3.12 -u a/__main__.py",
        ];
        assert_eq!(lines.map(name), ["sh", "node", "bash", "run", "a"]);
    }

    #[test]
    fn a_provider_is_named_for_the_script_that_ran_exec() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        };
        let name = |script: &str| {
            let (arguments, folder) = (vec!["node".into(), script.into()], root.path().into());
            let environment = [("PATH".into(), root.path().join("bin").display().to_string())].into();
            from_launcher(&Seen { arguments, folder, environment, executable: "node".into(), ..Seen::default() })
                .map(|it| it.1)
        };
        write("a/pulumi-resource-first", "#!/bin/sh\nexec node \"$(dirname \"$0\")/serve.js\"");
        write("a/pulumi-resource-second", "#!/bin/sh\nexec node \"$(dirname \"$0\")/other.js\"");
        write("bin/pulumi-resource-far", "#!/bin/sh\nexec node /somewhere/far.js");
        write("b/pulumi-resource-only", "#!/bin/sh\nexec node \"$ENTRY\"");
        let names = ["a/serve.js", "c/far.js", "b/x.js", "a/x.js"].map(name);
        assert_eq!(names.each_ref().map(Option::as_deref), [Some("first"), Some("far"), Some("only"), None]);
    }
}
