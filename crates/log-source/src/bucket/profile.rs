//! Reads the chosen profile from AWS's `config` and `credentials` files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{env, fs, io};

use crate::error::advised;

/// The value of an environment variable, unless it is empty.
pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Default)]
pub(super) struct Profile {
    settings: HashMap<String, String>,
}

impl Profile {
    pub(super) fn load() -> io::Result<Self> {
        let chosen = variable("AWS_PROFILE");
        let name = chosen.as_deref().unwrap_or("default");
        let (mut profile, mut is_found) = (Self::default(), false);
        for (file, setting) in
            [("config", "AWS_CONFIG_FILE"), ("credentials", "AWS_SHARED_CREDENTIALS_FILE")]
        {
            let usual = || Some(env::home_dir()?.join(".aws").join(file));
            let Some(path) = variable(setting).map(PathBuf::from).or_else(usual) else { continue };
            match fs::read_to_string(&path) {
                Ok(text) => is_found |= profile.take_in(&text, name),
                // A service's user often has no home that it may read.
                Err(error) if chosen.is_none() || error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    let cause = format!("{}: {error}", path.display());
                    return Err(advised(cause, "make that file readable"));
                }
            }
        }
        if chosen.is_some() && !is_found {
            return Err(advised(format!("there is no AWS profile {name:?}"), "check AWS_PROFILE"));
        }
        Ok(profile)
    }

    /// Returns whether `text` has a section for the profile.
    fn take_in(&mut self, text: &str, name: &str) -> bool {
        let (mut is_found, mut is_inside, mut is_nested) = (false, false, false);
        for line in text.lines() {
            let header = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']'));
            if let Some((section, _)) = header {
                is_inside = section.strip_prefix("profile ").unwrap_or(section).trim() == name;
                (is_found, is_nested) = (is_found || is_inside, false);
            } else if let Some((key, value)) = line.split_once('=')
                && is_inside
                && !key.trim().starts_with(['#', ';'])
                && !(is_nested && key.starts_with([' ', '\t']))
            {
                // A key with no value opens an indented block of one service's settings.
                is_nested = value.trim().is_empty();
                self.settings.insert(key.trim().to_ascii_lowercase(), value.trim().to_owned());
            }
        }
        is_found
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Passing over such a profile would sign in as someone else.
    pub(super) fn check_is_supported(&self) -> io::Result<()> {
        let ways =
            ["role_arn", "sso_session", "sso_start_url", "login_session", "credential_process"];
        match ways.into_iter().find(|way| self.get(way).is_some()) {
            Some(way) => Err(advised(
                format!("the AWS profile signs in with {way}, which is not supported"),
                "set the variables that `aws configure export-credentials --format env` prints",
            )),
            None => Ok(()),
        }
    }
}
