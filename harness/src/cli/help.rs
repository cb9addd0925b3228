//! The top-level `--help`, whose commands are grouped by the task that they serve.

use clap::{Command, CommandFactory};

use super::Cli;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Commands", &["demo", "run"]),
    ("When `pulumi up` is stuck or slow", &["inspect", "watch", "diagnose", "import", "replay"]),
    ("When you maintain a provider", &["conform", "fuzz", "init", "cleanup"]),
    ("For a nightly job", &["compare", "report"]),
    ("To narrow a fault down", &["shrink", "bisect", "sweep"]),
    ("Other commands", &["validate", "list", "schema", "provider", "completions"]),
];

const START: &str = "\
Start here:
  pulumi-stress inspect                       Why is my running `pulumi up` stuck?
  pulumi-stress conform --provider NAME       Does my provider follow the protocol?
  pulumi-stress run stress/ --baseline DIR    Did anything get slower since last night?

`pulumi-stress COMMAND --help` has a command's options and an example.";

const EXIT_CODES: [(u8, &str); 5] = [
    (0, "Every run passed, or reproduced the findings that its scenario expects"),
    (1, "An unexpected finding, an expected one that did not appear, or a regression"),
    (2, "Bad usage or bad input; nothing was started"),
    (3, "Inconclusive: something needed is missing, or pulumi-stress itself failed"),
    (130, "Interrupted; the results so far are saved"),
];

/// The whole command line. clap has no groups of commands, so its own list is replaced.
pub fn command() -> Command {
    let command = Cli::command();
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut list = String::new();
    for (title, names) in GROUPS {
        list += &format!("{header}{title}:{header:#}\n");
        for one in names.iter().filter_map(|name| command.find_subcommand(name)) {
            list += &format!("  {literal}{:11}{literal:#}  {}\n", one.get_name(), one.get_about().unwrap_or_default());
        }
        list.push('\n');
    }
    let options = format!("{header}Options:{header:#}\n{{options}}");
    let codes = Vec::from_iter(EXIT_CODES.map(|(code, meaning)| format!("  {code:<3}  {meaning}"))).join("\n");
    let ending = format!("Exit codes:\n{codes}\n\n{START}");
    command
        .help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}{{after-help}}"))
        .after_help(ending)
}

/// Generates docs/commands.md.
#[cfg(test)]
mod tests {
    use clap::Arg;

    use super::*;

    const INTRODUCTION: &str = "\
# Commands

This page is generated from the same definitions as `--help`. To renew it, run `UPDATE_EXPECT=1 make test TEST=reference_is`.

";

    /// Text that Markdown shows as it is, apart from its code spans.
    fn escaped(text: impl ToString) -> String {
        let escape = |(at, part): (usize, &str)| {
            if at % 2 == 1 {
                part.to_owned()
            } else {
                part.replace('*', "\\*").replace('<', "&lt;").replace('$', "\\$")
            }
        };
        Vec::from_iter(text.to_string().split('`').enumerate().map(escape)).join("`").replace('|', "\\|")
    }

    fn row(argument: &Arg) -> String {
        let mut meaning = escaped(argument.get_help().unwrap_or_else(|| panic!("{argument} has no help")));
        if argument.get_action().takes_values() {
            let values = argument.get_possible_values().into_iter().map(|value| {
                let help = value.get_help().map(|help| format!(": {}", escaped(help))).unwrap_or_default();
                format!("<br>`{}`{help}", value.get_name())
            });
            meaning.extend(argument.get_default_values().iter().map(|it| format!(" [default: {}]", it.display())));
            meaning.extend(values);
        }
        format!("| `{argument}` | {meaning} |\n")
    }

    /// Indented lines are commands.
    fn examples(after_help: &str) -> String {
        let lines = Vec::from_iter(after_help.lines().filter(|line| !line.is_empty()));
        let parts = lines.chunk_by(|a, b| a.starts_with("  ") == b.starts_with("  ")).map(|lines| {
            let text = Vec::from_iter(lines.iter().map(|line| line.trim())).join("\n");
            if lines[0].starts_with("  ") { format!("```sh\n{text}\n```\n\n") } else { escaped(text) + "\n\n" }
        });
        parts.collect()
    }

    fn section(command: &mut Command) -> String {
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        let about = escaped(command.get_long_about().or(command.get_about()).unwrap());
        let about = about.replacen("\n\n", ".\n\n", 1).replace("..\n", ".\n");
        let mut text =
            format!("## {}\n\n{}.\n\n```text\n{usage}\n```\n\n", command.get_name(), about.trim_end_matches('.'));
        let mut arguments =
            Vec::from_iter(command.get_arguments().filter(|it| !it.is_hide_set() && it.get_id() != "help"));
        arguments.sort_by_key(|argument| (argument.get_help_heading(), !argument.is_positional()));
        for group in arguments.chunk_by(|a, b| a.get_help_heading() == b.get_help_heading()) {
            let rows: String = group.iter().map(|argument| row(argument)).collect();
            text +=
                &format!("| {} | Meaning |\n|---|---|\n{rows}\n", group[0].get_help_heading().unwrap_or("Argument"));
        }
        text + &examples(&command.get_after_help().unwrap().to_string())
    }

    #[test]
    fn the_command_reference_is_current() {
        let mut all = command();
        all.build();
        let (mut page, mut sections) = (format!("{INTRODUCTION}| Task | Commands |\n|---|---|\n"), String::new());
        for (title, names) in GROUPS {
            let links = Vec::from_iter(names.iter().map(|name| format!("[`{name}`](#{name})"))).join(", ");
            page += &format!("| {} | {links} |\n", if title == "Commands" { "To start" } else { title });
            sections.extend(names.iter().map(|name| section(all.find_subcommand_mut(name).unwrap())));
        }
        page += &format!("\n{sections}## Exit codes\n\n| Code | Meaning |\n|---|---|\n");
        page.extend(EXIT_CODES.map(|(code, meaning)| format!("| {code} | {meaning} |\n")));
        expect_test::expect_file!["../../../docs/commands.md"].assert_eq(&page);
    }

    #[test]
    fn each_command_is_in_one_group_and_its_line_fits_a_terminal() {
        let command = command();
        let shown = Vec::from_iter(command.get_subcommands().filter(|one| !one.is_hide_set()));
        assert!(shown.iter().all(|one| one.get_about().unwrap().to_string().len() <= 80 - 15));
        let mut names = Vec::from_iter(shown.iter().map(|one| one.get_name()));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        names.sort();
        grouped.sort();
        assert_eq!(names, grouped);
    }
}
