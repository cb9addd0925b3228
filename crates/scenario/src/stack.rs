//! What a step should bring about, under the variables that it has.

use base64::prelude::*;
use indexmap::IndexMap;
use yaml::{Mistake, Node};

use model::spec::{Download, Environment, ProgramSpec, ProviderSource, ProviderSpec, SourceFolder};

use super::{
    Stack, compile, declare,
    file::{self, Builtin, EnvValue, File},
    manifest::{Manifests, check_urls, checked_sha256},
    project::{self, PLUGIN_FILES},
    reader::Reader,
    stand_ins,
};

/// Takes the stack's keys out of `file`. It also gives the number of resources.
pub fn stack(file: &mut File, manifests: &mut Manifests, reader: &mut Reader) -> (Stack, usize) {
    check_variables(reader);
    let providers = file
        .providers
        .take()
        .into_iter()
        .flatten()
        .map(|(name, keys)| (name.clone(), provider(&name, keys, reader)))
        .collect();
    let name = file.program.as_mut().and_then(|keys| keys.stack.take());
    let program = file.program.take().map(|keys| program(keys, reader));
    let config = file.config.take().into_iter().flatten().collect();
    let (declarations, resources) =
        declare::declare(file.resources.take().unwrap_or_default(), None, manifests, reader);
    let others = file.stacks.take().unwrap_or_default();
    let mut stack = Stack { providers, declarations, program, config, others, name, ..Stack::default() };
    stack.stand_ins = stand_ins::canned(&stack);
    let hosted = project::hosted::complete(&mut stack, file.node.key_at("program"), manifests, reader);
    (stack, resources + hosted)
}

/// Also those that nothing uses: they may have mistakes, and their invokes are called.
pub fn check_variables(reader: &mut Reader) {
    // References are resolved by the names that stand in the file.
    for node in ["variables", "resources"].into_iter().filter_map(|key| reader.scenario.root.get(key)) {
        if node.text().is_some() || compile::call_in(node).is_some() {
            reader.expected::<()>(node, "expected a literal map");
        }
    }
    let mut constants = Vec::new();
    for (name, entry) in reader.written("variables").into_iter().flatten() {
        let expr = reader.refuse_built_in(name, entry.key_at).and_then(|()| reader.variable(name, entry.key_at));
        constants.extend(expr.filter(|expr| expr.is_constant()));
    }
    // Next to a value that passes the limit are those that nearly do, and they are not worth working out.
    if !reader.is_oversized {
        constants.iter().for_each(|expr| _ = reader.evaluate(expr, expr.at));
    }
}

fn provider(package: &str, mut keys: file::Provider, reader: &mut Reader) -> ProviderSpec {
    let echo = stand_ins::echo_settings(package, &mut keys, reader);
    let folder = source_folder(&mut keys, reader);
    let node = &keys.node;
    reader.at_most_one(node, &["command", "builtin", "attach", "dir"]);
    let builtin = keys.builtin.map(|word| word.0);
    if keys.attach == Some(0) {
        reader.report(Mistake::new(node.value_at("attach"), "expected a port from 1 to 65535"));
    }
    if let Some(key) = ["download_url", "sha256"].into_iter().find(|key| node.get(key).is_some()) {
        reader.require(node, "version", "a provider to download");
        for other in ["command", "builtin", "attach", "dir"] {
            reader.at_most_one(node, &[other, key]);
        }
    }
    reader.at_most_one(node, &["parameters", "parameterization"]);
    if let Some(plugin) = &keys.plugin {
        if keys.parameterization.is_none() {
            reader.require(node, "parameters", "a package that is made from a `plugin`");
        }
        for other in ["command", "builtin", "attach", "dir"] {
            reader.at_most_one(node, &[other, "plugin"]);
        }
        if plugin.is_empty() || plugin.contains('/') {
            let message = "expected a plugin's name, such as `terraform-provider`; a path goes in `command`";
            reader.report(Mistake::new(node.value_at("plugin"), message));
        }
    }
    let source = match (keys.command, builtin, keys.attach) {
        (Some(command), ..) => ProviderSource::Command(command.0),
        (_, Some(Builtin::Reference), _) => ProviderSource::Reference,
        (_, Some(Builtin::Echo), _) => ProviderSource::Echo(echo),
        (.., Some(port)) => ProviderSource::Attach(port),
        _ => folder.map_or(ProviderSource::Lookup, ProviderSource::Folder),
    };
    ProviderSpec {
        source,
        version: keys.version.map(|version| version.strip_prefix('v').unwrap_or(&version).to_owned()),
        target: keys.target,
        download_urls: keys.download_url.into_iter().flatten().map(|url| url.0).collect(),
        sha256: keys.sha256.and_then(|sha256| checked_sha256(&sha256, node, reader)),
        config: keys.config.into_iter().flatten().collect(),
        environment: environment(keys.env, keys.inherit_env, node, reader),
        parameters: keys.parameters.unwrap_or_default(),
        plugin: keys.plugin,
        parameterization: keys.parameterization.and_then(|keys| parameterization(keys, reader)),
    }
}

fn source_folder(keys: &mut file::Provider, reader: &mut Reader) -> Option<SourceFolder> {
    if keys.packages.is_some() {
        reader.require(&keys.node, "dir", "a provider with `packages`");
    }
    let dir: std::path::PathBuf = reader.scenario.dir.join(keys.dir.take()?).components().collect();
    if !PLUGIN_FILES.iter().any(|name| dir.join(name).is_file()) {
        let mistake =
            Mistake::new(keys.node.value_at("dir"), format!("there is no PulumiPlugin.yaml in {}", dir.display()));
        reader.report(mistake.help("an executable goes in `command`"));
    }
    Some(SourceFolder { dir, packages: keys.packages.take().unwrap_or_default() })
}

fn parameterization(keys: file::Parameterization, reader: &mut Reader) -> Option<(String, Vec<u8>)> {
    reader.require(&keys.node, "version", "a `parameterization`");
    let value = BASE64_STANDARD.decode(keys.value.unwrap_or_default());
    let value = reader.accept(value.map_err(|_| Mistake::new(keys.node.value_at("value"), "expected base64")))?;
    Some((keys.version?, value))
}

fn program(keys: file::Program, reader: &mut Reader) -> ProgramSpec {
    let node = &keys.node;
    let dir: std::path::PathBuf = reader.scenario.dir.join(keys.dir.unwrap_or_default()).components().collect();
    if !dir.is_dir() {
        reader.report(Mistake::new(node.value_at("dir"), format!("there is no folder {}", dir.display())));
    } else if !["Pulumi.yaml", "Pulumi.yml"].iter().any(|project| dir.join(project).exists()) {
        reader.require(node, "runtime", "a program whose folder has no Pulumi.yaml");
    }
    reader.at_most_one(node, &["language_host", "runtime"]);
    reader.at_most_one(node, &["language_host", "packages"]);
    ProgramSpec {
        language_host: keys.language_host.unwrap_or_default(),
        runtime: keys.runtime.map(|word| word.0),
        dir,
        main: keys.main,
        packages: keys.packages.unwrap_or_default(),
        python: keys.python,
        node: keys.node_version,
        downloads: keys
            .downloads
            .into_iter()
            .flatten()
            .filter_map(|(name, keys)| download(name, keys, reader))
            .collect(),
        environment: environment(keys.env, keys.inherit_env, node, reader),
    }
}

fn download(variable: String, keys: file::Download, reader: &mut Reader) -> Option<Download> {
    let node = &keys.node;
    ["url", "sha256"].iter().for_each(|key| reader.require(node, key, "a download"));
    if variable.is_empty() || variable.contains(['=', '\0']) {
        reader.report(Mistake::new(node.at, "a download's key is an environment variable's name, without `=`"));
    }
    let urls = keys.url?;
    check_urls(&urls, node, "for a file, put its path in `env`", reader)?;
    let sha256 = checked_sha256(&keys.sha256?, node, reader)?;
    Some(Download { variable, urls: urls.into_iter().map(|url| url.1).collect(), sha256 })
}

fn environment(
    set: Option<IndexMap<String, EnvValue>>,
    inherit: Option<Vec<String>>,
    section: &Node,
    reader: &mut Reader,
) -> Environment {
    let mut environment = Environment { inherit: inherit.unwrap_or_default(), ..Environment::default() };
    for (name, value) in set.into_iter().flatten() {
        if name.is_empty() || name.contains(['=', '\0']) || value.text.contains('\0') {
            let at = section.get("env").unwrap_or(section).key_at(&name);
            reader.report(Mistake::new(at, "an environment variable needs a name without `=`, and cannot hold NUL"));
        }
        environment.secrets.extend(value.is_secret.then(|| value.text.clone()));
        environment.set.insert(name, value.text);
    }
    environment
}
