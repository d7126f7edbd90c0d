//! The flags that give the tables their meaning: one for each of the engine's settings.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use sessionize_engine::{Error, Overrides, Setting, Settings};

pub(super) const SAVED: &str = "Settings (saved with the output, so they need not be repeated)";

/// With `ONLY_LINES`, those alone that say how a line is read, or whether.
pub(crate) struct SettingArgs<const ONLY_LINES: bool = false> {
    pub overrides: Overrides,
}

/// Checks one value of a setting, so that a bad one is wrong usage, found before any log is read.
pub(super) fn check(name: &str, text: &str) -> Result<String, String> {
    match Overrides::default().with(name, text) {
        Ok(_) => Ok(text.to_owned()),
        Err(Error::BadSetting { problem, .. }) => Err(problem),
        Err(error) => Err(error.to_string()),
    }
}

/// A switch has a second flag that turns it off, since it is saved.
fn flags(setting: &'static Setting) -> Vec<Arg> {
    let flag = Arg::new(setting.name).long(setting.name).help(setting.help);
    if setting.value_name.is_empty() {
        let off = Arg::new(negated(setting.name))
            .long(negated(setting.name))
            .conflicts_with(setting.name);
        let off = match setting.name {
            "hits" => off.help("Keep no hits. If there are some, --force deletes them"),
            _ => off.hide(true),
        };
        return [flag, off].map(|flag| flag.action(ArgAction::SetTrue)).into();
    }
    let action = if setting.is_repeatable { ArgAction::Append } else { ArgAction::Set };
    let flag = flag.value_name(setting.value_name).action(action);
    let flag = flag.value_parser(|text: &str| check(setting.name, text));
    vec![match setting.bare_value {
        Some(value) => flag.num_args(0..=1).default_missing_value(value),
        None => flag,
    }]
}

fn negated(name: &str) -> String {
    format!("no-{name}")
}

fn settings(only_lines: bool) -> impl Iterator<Item = &'static Setting> {
    const OF_LINES: [&str; 8] = [
        "log-format",
        "field",
        "timezone",
        "date-order",
        "forwarded",
        "proxy",
        "exclude",
        "only-host",
    ];
    Settings::ALL.iter().filter(move |setting| !only_lines || OF_LINES.contains(&setting.name))
}

impl<const ONLY_LINES: bool> Args for SettingArgs<ONLY_LINES> {
    fn augment_args(command: Command) -> Command {
        command.args(settings(ONLY_LINES).flat_map(flags))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const ONLY_LINES: bool> FromArgMatches for SettingArgs<ONLY_LINES> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut overrides = Overrides::default();
        for Setting { name, value_name, .. } in settings(ONLY_LINES) {
            let texts: Vec<&str> = if value_name.is_empty() {
                let given =
                    [(matches.get_flag(name), "on"), (matches.get_flag(&negated(name)), "off")];
                given.into_iter().filter_map(|(is_given, text)| is_given.then_some(text)).collect()
            } else {
                matches.get_many::<String>(name).into_iter().flatten().map(String::as_str).collect()
            };
            for text in texts {
                let refuse = |error| clap::Error::raw(ErrorKind::InvalidValue, error);
                overrides = overrides.with(name, text).map_err(refuse)?;
            }
        }
        Ok(Self { overrides })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
