//! What every setting has in common: how it takes its values from text, and shows them again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::values::NONE;

/// The description of one setting, from which a program can make its flag or its form.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// Its name, as in `user-key`.
    pub name: &'static str,
    /// A word for its value, as in `DURATION`. It is empty for a switch, which is `on` or `off`.
    pub value_name: &'static str,
    /// What it means, in one line.
    pub help: &'static str,
    /// Whether it takes any number of values.
    pub is_repeatable: bool,
    /// The value that its name stands for when it is given without one, if that is allowed.
    pub bare_value: Option<&'static str>,
    pub(super) change: Change,
}

/// What a later run may do to a saved setting.
#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    /// It needs the lines themselves, and so a rebuild.
    Refused,
    /// A recompute may change it.
    Recomputed,
    MayAdd,
    Allowed,
}

/// A setting's values, as they would be typed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum SettingValue {
    /// The value of a setting that takes one, if it is set.
    Once(Option<String>),
    /// The values of a repeatable setting.
    Repeated(Vec<String>),
}

impl SettingValue {
    /// Each value.
    pub fn texts(&self) -> &[String] {
        match self {
            Self::Once(value) => value.as_slice(),
            Self::Repeated(values) => values,
        }
    }
}

/// Values with spaces are quoted, so that different lists read differently.
impl fmt::Display for SettingValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |value: &String| {
            if value.contains([' ', '"']) { format!("{value:?}") } else { value.clone() }
        };
        match self.texts() {
            [] => f.write_str(NONE),
            values => f.write_str(&Vec::from_iter(values.iter().map(quoted)).join(" ")),
        }
    }
}

pub(super) type Parse<T> = fn(&str) -> Result<T, String>;

/// The field that holds a setting's values of type `T`. The field's own type says how many there are.
pub(super) trait Holds<T> {
    const IS_REPEATABLE: bool = true;

    /// Takes the texts that were given for the setting, of which there is at least one.
    fn take(&mut self, texts: &[String], parse: Parse<T>) -> Result<(), String>;

    fn show(&self, show: impl Fn(&T) -> String) -> SettingValue;
}

/// Always one value.
impl<T> Holds<T> for T {
    const IS_REPEATABLE: bool = false;

    fn take(&mut self, texts: &[String], parse: Parse<T>) -> Result<(), String> {
        texts.iter().try_for_each(|text| parse(text).map(|value| *self = value))
    }

    fn show(&self, show: impl Fn(&T) -> String) -> SettingValue {
        SettingValue::Once(Some(show(self)))
    }
}

/// One value, which `none` clears.
impl<T> Holds<T> for Option<T> {
    const IS_REPEATABLE: bool = false;

    fn take(&mut self, texts: &[String], parse: Parse<T>) -> Result<(), String> {
        for text in texts {
            *self = (text != NONE).then(|| parse(text)).transpose()?;
        }
        Ok(())
    }

    fn show(&self, show: impl Fn(&T) -> String) -> SettingValue {
        SettingValue::Once(self.as_ref().map(show))
    }
}

fn parse_all<T, C: FromIterator<T>>(texts: &[String], parse: Parse<T>) -> Result<C, String> {
    texts.iter().filter(|text| *text != NONE).map(|text| parse(text)).collect()
}

/// Values in no order, which those given replace.
impl<T: Ord> Holds<T> for BTreeSet<T> {
    fn take(&mut self, texts: &[String], parse: Parse<T>) -> Result<(), String> {
        parse_all(texts, parse).map(|values| *self = values)
    }

    fn show(&self, show: impl Fn(&T) -> String) -> SettingValue {
        SettingValue::Repeated(self.iter().map(show).collect())
    }
}

/// Values by name, which those given replace.
impl Holds<(String, String)> for BTreeMap<String, String> {
    fn take(&mut self, texts: &[String], parse: Parse<(String, String)>) -> Result<(), String> {
        parse_all(texts, parse).map(|values| *self = values)
    }

    fn show(&self, show: impl Fn(&(String, String)) -> String) -> SettingValue {
        SettingValue::Repeated(self.clone().into_iter().map(|pair| show(&pair)).collect())
    }
}

/// Values in order, to which those given are added. `none` clears the ones before it.
impl<T: PartialEq> Holds<T> for Vec<T> {
    fn take(&mut self, texts: &[String], parse: Parse<T>) -> Result<(), String> {
        for text in texts {
            match (text != NONE).then(|| parse(text)).transpose()? {
                None => self.clear(),
                Some(value) if !self.contains(&value) => self.push(value),
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn show(&self, show: impl Fn(&T) -> String) -> SettingValue {
        SettingValue::Repeated(self.iter().map(show).collect())
    }
}

/// Declares the settings, and makes their struct and the list of their descriptions.
///
/// Each has its help, then its field with the type and default that are saved, then its name, a word
/// for its value, its [`Change`], and the functions that read and show one value of the type named.
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        pub struct $settings:ident {$(
            #[doc = $help:literal]
            $field:ident: $type:ty $(= $default:expr)? => {
                $name:literal $value_name:literal $([$bare_value:expr])?, $change:ident,
                $value:ty: $parse:expr, $show:expr
            }
        )+}
    ) => {
        $(#[$attribute])*
        pub struct $settings {
            $(pub(crate) $field: $type,)+
        }

        impl Default for $settings {
            fn default() -> Self {
                Self { $($field: None$(.or(Some($default)))?.unwrap_or_default(),)+ }
            }
        }

        impl $settings {
            /// The descriptions of all settings.
            pub const ALL: &[Setting] = &[$(Setting {
                name: $name,
                value_name: $value_name,
                help: $help.trim_ascii(),
                is_repeatable: <$type as Holds<$value>>::IS_REPEATABLE,
                bare_value: [$(Some($bare_value),)? None][0],
                change: Change::$change,
            }),+];

            /// Each setting's description and values.
            pub fn values(&self) -> Vec<(&'static Setting, SettingValue)> {
                let values = [$(Holds::<$value>::show(&self.$field, $show)),+];
                Self::ALL.iter().zip(values).collect()
            }

            fn take(&mut self, name: &str, texts: &[String]) -> Result<(), String> {
                match name {
                    $($name => Holds::<$value>::take(&mut self.$field, texts, $parse),)+
                    _ => Err(format!("there is no such setting; give one of {}", [$($name),+].join(", "))),
                }
            }
        }
    };
}
pub(super) use settings;
