//! A run's private folder, and the environment that keeps its processes away from the user's credentials.

use std::{
    collections::{BTreeMap, HashSet},
    env,
    ffi::OsString,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use model::{spec::Environment, text::matches_wildcard};
use parking_lot::Mutex;
use secrets::find::is_unmarked_secret;
use walkdir::{DirEntry, WalkDir};

/// It names no cluster, not even a dead one: given any, a Helm chart asks for its version, and fails to render.
const KUBECONFIG: &str = "apiVersion: v1\nkind: Config\n";

const ALWAYS_INHERITED: [&str; 4] = ["PATH", "LANG", "LANGUAGE", "LC_*"];

/// Version managers whose shims look in the home folder: the variable that says where instead, and the usual place.
const VERSION_MANAGERS: [(&str, &str); 7] = [
    ("PYENV_ROOT", ".pyenv"),
    ("NODENV_ROOT", ".nodenv"),
    ("GOENV_ROOT", ".goenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("VOLTA_HOME", ".volta"),
    ("RUSTUP_HOME", ".rustup"),
];

/// What tells those shims which version to run.
const VERSION_CHOICES: [&str; 5] =
    ["PYENV_VERSION", "NODENV_VERSION", "GOENV_VERSION", "ASDF_*_VERSION", "RUSTUP_TOOLCHAIN"];
const VERSION_FILES: [&str; 1] = [".tool-versions"];

/// On a cloud's own machines, its SDK needs no variable to get credentials, and without a cluster, Kubernetes's clients
/// try localhost:8080, where `kubectl proxy` may be listening. For each: the prefixes of its variables, and the setting
/// that stops that.
const FALLBACK_SWITCHES: [(&[&str], &str, &str); 4] = [
    (&["KUBERNETES_"], "KUBERNETES_MASTER", "http://127.0.0.1:0"),
    (&["AWS_"], "AWS_EC2_METADATA_DISABLED", "true"),
    (&["GOOGLE_", "GCE_", "GCLOUD_", "CLOUDSDK_"], "GCE_METADATA_HOST", "127.0.0.1:0"),
    (&["ARM_", "AZURE_"], "ARM_USE_MSI", "false"),
];

/// Every sandbox of this process, for the keepers to remove should it be killed.
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removed when dropped.
#[derive(Debug)]
pub struct Sandbox {
    root: PathBuf,
    tmp: PathBuf,
    scratch: PathBuf,
}

impl Sandbox {
    pub fn create() -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("pulumi-stress-").permissions(private).tempdir()?;
        let root = folder.path().canonicalize()?;
        for name in ["home", "tmp", "tmpdir", "scratch"] {
            fs::create_dir(root.join(name))?;
        }
        fs::write(root.join("kubeconfig"), KUBECONFIG)?;
        for name in VERSION_FILES {
            if let Some(file) = env::home_dir().map(|home| home.join(name)).filter(|file| file.is_file()) {
                // Without it a shim says what it lacks, which is better than failing every run here.
                _ = fs::copy(file, root.join("home").join(name));
            }
        }
        LIVE.lock().push(root.clone());
        _ = folder.keep();
        Ok(Self { tmp: root.join("tmp"), scratch: root.join("scratch"), root })
    }

    /// The scenario's `${tmp}`.
    pub fn tmp(&self) -> &Path {
        &self.tmp
    }

    /// For the harness's own files.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The whole environment of a process.
    pub fn environment(&self, wanted: &Environment) -> BTreeMap<OsString, OsString> {
        self.environment_from(&env::vars_os().collect(), wanted)
    }

    fn environment_from(
        &self,
        ours: &BTreeMap<OsString, OsString>,
        wanted: &Environment,
    ) -> BTreeMap<OsString, OsString> {
        let mut env = matching(ours, &ALWAYS_INHERITED);
        env.extend(matching(ours, &VERSION_CHOICES));
        let home = ours.get(&OsString::from("HOME")).map(Path::new);
        for (name, usual) in VERSION_MANAGERS {
            let found = || Some(home?.join(usual)).filter(|folder| folder.is_dir()).map(OsString::from);
            env.extend(ours.get(&OsString::from(name)).cloned().or_else(found).map(|folder| (name.into(), folder)));
        }
        for (name, place) in [("HOME", "home"), ("KUBECONFIG", "kubeconfig"), ("TMPDIR", "tmpdir")] {
            env.insert(name.into(), self.root.join(place).into());
        }
        for (prefixes, name, value) in FALLBACK_SWITCHES {
            let is_invited = |pattern: &String| {
                prefixes.iter().any(|prefix| pattern.starts_with(prefix) || matches_wildcard(pattern, prefix))
            };
            if !wanted.inherit.iter().any(is_invited) {
                env.insert(name.into(), value.into());
            }
        }
        env.extend(matching(ours, &wanted.inherit));
        env.extend(wanted.set.iter().map(|(name, value)| (name.into(), value.into())));
        env
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        remove(&self.root);
        LIVE.lock().retain(|root| *root != self.root);
    }
}

/// The secrets in a process's environment: those that are marked, and the credentials that are set or inherited.
pub fn secrets_in(wanted: &Environment) -> Vec<String> {
    let inherited = matching(&env::vars_os().collect(), &wanted.inherit).into_iter();
    let inherited = inherited.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let unmarked = inherited.chain(wanted.set.clone()).filter(|(name, value)| is_unmarked_secret(name, value));
    unmarked.map(|(_, value)| value).chain(wanted.secrets.clone()).collect()
}

fn matching(env: &BTreeMap<OsString, OsString>, patterns: &[impl AsRef<str>]) -> BTreeMap<OsString, OsString> {
    let is_named = |name: &str| patterns.iter().any(|pattern| matches_wildcard(pattern.as_ref(), name));
    env.clone().into_iter().filter(|(name, _)| name.to_str().is_some_and(is_named)).collect()
}

pub(super) fn live() -> Vec<PathBuf> {
    LIVE.lock().clone()
}

/// Removes a sandbox, even with read-only folders in it, such as Go's module cache.
pub(super) fn remove(root: &Path) {
    let mut opened = HashSet::new();
    // A folder that cannot be read shows its contents only in the next walk.
    while fs::remove_dir_all(root).is_err() {
        let entries = WalkDir::new(root).follow_root_links(false).into_iter().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_dir()).map(DirEntry::into_path);
        let new = folders.filter(|folder| opened.insert(folder.clone()));
        if new.inspect(|folder| _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700))).count() == 0 {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(ours: &[(&str, &str)], inherit: &[&str], set: &[(&str, &str)]) -> BTreeMap<String, String> {
        let wanted = Environment {
            inherit: inherit.iter().map(|name| name.to_string()).collect(),
            set: set.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            ..Environment::default()
        };
        let ours = ours.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let env = Sandbox::create().unwrap().environment_from(&ours, &wanted);
        env.into_iter().map(|(name, value)| (name.into_string().unwrap(), value.into_string().unwrap())).collect()
    }

    const OURS: [(&str, &str); 5] =
        [("PATH", "/bin"), ("LC_ALL", "C"), ("HOME", "/nowhere"), ("KUBECONFIG", "/prod"), ("AWS_PROFILE", "prod")];

    #[test]
    fn credentials_stay_out_by_default() {
        let env = environment(&OURS, &[], &[]);
        assert_eq!((&*env["PATH"], &*env["LC_ALL"], &*env["AWS_EC2_METADATA_DISABLED"]), ("/bin", "C", "true"));
        assert!(!env.contains_key("AWS_PROFILE") && env["KUBERNETES_MASTER"].ends_with(":0"));
        assert!(env["HOME"].contains("pulumi-stress-") && env["KUBECONFIG"].contains("pulumi-stress-"));
    }

    #[test]
    fn inheriting_a_cloud_opens_that_cloud_alone_and_set_wins() {
        let env = environment(&OURS, &["AWS_*", "KUBECONFIG"], &[("AWS_PROFILE", "test")]);
        assert_eq!((&*env["KUBECONFIG"], &*env["AWS_PROFILE"]), ("/prod", "test"));
        assert!(!env.contains_key("AWS_EC2_METADATA_DISABLED") && env.contains_key("GCE_METADATA_HOST"));
    }

    #[test]
    fn shims_are_told_where_their_versions_are() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".volta")).unwrap();
        let env = environment(&[("HOME", home.path().to_str().unwrap()), ("PYENV_ROOT", "/opt/pyenv")], &[], &[]);
        assert_eq!(Path::new(&env["VOLTA_HOME"]), home.path().join(".volta"));
        assert_eq!(env["PYENV_ROOT"], "/opt/pyenv");
        assert!(!env.contains_key("RUSTUP_HOME"));
    }

    #[test]
    fn the_folder_goes_even_with_read_only_parts() {
        let sandbox = Sandbox::create().unwrap();
        let (root, locked) = (sandbox.root.clone(), sandbox.tmp().join("locked"));
        fs::create_dir_all(locked.join("inner")).unwrap();
        fs::set_permissions(&locked, fs::Permissions::from_mode(0o500)).unwrap();
        drop(sandbox);
        assert!(!root.exists());
    }
}
