//! W3C extended logs, as IIS and CloudFront write them: directives name the columns of the rows.

mod row;

use super::positional::{self, Names, Role};

const NAMES: &Names = &[
    (Role::Date, &["date"]),
    (Role::Time, &["time"]),
    (Role::Client, &["c-ip", "c-dns"]),
    (Role::Login, &["cs-username", "c-auth-id"]),
    (Role::Method, &["cs-method"]),
    (Role::Url, &["cs-uri-stem", "cs-uri"]),
    (Role::Query, &["cs-uri-query"]),
    (Role::Status, &["sc-status"]),
    (Role::Size, &["sc-bytes", "bytes"]),
    (Role::Referer, &["cs(referer)", "cs(referrer)"]),
    (Role::Agent, &["cs(user-agent)"]),
    // CloudFront's `cs(Host)` is the distribution, whatever site was asked for.
    (Role::Host, &["x-host-header", "cs-host", "cs(host)"]),
    (Role::Cookies, &["cs(cookie)"]),
    (Role::ForwardedFor, &["x-forwarded-for", "cs(x-forwarded-for)"]),
    (Role::CfConnectingIp, &["cf-connecting-ip", "cs(cf-connecting-ip)"]),
    (Role::TrueClientIp, &["true-client-ip", "cs(true-client-ip)"]),
    (Role::RealIp, &["x-real-ip", "cs(x-real-ip)"]),
    (Role::Destination, &["sec-fetch-dest", "cs(sec-fetch-dest)"]),
    (Role::Purpose, &["sec-purpose", "cs(sec-purpose)"]),
    (Role::ContentType, &["sc-content-type", "sc(content-type)"]),
    (
        Role::Country,
        &["c-country", "cf-ipcountry", "cs(cf-ipcountry)", "cs(cloudfront-viewer-country)"],
    ),
    (Role::TimeTaken, &["time-taken"]),
];

/// What the directives so far say about the rows below them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Columns {
    /// In lower case. Empty before the first `#Fields`.
    names: Vec<String>,
    roles: Vec<Role>,
    /// How many columns it takes to reach the last that has a role.
    used: usize,
    /// The day of the last `#Date`, which comes before `#Fields` says whether it is needed.
    date: Option<[u8; 10]>,
    /// Oracle's Web Cache counts `time-taken` in microseconds.
    is_oracle: bool,
    is_cloudfront: bool,
    /// What a row needs and no column gives.
    missing: Option<&'static str>,
}

/// Columns are equal if they read every row alike.
impl PartialEq for Columns {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
            && self.is_oracle == other.is_oracle
            && (self.date == other.date || self.has(Role::Date))
    }
}

impl Eq for Columns {}

impl Columns {
    /// The columns below the `#` line `line`, or `None` if it changes nothing.
    pub(crate) fn after_directive(current: Option<&Self>, line: &[u8]) -> Option<Self> {
        let (directive, value) = str::from_utf8(line).ok()?.strip_prefix('#')?.split_once(':')?;
        let Self { mut names, mut date, mut is_oracle, .. } = current.cloned().unwrap_or_default();
        let before = (names.clone(), date, is_oracle);
        match directive.trim().to_ascii_lowercase().as_str() {
            "fields" => names = value.split_ascii_whitespace().map(str::to_lowercase).collect(),
            "date" | "start-date" => date = Some(day(value.trim_start().as_bytes())?),
            "software" => is_oracle = value.trim_start().starts_with("Oracle"),
            _ => return None,
        }
        ((&names, date, is_oracle) != (&before.0, before.1, before.2))
            .then(|| Self::new(names, date, is_oracle))
    }

    fn new(names: Vec<String>, date: Option<[u8; 10]>, is_oracle: bool) -> Self {
        let roles = positional::roles(NAMES, &names);
        let used = roles.iter().rposition(|&role| role != Role::Other).map_or(0, |at| at + 1);
        let is_cloudfront =
            names.iter().any(|name| name.starts_with("x-edge-") || name == "x-host-header");
        let columns = Self { names, roles, used, date, is_oracle, is_cloudfront, missing: None };
        Self { missing: columns.first_missing(), ..columns }
    }

    fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    fn first_missing(&self) -> Option<&'static str> {
        let has_user =
            [Role::Client, Role::Login, Role::Cookies].into_iter().any(|role| self.has(role));
        let needs = [
            (!self.names.is_empty(), "a #Fields line above the first row"),
            (has_user, "a client column (c-ip) in the #Fields line"),
            (self.has(Role::Time), "a time column in the #Fields line"),
            (
                self.has(Role::Date) || self.date.is_some(),
                "a date column in the #Fields line, or a #Date line",
            ),
            (self.has(Role::Url), "a url column (cs-uri-stem) in the #Fields line"),
            (self.has(Role::Status), "a status column (sc-status) in the #Fields line"),
        ];
        needs.into_iter().find_map(|(is_met, expected)| (!is_met).then_some(expected))
    }

    /// The directives that make these columns.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = format!("#Fields: {}", self.names.join(" ")).into_bytes();
        if let Some(date) = &self.date {
            bytes.extend(b"\n#Date: ".iter().chain(date));
        }
        if self.is_oracle {
            bytes.extend(b"\n#Software: Oracle");
        }
        bytes
    }

    /// Reads what [`Columns::to_bytes`] wrote.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let lines = bytes.starts_with(b"#Fields: ").then(|| bytes.split(|&byte| byte == b'\n'))?;
        Some(lines.fold(Self::new(Vec::new(), None, false), |columns, line| {
            Self::after_directive(Some(&columns), line).unwrap_or(columns)
        }))
    }
}

/// The `2026-03-02` that `text` starts with.
fn day(text: &[u8]) -> Option<[u8; 10]> {
    let day = *text.first_chunk()?;
    let fits = |(at, byte): (usize, &u8)| {
        if at == 4 || at == 7 { *byte == b'-' } else { byte.is_ascii_digit() }
    };
    day.iter().enumerate().all(fits).then_some(day)
}
