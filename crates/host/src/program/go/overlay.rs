//! Puts the probe into a Go program's main package, through the compiler's overlay: no file of the program changes,
//! every line keeps its number, and no other package is compiled again.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use regex_lite::Regex;
use stacks::{Author, Sources, Stack, parse};

use super::SDK;

const PROBE: &str = include_str!("probe.go");
const PROBE_FILE: &str = "pulumi_stress_probe.go";

/// Writes what differs into `folder`, and gives each such file by the path that it stands in for. Empty if the package
/// in `dir` does not itself call `Run` or `RunErr`.
pub fn write(dir: &Path, folder: &Path) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let source = path.extension().filter(|it| *it == "go").and_then(|_| fs::read_to_string(&path).ok());
        files.extend(source.and_then(|source| with_probe(&source)).map(|source| (path, source)));
    }
    if !files.is_empty() {
        files.push((dir.join(PROBE_FILE), PROBE.into()));
    }
    let save = |(number, (path, source)): (usize, (PathBuf, String))| {
        let copy = folder.join(format!("{number}.go"));
        fs::write(&copy, source).map(|()| (path, copy))
    };
    files.into_iter().enumerate().map(save).collect()
}

/// Turns `pulumi.Run(body)` into `stressRun(pulumi.Run)(body)`, unless a quote or a comment begins before it.
fn with_probe(source: &str) -> Option<String> {
    let import = format!(r#"(?:import\s+|[(;\n]\s*)(\w+[ \t]+)?"{}/go/pulumi""#, regex_lite::escape(SDK));
    let name = Regex::new(&import).ok()?.captures(source)?.get(1).map_or("pulumi", |name| name.as_str().trim());
    let call = Regex::new(&format!(r#"(?m)^((?:[^"`/\n]*[^"`/\n\w.])?){name}\.(Run|RunErr)\("#)).ok()?;
    call.is_match(source).then(|| call.replace_all(source, format!("${{1}}stress${{2}}({name}.${{2}})(")).into_owned())
}

/// A stack as the probe writes it. None if `text` is no Go stack.
pub fn stack(text: &str, sources: &Sources) -> Option<Stack> {
    let mut stack = parse::go::first(text)?.stack;
    // With -trimpath, the compiler names the main package's files after its module.
    let main = stack.0.iter().find(|frame| frame.function.starts_with("main."));
    let home = main.and_then(|frame| Path::new(&frame.file).parent()).map_or(sources.program.clone(), Path::to_owned);
    stack.0.retain(|frame| !frame.file.ends_with(PROBE_FILE));
    for frame in stack.0.iter_mut().filter(|frame| frame.is_own()) {
        match Path::new(&frame.file).strip_prefix(&home) {
            Ok(file) => frame.file = file.to_string_lossy().into_owned(),
            Err(_) if frame.file.contains("@v") => frame.author = Author::Library,
            Err(_) => {}
        }
    }
    Some(stack)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_of_the_sdks_run_are_wrapped() {
        let source =
            |import: &str, body: &str| with_probe(&format!("import (\n\t{import}\"{SDK}/go/pulumi\"\n)\n{body}"));
        assert!(source("", "\tpulumi.Run(deploy)").unwrap().ends_with("\tstressRun(pulumi.Run)(deploy)"));
        assert!(source("p ", "err := p.RunErr(f)").unwrap().ends_with("err := stressRunErr(p.RunErr)(f)"));
        for other in ["// pulumi.Run(f)", "log(\"pulumi.Run(f)\")", "mypulumi.Run(f)", "app.pulumi.Run(f)"] {
            assert_eq!(source("", other), None);
        }
    }
}
