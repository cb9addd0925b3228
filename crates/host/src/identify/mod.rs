//! Which process of a real Pulumi command is the CLI, a provider or the program.
//!
//! File names alone mislead: a plugin may be a script that runs `exec node`, and an inline program is the CLI's parent.
//! So [`rules`] also go by parents, by the addresses among the arguments, and by who listens on them.

mod names;
mod rules;
mod version;

use std::{
    collections::HashMap,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use model::Job;
pub use version::Versions;

use crate::{
    process::{Member, Tree, listener_on, system},
    stack_source::InspectedProcess,
};

/// The name of the CLI.
pub const CLI: &str = "pulumi";
/// The name of every program.
pub const PROGRAM: &str = "program";

/// The CLI, a language host, a provider or a program, with whatever wrappers and children it has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Component {
    pub job: Job,
    /// A provider's is its package's, as in the CLI's log. A language host's is its executable's.
    pub name: String,
    /// Nothing told the plugin's name, so `name` is only that of its script or executable.
    pub is_name_a_guess: bool,
    /// Its outermost process. This tells two launches of one provider apart.
    pub root: i32,
}

#[derive(Clone, Debug)]
pub struct Identified {
    pub member: Member,
    pub component: Component,
    /// It is the one process that does the component's work: no wrapper around that, and no child of it.
    pub is_principal: bool,
    /// The loopback ports of the gRPC calls by which it moves a deployment on. The CLI's port for logs is not one.
    pub ports: Vec<u16>,
}

/// What can be seen of a process.
#[derive(Clone, Debug, Default)]
struct Seen {
    pid: i32,
    parent: i32,
    arguments: Vec<String>,
    /// Under an emulator, the one that is emulated.
    executable: PathBuf,
    /// Go's linker has noted that it is Pulumi's CLI, whatever its file is called.
    is_built_as_cli: bool,
    folder: PathBuf,
    /// Only the variables that the rules read.
    environment: HashMap<String, String>,
    ports: Vec<u16>,
}

/// Follows one tree over time. It may be asked several times a second.
#[derive(Default)]
pub struct Identifier {
    seen: HashMap<i32, Seen>,
    /// A process keeps its name through `exec`, and when its parent has gone.
    known: HashMap<i32, Component>,
}

impl Identifier {
    /// `members` has each parent before its children, as [`Tree::members`] does.
    pub fn identify(&mut self, members: &[Member]) -> Vec<Identified> {
        let mut earlier = std::mem::take(&mut self.seen);
        let mut has_changed = false;
        let mut all: Vec<_> = (members.iter())
            .map(|member| {
                let arguments = member.arguments();
                let same = earlier.remove(&member.pid).filter(|seen| seen.arguments == arguments);
                has_changed |= same.as_ref().is_none_or(|seen| seen.parent != member.parent);
                Seen { parent: member.parent, ..same.unwrap_or_else(|| Seen::new(member, arguments)) }
            })
            .collect();
        let is_local =
            |address: &&SocketAddr| address.ip().to_canonical().is_loopback() || address.ip().is_unspecified();
        for (seen, member) in all.iter_mut().zip(members) {
            let ports: Vec<_> = member.listening().iter().filter(is_local).map(SocketAddr::port).collect();
            has_changed |= seen.ports != ports;
            seen.ports = ports;
        }
        let components = match has_changed {
            true => rules::components(&all, &self.known),
            false => all.iter().map(|seen| self.known[&seen.pid].clone()).collect(),
        };
        let identified = members.iter().zip(&components).enumerate().map(|(at, (member, component))| Identified {
            member: member.clone(),
            component: component.clone(),
            is_principal: rules::principal(&all, &components, component.root) == Some(at),
            ports: rules::serving_ports(&all, &all[at], component.job),
        });
        let identified = identified.collect();
        self.known = all.iter().map(|seen| seen.pid).zip(components).collect();
        self.seen = all.into_iter().map(|seen| (seen.pid, seen)).collect();
        identified
    }
}

impl Seen {
    fn new(member: &Member, arguments: Vec<String>) -> Self {
        let mut environment = member.environment();
        environment.retain(|name, _| rules::VARIABLES.contains(&name.as_str()));
        let folder = system::folder(member.pid).unwrap_or_default();
        Self { parent: member.parent, arguments, folder, environment, ..Self::of_executable(member) }
    }

    fn of_executable(member: &Member) -> Self {
        let subject = InspectedProcess::new(member, None);
        Self {
            pid: member.pid,
            is_built_as_cli: version::is_cli(&subject),
            executable: subject.executable,
            ..Self::default()
        }
    }
}

/// The processes that work for a CLI without descending from it: an inline program's host, and attached providers.
pub fn external_processes(cli: &Member) -> Vec<i32> {
    let seen = Seen::new(cli, cli.arguments());
    let attached = rules::attached_providers(&seen).into_iter().map(|(_, port)| port);
    rules::inline_port(&seen).into_iter().chain(attached).filter_map(|port| Some(listener_on(port)?.0)).collect()
}

/// The running `pulumi` commands of these users, the oldest first, without those that another of them has started.
pub fn running_commands(users: &[u32]) -> Vec<i32> {
    let theirs = system::all().into_iter().filter(|pid| system::user(*pid).is_some_and(|user| users.contains(&user)));
    let mut commands: Vec<_> = theirs.filter_map(|pid| Tree::single(pid)?.members().pop()).collect();
    commands.retain(|member| rules::is_cli(&Seen::of_executable(member)));
    commands.sort_by_key(Member::started);
    let is_nested =
        |member: &Member| system::ancestors(member.pid).any(|pid| commands.iter().any(|cli| cli.pid == pid));
    commands.iter().filter(|member| !is_nested(member)).map(|member| member.pid).collect()
}

fn file_name(path: &(impl AsRef<Path> + ?Sized)) -> &str {
    path.as_ref().file_name().and_then(|name| name.to_str()).unwrap_or_default().trim_end_matches(" (deleted)")
}
