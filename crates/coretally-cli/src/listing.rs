//! Lists the commands and their flags. No part of the listing may go or change.

use clap::{Arg, Command, CommandFactory};

fn describe(argument: &Arg) -> String {
    let longs = argument.get_long().into_iter();
    let longs = longs.chain(argument.get_all_aliases().unwrap_or_default());
    let mut words = Vec::from_iter(longs.map(|name| format!("--{name}")));
    words.extend(argument.get_short().map(|letter| format!("-{letter}")));
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices = Vec::from_iter(choices.iter().flat_map(|c| c.get_name_and_aliases()));
        let names = argument.get_value_names().unwrap_or_default();
        words.push(match choices.is_empty() {
            true => format!("<{}>", names.join(" ")),
            false => format!("<{}>", choices.join("|")),
        });
        let defaults = argument.get_default_values().iter();
        words.extend(defaults.map(|value| format!("(default {})", value.display())));
    }
    let repeats = matches!(argument.get_action(), clap::ArgAction::Append);
    words.extend(repeats.then(|| "(repeats)".into()));
    words.extend(argument.is_required_set().then(|| "(required)".into()));
    words.join(" ")
}

fn list(above: &str, command: &Command) -> String {
    let name = format!("{above}{} ", command.get_name());
    let shown = command.get_arguments().filter(|a| !a.is_hide_set());
    let arguments = shown.map(|argument| format!("  {}\n", describe(argument)));
    let commands = command.get_subcommands().filter(|c| !c.is_hide_set());
    let parts = arguments.chain(commands.map(|command| list(&name, command)));
    format!("{}\n{}", name.trim(), String::from_iter(parts))
}

#[test]
fn the_command_line_is_as_listed() {
    insta::with_settings!({snapshot_path => "../../../checks/api", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("command-line", list("", &crate::commands::Arguments::command()));
    });
}
