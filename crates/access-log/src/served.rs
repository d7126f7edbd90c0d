//! What a response was, where the log has headers that tell.

/// What the headers of a request and its response say was served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Served {
    /// The log has no such headers, or they do not tell.
    #[default]
    Unknown,
    /// A page.
    Document,
    /// A style sheet, script, image or font.
    Resource,
    /// Any other asset, such as a video or WebAssembly.
    Media,
    /// A file to keep, such as a PDF or an archive.
    Download,
    /// An RSS, Atom or JSON feed.
    Feed,
    /// JSON, a script's own request, or a beacon.
    Data,
    /// Anything that a browser fetched before it was asked to.
    Prefetch,
}
