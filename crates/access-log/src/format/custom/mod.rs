//! Lines in a format that an nginx `log_format` or an Apache `LogFormat` describes.
//!
//! A template is a row of steps, each a value and the text after it. No step goes back, so a
//! line costs at most its length times the template's.

mod paste;
mod read;
mod step;
mod syntax;
mod time;
mod variable;

use self::paste::Escaping;
use self::step::Step;
use self::syntax::Token;
use self::variable::{Extent, NAMES};
use super::positional::{self, Role};

/// A compiled format string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Template {
    /// The text before the first value.
    start: Vec<u8>,
    steps: Vec<Step>,
    escaping: Escaping,
}

impl Template {
    /// Compiles a format as pasted from a configuration file, or says what is wrong with it.
    pub(crate) fn compile(pasted: &str) -> Result<Self, String> {
        let (format, escaping) = paste::unwrap(pasted)?;
        if format.contains('\n') {
            return Err("the log format has a line break in it; quote each of its lines, as the configuration file does".into());
        }
        let mut template = Self { start: Vec::new(), steps: Vec::new(), escaping };
        for token in syntax::tokens(&format)? {
            match token {
                Token::Text(c) => {
                    let text = template
                        .steps
                        .last_mut()
                        .map_or(&mut template.start, |step| &mut step.then);
                    text.extend(c.encode_utf8(&mut [0; 4]).bytes());
                }
                Token::Variable(name) => template.push(name)?,
            }
        }
        template.let_stamps_vary();
        template.assign_roles();
        template.check()?;
        template.let_agent_hold_delimiters();
        Ok(template)
    }

    fn push(&mut self, name: String) -> Result<(), String> {
        let is_known = |name: &str| NAMES.iter().any(|(_, names)| names.contains(&name));
        if let Some(last) = self.steps.last_mut().filter(|last| last.then.is_empty()) {
            match (last.name.as_str(), name.as_str()) {
                _ if matches!(last.extent, Extent::Bytes(_)) => {}
                (
                    "uri" | "document_uri" | "request_uri",
                    "is_args" | "args" | "query_string" | "%query",
                ) => {
                    last.name = "request_uri".into();
                    return Ok(());
                }
                (_, "uri" | "document_uri" | "request_uri") => last.extent = Extent::Before(b'/'),
                ("is_args", "args" | "query_string") => {
                    last.name = name;
                    return Ok(());
                }
                (one, other) if !is_known(one) && !is_known(other) => return Ok(()),
                (one, other) => {
                    return Err(format!(
                        "the log format has nothing between {one} and {other}, so they cannot be told apart; put a space or quotes there"
                    ));
                }
            }
        }
        let extent = variable::extent(&name);
        self.steps.push(Step { name, role: Role::Other, extent, then: Vec::new() });
        Ok(())
    }

    /// A stamp may have a fraction or another form of zone, if what follows it cannot be a part of it.
    fn let_stamps_vary(&mut self) {
        for step in &mut self.steps {
            let inner: &[u8] = match &*step.name {
                "time_iso8601" => b"-+:.TZ",
                "time_local" => b"-+:./ ",
                _ => continue,
            };
            if step
                .then
                .first()
                .is_some_and(|next| !inner.contains(next) && !next.is_ascii_alphanumeric())
            {
                step.extent = Extent::Plain;
            }
        }
    }

    fn assign_roles(&mut self) {
        let names = Vec::from_iter(self.steps.iter().map(|step| &step.name));
        let roles = positional::roles(NAMES, &names);
        self.steps.iter_mut().zip(roles).for_each(|(step, role)| step.role = role);
    }

    fn has(&self, role: Role) -> bool {
        self.steps.iter().any(|step| step.role == role)
    }

    fn check(&self) -> Result<(), String> {
        use Role::*;
        if self.steps.is_empty() {
            return Err("the log format has no variables; paste the string of an nginx log_format or an Apache LogFormat, in single quotes so that the shell leaves each $ alone".into());
        }
        let any = |roles: &[Role]| roles.iter().any(|&role| self.has(role));
        let has_cookie = self
            .steps
            .iter()
            .any(|step| step.name.starts_with("cookie_") || step.name.starts_with("uid_"));
        let has_parts = [Year, Month, Day, Hour, Minute].iter().all(|&role| self.has(role));
        let needs = [
            (
                has_cookie || any(&[Client, ForwardedFor, UserId, Login, Cookies]),
                "a client or user ($remote_addr or %h)",
            ),
            (has_parts || self.has(Time), "a time ($time_local, $time_iso8601, $msec or %t)"),
            (any(&[Request, Url, Path]), "a url ($request, $request_uri, %r or %U)"),
            (self.has(Status), "a status ($status or %>s)"),
        ];
        let missing: Vec<_> =
            needs.iter().filter(|(is_met, _)| !is_met).map(|need| need.1).collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(format!("the log format lacks {}, which every line needs", missing.join(" and ")))
    }

    /// An agent without quotes may hold its own delimiter, so its end is counted from the line's,
    /// unless a later value may hold the delimiter too.
    fn let_agent_hold_delimiters(&mut self) {
        let Some(at) = self.steps.iter().position(|step| step.role == Role::Agent) else { return };
        let [delimiter @ (b' ' | b'|' | b',' | b';')] = self.steps[at].then[..] else { return };
        let later = &self.steps[at + 1..];
        let may_hold = |step: &Step| {
            let is_spaced = matches!(step.extent, Extent::List | Extent::Request);
            step.then.contains(&b'"')
                || step.role == Role::Cookies
                || is_spaced && delimiter != b'|'
        };
        if !later.iter().any(may_hold) {
            let count = |step: &Step| {
                let in_value = delimiter == b' ' && step.name == "time_local";
                step.then.iter().filter(|&&byte| byte == delimiter).count() + usize::from(in_value)
            };
            self.steps[at].extent = Extent::FromEnd(later.iter().map(count).sum());
        }
    }
}
