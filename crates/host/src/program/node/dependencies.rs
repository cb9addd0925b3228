//! A project's own `node_modules`, which may be those of a workspace that it is part of.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::bail;
use model::timeline::StandIn;
use serde_json::Value;

const SDK: &str = "@pulumi/pulumi";
/// Each package manager, with a file that shows that a project or workspace uses it.
const MANAGERS: [(&str, &str); 6] = [
    ("npm", "package-lock.json"),
    ("pnpm", "pnpm-lock.yaml"),
    ("pnpm", "pnpm-workspace.yaml"),
    ("yarn", "yarn.lock"),
    ("bun", "bun.lock"),
    ("bun", "bun.lockb"),
];

/// The `node_modules` folders in which a program in `folder` finds packages, nearest first. It fails if they lack one
/// of Pulumi's packages that the project lists; the lack of another is only a fact. `manager` is the project's
/// `packagemanager`.
pub fn installed(folder: &Path, manager: Option<&str>) -> anyhow::Result<(Vec<PathBuf>, Option<StandIn>)> {
    let found: Vec<_> = folder.ancestors().map(|one| one.join("node_modules")).filter(|one| one.is_dir()).collect();
    let manifest = |folder: &Path| serde_json::from_slice::<Value>(&fs::read(folder.join("package.json")).ok()?).ok();
    let own = folder.ancestors().find_map(manifest).unwrap_or_default();
    let listed = own["dependencies"].as_object().into_iter().flat_map(|all| all.keys().map(String::as_str));
    let needed = [SDK].into_iter().chain(listed.filter(|name| *name != SDK));
    let missing: Vec<_> = needed.filter(|name| !found.iter().any(|modules| modules.join(name).is_dir())).collect();
    let is_workspace = |one: &&Path| {
        one.join("pnpm-workspace.yaml").exists() || manifest(one).is_some_and(|it| it.get("workspaces").is_some())
    };
    let has_manifest = |one: &&Path| one.join("package.json").exists();
    let home =
        folder.ancestors().find(is_workspace).or_else(|| folder.ancestors().find(has_manifest)).unwrap_or(folder);
    let usual = MANAGERS.iter().find(|(_, file)| home.join(file).exists()).map_or("npm", |(name, _)| name);
    let command = format!("{} install", manager.unwrap_or(usual));
    if !missing.iter().any(|name| name.starts_with("@pulumi/")) {
        let packages: Vec<_> = missing.into_iter().map(Into::into).collect();
        return Ok((found, (!packages.is_empty()).then_some(StandIn::NotInstalled { packages, command })));
    }
    if folder.ancestors().any(|one| one.join(".pnp.cjs").exists()) {
        bail!("Pulumi does not run under Yarn's Plug'n'Play: set `nodeLinker: node-modules`, and run `yarn install`");
    }
    bail!(
        "{} has no {} in node_modules: run `{command}` in {}, or list `packages` in a scenario",
        folder.display(),
        Vec::from_iter(missing.into_iter().filter(|name| name.starts_with("@pulumi/"))).join(", "),
        home.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_below_another_package_that_is_no_workspace_is_told_to_install_in_its_own_folder() {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().join("infra");
        fs::create_dir(&project).unwrap();
        for file in ["package.json", "yarn.lock", "infra/package.json"] {
            fs::write(root.path().join(file), "{}").unwrap();
        }
        let error = installed(&project, None).unwrap_err().to_string();
        assert!(error.contains(&format!("run `npm install` in {},", project.display())), "{error}");
    }

    #[test]
    fn a_member_of_a_workspace_is_told_to_install_at_its_root_and_then_finds_the_packages_there() {
        let root = tempfile::tempdir().unwrap();
        let (modules, member) = (root.path().join("node_modules"), root.path().join("packages/infra"));
        fs::create_dir_all(modules.join(SDK)).unwrap();
        fs::create_dir_all(&member).unwrap();
        fs::write(root.path().join("pnpm-workspace.yaml"), "").unwrap();
        fs::write(member.join("package.json"), r#"{"dependencies": {"@pulumi/aws": "7", "left-pad": "1"}}"#).unwrap();
        let error = installed(&member, None).unwrap_err().to_string();
        let advice = format!("no @pulumi/aws in node_modules: run `pnpm install` in {},", root.path().display());
        assert!(error.contains(&advice), "{error}");
        fs::create_dir(modules.join("@pulumi/aws")).unwrap();
        let (folders, lacking) = installed(&member, None).unwrap();
        assert_eq!(folders[0], modules);
        assert_eq!(
            lacking,
            Some(StandIn::NotInstalled { packages: vec!["left-pad".into()], command: "pnpm install".into() })
        );
    }
}
