//! Which of a line's fields is its user.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum UserKey {
    #[default]
    Auto,
    Client,
    ClientAndAgent,
    /// A lower-cased name.
    Field(String),
}

/// Whether a field's name is the wanted one, which may be written with `-` or `:` for `_`.
pub(crate) fn is_named(name: &[u8], wanted: &str) -> bool {
    let plain =
        |byte: u8| if matches!(byte, b'-' | b':') { b'_' } else { byte.to_ascii_lowercase() };
    name.len() == wanted.len()
        && name.iter().zip(wanted.bytes()).all(|(&a, b)| plain(a) == plain(b))
}

/// Whether the wanted field is the name that a client logged in with.
pub(crate) fn is_login(wanted: &str) -> bool {
    matches!(wanted, "user" | "remote_user")
}

/// The cookie that `cookie_NAME` or `cookie:NAME` asks for.
pub(crate) fn cookie_name(wanted: &str) -> Option<&str> {
    wanted.strip_prefix("cookie")?.strip_prefix(['_', ':'])
}
