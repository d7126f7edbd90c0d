//! The flags that give the tables their meaning: one for each of the engine's settings.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use sessionize_engine::{Error, Overrides, Setting, Settings};

pub(super) const SAVED: &str = "Settings (saved with the output, so they need not be repeated)";

pub(crate) struct SettingArgs {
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

fn flag(setting: &'static Setting) -> Arg {
    let flag = Arg::new(setting.name).long(setting.name).help(setting.help);
    let flag = flag.value_parser(|text: &str| check(setting.name, text));
    if setting.value_name.is_empty() {
        // A switch is saved, so it takes a value by which a recompute or a rebuild turns it off.
        return flag
            .value_name("off")
            .require_equals(true)
            .num_args(0..=1)
            .default_missing_value("on");
    }
    let action = if setting.is_repeatable { ArgAction::Append } else { ArgAction::Set };
    let flag = flag.value_name(setting.value_name).action(action);
    match setting.bare_value {
        Some(value) => flag.num_args(0..=1).default_missing_value(value),
        None => flag,
    }
}

impl Args for SettingArgs {
    fn augment_args(command: Command) -> Command {
        command.args(Settings::ALL.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut overrides = Overrides::default();
        for Setting { name, .. } in Settings::ALL {
            for text in matches.get_many::<String>(name).into_iter().flatten() {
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
