//! Numbers and logged text, written in the same way on the page and anywhere else.

use thousands::Separable;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

/// Every digit, in groups of three: `1,234,567`.
pub fn count(number: u64) -> String {
    number.separate_with_commas()
}

/// A count with its noun: `1 visit`, `5,000 visits`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Whether `c` is a control, or sets a direction, breaks a line or takes no room.
pub fn is_invisible(c: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    matches!(c.general_category(), Control | Format | LineSeparator | ParagraphSeparator)
}

/// Writes the characters for which `must_escape` holds as Rust does: `\t`, `\u{202e}`.
pub fn escape(text: &str, must_escape: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if must_escape(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_seen_is_escaped() {
        let hidden = "\t\u{1b}\u{9b}\u{ad}\u{61c}\u{200b}\u{2028}\u{202e}\u{2066}\u{feff}\u{e0041}";
        assert_eq!(escape(hidden, is_invisible), hidden.escape_default().to_string());
        let visible = "café \"日本\" \u{fffd} ❤\u{fe0f}";
        assert_eq!(escape(visible, is_invisible), visible);
    }
}
