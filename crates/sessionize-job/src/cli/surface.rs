//! The command line as it is promised. A line of the snapshot may be added, but not changed or removed.

use std::fmt::Write;

use clap::{Arg, ArgAction, CommandFactory};

use sessionize_engine::Settings;

use super::{Cli, Command};

fn described(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}"));
    let mut parts = Vec::from_iter(arg.get_long().map(|long| format!("--{long}")));
    parts.extend(short);
    if arg.get_action().takes_values() {
        let name = &arg.get_value_names().unwrap()[0];
        let is_optional = arg.get_num_args().unwrap().min_values() == 0;
        parts.push(if is_optional { format!("[{name}]") } else { name.to_string() });
        parts
            .extend(arg.get_possible_values().iter().map(|value| format!("|{}", value.get_name())));
        let defaults = arg.get_default_values().iter();
        parts.extend(defaults.map(|value| format!("= {}", value.display())));
    }
    let marks = [
        (matches!(arg.get_action(), ArgAction::Append), "(repeatable)"),
        (arg.is_required_set(), "(required)"),
        (arg.is_last_set(), "(after --)"),
    ];
    parts.extend(marks.iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark.to_string()));
    parts.join(" ")
}

#[test]
fn command_line() {
    let (mut cli, mut text) = (Cli::command().disable_help_subcommand(true), String::new());
    cli.build();
    for command in [&cli].into_iter().chain(cli.get_subcommands()) {
        let hidden = if command.is_hide_set() { " (hidden)" } else { "" };
        writeln!(text, "{}{hidden}", command.get_name()).unwrap();
        let mut args = Vec::from_iter(command.get_arguments());
        args.sort_by_key(|arg| arg.get_long());
        args.into_iter().for_each(|arg| writeln!(text, "  {}", described(arg)).unwrap());
    }

    text += "\nsettings of a new output\n";
    for (setting, value) in Settings::default().values() {
        writeln!(text, "  --{} = {value}", setting.name).unwrap();
    }
    let words = ["sessionize", "follow", "-", "--serve", "--forwarded"];
    let Command::Follow(bare) = <Cli as clap::Parser>::parse_from(words).command else {
        unreachable!()
    };
    let values = Settings::default().overridden_by(&bare.settings.overrides).values();
    let (_, forwarded) = values.iter().find(|(setting, _)| setting.name == "forwarded").unwrap();
    let serve = bare.serve.unwrap();
    writeln!(text, "\nwithout a value\n  --forwarded = {forwarded}\n  --serve = {serve}").unwrap();
    insta::assert_snapshot!(text);
}
