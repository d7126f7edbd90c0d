//! Cells of a CSV that a spreadsheet takes for what they are.

use std::borrow::Cow;

/// Without it, Excel reads a file in the system's old code page.
pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Puts a `'` before text that a spreadsheet would run as a formula.
pub(crate) fn as_text(text: &str) -> Cow<'_, str> {
    match text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

/// A writer to memory, which cannot fail.
pub(crate) fn writer() -> ::csv::Writer<Vec<u8>> {
    ::csv::WriterBuilder::new().flexible(true).from_writer(Vec::new())
}

pub(crate) fn finish(writer: ::csv::Writer<Vec<u8>>) -> Vec<u8> {
    writer.into_inner().unwrap_or_default()
}
