//! A command line that is safe to put in a bug report. Any argument may be a secret, so only known kinds are kept.

use std::{net::SocketAddr, path::Path};

use host::identify::Identified;
use model::{Job, text::one_line};

/// The first word after `pulumi` is kept if it is one of these.
const COMMANDS: &str = "cancel config destroy import install plugin preview refresh stack state up update watch";
const SCRIPTS: [&str; 7] = ["js", "cjs", "mjs", "ts", "py", "sh", "dll"];
const MOST_WORDS: usize = 12;
const LEFT_OUT: &str = "…";

/// Such as "pulumi up".
pub fn title(process: &Identified) -> String {
    let arguments = process.member.arguments();
    let verb = arguments.iter().skip(1).find(|word| is_command(word)).filter(|_| process.component.job == Job::Cli);
    one_line(&Vec::from_iter([&process.component.name].into_iter().chain(verb).map(String::as_str)).join(" "))
}

pub fn redacted(process: &Identified) -> String {
    redact(&process.member.arguments(), process.component.job == Job::Cli)
}

fn is_command(word: &str) -> bool {
    COMMANDS.split(' ').any(|command| command == word)
}

fn redact(arguments: &[String], is_cli: bool) -> String {
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let word = |(at, word): (usize, &String)| {
        let is_flag = |name: &str| name.bytes().all(|byte| byte == b'-' || byte.is_ascii_lowercase());
        let is_script =
            at == 1 && Path::new(word).extension().is_some_and(|it| SCRIPTS.iter().any(|known| it == *known));
        match word.split_once('=') {
            // A process may have put anything after its name.
            _ if at == 0 => file_name(word.split(' ').next().unwrap_or_default()),
            None if is_script => file_name(word),
            None if is_cli && at == 1 && is_command(word) => word.clone(),
            None if word.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback()) => word.clone(),
            // More than one letter after a single dash may be a flag with its value.
            None if is_flag(word) && (word.starts_with("--") || word.starts_with('-') && word.len() == 2) => {
                word.clone()
            }
            Some((name, _)) if name.starts_with("--") && is_flag(name) => format!("{name}={LEFT_OUT}"),
            _ => LEFT_OUT.into(),
        }
    };
    let mut words: Vec<_> = arguments.iter().enumerate().map(word).collect();
    words.dedup_by(|a, b| a == b && a == LEFT_OUT);
    words.truncate(MOST_WORDS);
    one_line(&words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_flags_and_loopback_addresses_are_kept() {
        let redacted = |line: &str| redact(&shlex::split(line).unwrap(), line.contains("pulumi "));
        assert_eq!(
            redacted("/bin/pulumi up --yes -c db:pass=hunter --message=hunter"),
            "pulumi up --yes -c … --message=…"
        );
        assert_eq!(redacted("pulumi config set --secret key up"), "pulumi config … --secret …");
        assert_eq!(redacted("node /home/me/p.js 127.0.0.1:4000"), "node p.js 127.0.0.1:4000");
        assert_eq!(redacted("mysql -phunter https://me:hunter@host/x.js"), "mysql …");
        assert_eq!(redacted("'psql: me/hunter'"), "psql:");
    }
}
