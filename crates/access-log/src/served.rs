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
    /// What a browser went to, with no type that tells a page from a file.
    Navigation,
}

/// What each header says alone.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Signs {
    pub(crate) is_prefetch: bool,
    pub(crate) destination: Served,
    pub(crate) content: Served,
}

impl Signs {
    #[inline(always)]
    pub(crate) fn served(self, status: u64) -> Served {
        // An error page or a redirect has a type of its own, whatever was asked for.
        let content = if status < 300 { self.content } else { Served::Unknown };
        match (self.destination, content) {
            _ if self.is_prefetch => Served::Prefetch,
            (Served::Document, Served::Unknown) => Served::Navigation,
            (Served::Unknown | Served::Document, _) => content,
            (destination, _) => destination,
        }
    }
}

/// Reads `Sec-Purpose`, which is `prefetch` and perhaps parameters such as `;prerender`.
pub(crate) fn is_prefetch(purpose: &[u8]) -> bool {
    purpose.get(..8).is_some_and(|word| word.eq_ignore_ascii_case(b"prefetch"))
}

/// Reads `Sec-Fetch-Dest`. An `embed` or `object` may be anything.
pub(crate) fn by_destination(destination: &[u8]) -> Served {
    match destination {
        b"document" | b"frame" | b"iframe" | b"fencedframe" => Served::Document,
        b"style" | b"script" | b"image" | b"font" | b"worker" | b"sharedworker"
        | b"serviceworker" | b"audioworklet" | b"paintworklet" => Served::Resource,
        b"audio" | b"video" | b"track" | b"manifest" | b"xslt" => Served::Media,
        b"empty" | b"json" | b"report" => Served::Data,
        _ => Served::Unknown,
    }
}

/// Reads `Content-Type`. Servers give plain text, XML and `octet-stream` to all kinds of file.
pub(crate) fn by_content_type(header: &[u8]) -> Served {
    let mut buffer = [0; 96];
    let name = header.split(|byte| matches!(byte, b';' | b',' | b' ')).next().unwrap_or_default();
    let Some(lower) = buffer.get_mut(..name.len()) else { return Served::Unknown };
    lower.copy_from_slice(name);
    lower.make_ascii_lowercase();
    let Some((kind, name)) = str::from_utf8(lower).ok().and_then(|name| name.split_once('/'))
    else {
        return Served::Unknown;
    };
    match (kind, name.strip_prefix("x-").unwrap_or(name)) {
        ("image" | "font", _) => Served::Resource,
        ("audio" | "video" | "model", _) => Served::Media,
        (_, "html" | "xhtml+xml") => Served::Document,
        (_, "css" | "javascript" | "ecmascript" | "vnd.ms-fontobject") => Served::Resource,
        (_, "wasm" | "vtt" | "ogg" | "manifest+json") => Served::Media,
        (_, "mpegurl" | "vnd.apple.mpegurl" | "dash+xml") => Served::Media,
        (_, "rss+xml" | "atom+xml" | "rdf+xml" | "feed+json") => Served::Feed,
        (_, "json" | "ndjson" | "event-stream" | "component" | "protobuf") => Served::Data,
        (_, "pdf" | "zip" | "gzip" | "tar" | "bzip2" | "xz" | "zstd" | "7z-compressed")
        | (_, "zip-compressed" | "rar-compressed" | "vnd.rar" | "java-archive" | "epub+zip")
        | (_, "msword" | "vnd.ms-excel" | "vnd.ms-powerpoint" | "csv" | "msdownload")
        | (_, "apple-diskimage" | "iso9660-image" | "vnd.android.package-archive") => {
            Served::Download
        }
        (_, name) if name.starts_with("font-") => Served::Resource,
        (_, name) if name.ends_with("+json") || name.starts_with("grpc") => Served::Data,
        (_, name) if name.starts_with("vnd.openxmlformats") || name.starts_with("vnd.oasis") => {
            Served::Download
        }
        _ => Served::Unknown,
    }
}
