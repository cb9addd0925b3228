//! Pulumi projects: their files, their stacks' configuration, and the scenario that runs one as it is.

mod config;
mod document;
pub(crate) mod hosted;
mod plugins;
mod referred;
mod template;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use document::ProjectOptions;
use model::Error;
pub use plugins::PLUGIN_FILES;
use yaml::{Dialect, Mistake, Mistakes, Node, Source, Span};

const PROJECT_FILES: [&str; 2] = ["Pulumi.yaml", "Pulumi.yml"];
const STACK_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The project file that `path` is, or that it holds.
pub fn project_file(path: &Path) -> Option<PathBuf> {
    let is_one = PROJECT_FILES.iter().any(|name| path.file_name() == Some(name.as_ref()));
    if is_one {
        Some(path.to_owned())
    } else {
        PROJECT_FILES.iter().map(|name| path.join(name)).find(|file| file.is_file())
    }
}

/// One of Pulumi's files, which holds a map.
pub(crate) struct Document {
    pub source: Arc<Source>,
    pub root: Node,
}

impl Document {
    fn read(path: &Path) -> Result<Self, Problem> {
        let origin = path.display().to_string();
        let source = Source::read(&origin, path).map_err(Problem::Unreadable)?;
        let mut mistakes = Vec::new();
        let read = yaml::documents(&source.text, Dialect::Scenario, &mut mistakes);
        let root = read.and_then(|documents| match documents.into_iter().next().filter(|root| !root.is_null()) {
            Some(root) if root.entries().is_none() => {
                Err(Mistake::new(root.at, format!("expected a map, but found {}", root.describe())))
            }
            root => mistakes.into_iter().next().map_or(Ok(root.unwrap_or(Node::map(Span::START, []))), Err),
        });
        match root {
            Ok(root) => Ok(Self { source, root }),
            Err(mistake) => Err(Problem::Mistake(source, mistake)),
        }
    }

    fn problem(&self, mistake: Mistake) -> Problem {
        Problem::Mistake(self.source.clone(), mistake)
    }
}

/// What is wrong with a file other than the scenario.
pub(crate) enum Problem {
    Unreadable(String),
    Mistake(Arc<Source>, Mistake),
}

impl Problem {
    /// `at` is the place in the scenario that led to the file.
    pub fn report(self, at: Span, reader: &mut crate::reader::Reader) {
        match self {
            Self::Unreadable(cause) => reader.report(Mistake::new(at, cause)),
            Self::Mistake(source, mistake) => reader.mistakes.add(&source, mistake),
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        match problem {
            Problem::Unreadable(cause) => Error::BadInput(cause),
            Problem::Mistake(source, mistake) => Mistakes::one(&source, mistake),
        }
    }
}

pub(crate) struct Project {
    pub file: Document,
    pub dir: PathBuf,
}

impl Project {
    pub fn read(file: &Path) -> Result<Self, Problem> {
        let dir = file.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(Self { file: Document::read(file)?, dir: dir.to_owned() })
    }

    pub fn name(&self) -> Option<&str> {
        self.file.root.get("name")?.text()
    }

    fn runtime(&self) -> Option<&str> {
        let runtime = self.file.root.get("runtime")?;
        runtime.get("name").unwrap_or(runtime).text()
    }

    /// Whether it is a Pulumi YAML program that can be read without running anything.
    pub fn is_plain_yaml(&self) -> bool {
        self.runtime() == Some("yaml") && self.compiler().is_none()
    }

    /// The command that prints a Pulumi YAML program.
    fn compiler(&self) -> Option<&str> {
        self.file
            .root
            .get("runtime")?
            .get("options")?
            .get("compiler")?
            .text()
            .filter(|_| self.runtime() == Some("yaml"))
    }

    /// The file or folder of the program.
    fn main(&self) -> PathBuf {
        self.dir.join(self.file.root.get("main").and_then(Node::text).unwrap_or_default())
    }

    /// The folder in which the program runs.
    fn program_dir(&self) -> PathBuf {
        let main = self.main();
        if main.is_file() { main.parent().unwrap_or(&main).to_owned() } else { main.components().collect() }
    }

    /// The stacks that have a configuration file, sorted, each with that file.
    fn stacks(&self) -> Vec<(String, PathBuf)> {
        let folder = self.dir.join(self.file.root.get("stackConfigDir").and_then(Node::text).unwrap_or_default());
        let stack = |path: PathBuf| {
            let (name, extension) = path.file_name()?.to_str()?.strip_prefix("Pulumi.")?.rsplit_once('.')?;
            // `Pulumi.STACK.deploy.yaml` has the settings of Pulumi Deployments.
            (STACK_EXTENSIONS.contains(&extension) && !name.ends_with(".deploy"))
                .then(|| (name.to_owned(), path.clone()))
        };
        let mut stacks: Vec<_> =
            folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| stack(entry.path())).collect();
        stacks.sort();
        stacks
    }

    fn stack_file(&self, stack: &str) -> Result<Option<Document>, Problem> {
        self.stacks().iter().find(|(name, _)| name == stack).map(|(_, path)| Document::read(path)).transpose()
    }

    /// `NAMESPACE:KEY`, from any of the ways to spell a key.
    fn qualified(&self, key: &str) -> String {
        match key.contains(':') {
            true => key.replacen(":config:", ":", 1),
            false => format!("{}:{key}", self.name().unwrap_or_default()),
        }
    }
}
