//! From what is seen of each process to the component that it belongs to.

use std::{collections::HashMap, net::SocketAddr};

use model::Job;

use super::{CLI, Component, PROGRAM, Seen, file_name, names};

const ATTACHED: &str = "PULUMI_DEBUG_PROVIDERS";
/// A language host gives a program the monitor's address in one of these, or after `--monitor`.
const MONITOR: [&str; 2] = ["PULUMI_MONITOR", "PULUMI_NODEJS_MONITOR"];
pub const VARIABLES: [&str; 4] = [ATTACHED, MONITOR[0], MONITOR[1], "PATH"];
/// They start the real thing, and wait for it.
const WRAPPERS: &str = "bash bun dash dotnet env go gradle mvn npm npx pnpm poetry sh sudo time timeout uv yarn zsh";

/// One for each of `all`, in which parents come first. `known` is the last outcome.
pub fn components(all: &[Seen], known: &HashMap<i32, Component>) -> Vec<Component> {
    let mut found = HashMap::<i32, Component>::new();
    for seen in all {
        let parent = found.get(&seen.parent);
        let now = component(seen, parent, all);
        // Between fork and exec a process looks like its parent, so only what it was in its own right is remembered.
        let before = known.get(&seen.pid).filter(|before| match before.root == seen.pid {
            true => {
                !before.is_name_a_guess && before.job != Job::Other && (now.is_name_a_guess || now.root != seen.pid)
            }
            false => parent.is_none() && now.job == Job::Other,
        });
        found.insert(seen.pid, before.cloned().unwrap_or(now));
    }
    all.iter().map(|seen| found[&seen.pid].clone()).collect()
}

fn component(seen: &Seen, parent: Option<&Component>, all: &[Seen]) -> Component {
    let own = |job, name: &str| Component { job, name: name.into(), is_name_a_guess: false, root: seen.pid };
    let clis = || all.iter().filter(|other| is_cli(other));
    let parent_job = parent.map(|parent| parent.job);
    let is_fork = all.iter().any(|other| other.pid == seen.parent && other.arguments == seen.arguments);

    if clis().filter_map(inline_port).any(|port| seen.ports.contains(&port)) {
        return own(Job::Program, PROGRAM);
    }
    if let Some((name, _)) = clis().flat_map(attached_providers).find(|(_, port)| seen.ports.contains(port)) {
        return own(Job::Provider, name);
    }
    if let Some(parent) = parent.filter(|_| is_fork) {
        return parent.clone();
    }
    if is_cli(seen) {
        return own(Job::Cli, CLI);
    }
    if let Some((job, name)) = names::from_arguments(seen) {
        // A script of that name may start an executable of that name.
        let same = parent.filter(|parent| (parent.job, &parent.name) == (job, &name));
        return same.cloned().unwrap_or_else(|| own(job, &name));
    }
    let is_given_engine = flag(seen, "--monitor").is_none() && engine_port(seen).is_some();
    let is_plugin = match parent_job {
        // A wrapper need not pass the engine's address on, but a plugin has to listen.
        Some(Job::Cli) => {
            !seen.ports.is_empty() || engine_port(seen).is_some_and(|port| clis().any(|cli| cli.ports.contains(&port)))
        }
        Some(Job::LanguageHost) => is_given_engine,
        None | Some(Job::Other) => is_given_engine && !seen.ports.is_empty(),
        Some(_) => false,
    };
    let is_wrapped_host = || all.iter().any(|other| Some(other.pid) == parent.map(|it| it.root) && is_wrapper(other));
    match parent {
        Some(parent) if parent.job == Job::LanguageHost && is_plugin && is_wrapped_host() => parent.clone(),
        _ if is_plugin => match names::from_launcher(seen) {
            Some((job, name)) => own(job, &name),
            None => Component { is_name_a_guess: true, ..own(Job::Provider, &names::guess(seen)) },
        },
        Some(parent) if parent.job == Job::LanguageHost => own(Job::Program, PROGRAM),
        Some(parent) if parent.job != Job::Other => parent.clone(),
        _ if monitor_port(seen).is_some() => own(Job::Program, PROGRAM),
        Some(parent) => parent.clone(),
        None => own(Job::Other, &names::guess(seen)),
    }
}

pub fn is_cli(seen: &Seen) -> bool {
    seen.is_built_as_cli || file_name(&seen.executable) == CLI
}

fn is_wrapper(seen: &Seen) -> bool {
    WRAPPERS.split(' ').any(|name| name == file_name(&seen.executable))
}

/// The index of the process that does the work of the component with this root.
pub fn principal(all: &[Seen], components: &[Component], root: i32) -> Option<usize> {
    let members = || (0..all.len()).filter(|at| components[*at].root == root);
    let serves = |at: &usize| components[*at].job != Job::Program && !all[*at].ports.is_empty();
    members().find(serves).or_else(|| members().find(|at| !is_wrapper(&all[*at]))).or_else(|| members().next())
}

pub fn serving_ports(all: &[Seen], seen: &Seen, job: Job) -> Vec<u16> {
    let is_for_logs =
        |port: &u16| all.iter().any(|plugin| plugin.parent == seen.pid && engine_port(plugin) == Some(*port));
    match job {
        Job::Cli => seen.ports.iter().copied().filter(|port| !is_for_logs(port)).collect(),
        Job::Provider | Job::Analyzer => seen.ports.clone(),
        // It may be a provider that was started by hand.
        Job::Other if !all.iter().any(is_cli) => seen.ports.clone(),
        Job::Program => Vec::from_iter(monitor_port(seen)),
        Job::LanguageHost | Job::Other => Vec::new(),
    }
}

/// The Automation API tells the CLI where its inline program is served.
pub fn inline_port(cli: &Seen) -> Option<u16> {
    local_port(flag(cli, "--client")?)
}

fn monitor_port(program: &Seen) -> Option<u16> {
    local_port(
        flag(program, "--monitor").or_else(|| Some(MONITOR.iter().find_map(|it| program.environment.get(*it))?))?,
    )
}

fn flag<'a>(seen: &'a Seen, name: &str) -> Option<&'a str> {
    let joined = seen.arguments.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    joined.or_else(|| seen.arguments.windows(2).find(|pair| pair[0] == name).map(|pair| &*pair[1]))
}

/// The package and port of each provider that the CLI was told is running already.
pub fn attached_providers(cli: &Seen) -> Vec<(&str, u16)> {
    let entries = cli.environment.get(ATTACHED).into_iter().flat_map(|list| list.split(','));
    entries
        .filter_map(|entry| entry.trim().split_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?))))
        .collect()
}

/// The CLI gives every plugin its own address as an argument.
fn engine_port(plugin: &Seen) -> Option<u16> {
    plugin.arguments.iter().skip(1).find_map(|word| local_port(word))
}

fn local_port(word: &str) -> Option<u16> {
    word.parse::<SocketAddr>().ok().filter(|address| address.ip().is_loopback()).map(|address| address.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a parent's pid, a command line and its ports. Pids count from 1.
    fn tree(processes: &[(i32, &str, &[u16])]) -> Vec<Seen> {
        let seen = |(pid, (parent, line, ports)): (i32, &(i32, &str, &[u16]))| {
            let arguments = shlex::split(line).unwrap();
            Seen {
                pid,
                parent: *parent,
                executable: arguments[0].clone().into(),
                arguments,
                ports: ports.to_vec(),
                ..Seen::default()
            }
        };
        (1..).zip(processes).map(seen).collect()
    }

    /// "name/root", with a star on each principal.
    fn labels(all: &[Seen], known: &HashMap<i32, Component>) -> Vec<String> {
        let found = components(all, known);
        let star = |at: usize| if principal(all, &found, found[at].root) == Some(at) { "*" } else { "" };
        found.iter().enumerate().map(|(at, it)| format!("{:?} {}/{}{}", it.job, it.name, it.root, star(at))).collect()
    }

    #[test]
    fn each_process_of_a_deployment_is_known_through_its_wrappers() {
        let all = tree(&[
            (0, "bash deploy.sh", &[]),
            (1, "/bin/pulumi up", &[7000, 7001]),
            (2, "/bin/pulumi-language-python 127.0.0.1:7000", &[7002]),
            (3, "uv run python -u /bin/pulumi-language-python-exec --monitor 127.0.0.1:7001", &[]),
            (4, "python -u /bin/pulumi-language-python-exec --monitor 127.0.0.1:7001", &[]),
            (2, "sh /p/resource-aws-v6.0.0/pulumi-resource-aws 127.0.0.1:7000", &[]),
            (6, "/opt/real-aws 127.0.0.1:7000", &[7003]),
            (7, "/opt/terraform-provider-aws", &[]),
            (2, "python -u -m pulumi.dynamic 127.0.0.1:7000", &[7004]),
            (2, "node /a/node_modules/@pulumi/pulumi/cmd/dynamic-provider 127.0.0.1:7000", &[7005]),
            (3, "python /p/resource-azure-native-v2.1.0/__main__.py 127.0.0.1:7000", &[7006]),
            (2, "git status", &[]),
            (1, "sh -c 'ls bin/pulumi-resource-aws'", &[]),
        ]);
        let expected = [
            "Other deploy/1*",
            "Cli pulumi/2*",
            "LanguageHost pulumi-language-python/3*",
            "Program program/4",
            "Program program/4*",
            "Provider aws/6",
            "Provider aws/6*",
            "Provider aws/6",
            "Provider pulumi-python/9*",
            "Provider pulumi-nodejs/10*",
            "Provider azure-native/11*",
            "Cli pulumi/2",
            "Other deploy/1",
        ];
        assert_eq!(labels(&all, &HashMap::new()), expected);
        assert_eq!(serving_ports(&all, &all[1], Job::Cli), [7001]);
    }

    #[test]
    fn the_process_that_serves_the_clis_client_port_is_the_program() {
        let all = tree(&[
            (0, "npm start", &[]),
            (1, "node index.js", &[9000]),
            (2, "pulumi up --client=127.0.0.1:9000", &[1]),
        ]);
        assert_eq!(labels(&all, &HashMap::new()), ["Other npm/1*", "Program program/2*", "Cli pulumi/3*"]);
    }

    #[test]
    fn a_provider_keeps_its_name_through_exec_and_has_its_scripts_without_one() {
        let with = |line| tree(&[(0, "pulumi up", &[7000]), (1, line, &[])]);
        let (before, after) =
            (with("sh /x/pulumi-resource-mine 127.0.0.1:7000"), with("node /x/serve.js 127.0.0.1:7000"));
        let known = (1..).zip(components(&before, &HashMap::new())).collect();
        assert_eq!(labels(&after, &known)[1], "Provider mine/2*");
        assert_eq!(labels(&after, &HashMap::new())[1], "Provider serve/2*");
    }

    #[test]
    fn an_attached_provider_is_known_by_its_port() {
        let mut all = tree(&[(0, "/tmp/__debug_bin", &[4000]), (0, "pulumi up", &[7000])]);
        all[1].environment.insert(ATTACHED.into(), "aws:3999, mine:4000".into());
        assert_eq!(labels(&all, &HashMap::new())[0], "Provider mine/1*");
    }
}
