//! Lists the objects under a prefix of a bucket.

#[cfg(feature = "buckets")]
mod client;
#[cfg(feature = "buckets")]
mod failure;
#[cfg(feature = "buckets")]
mod objects;
#[cfg(feature = "buckets")]
mod profile;

use std::path::{Path, PathBuf};

#[cfg(feature = "buckets")]
pub(crate) use objects::list;

#[cfg(not(feature = "buckets"))]
pub(crate) fn list(
    _: &Path,
    _: &std::sync::Arc<crate::scratch::Scratch>,
    _: &mut dyn FnMut(crate::source::Source),
) -> std::io::Result<()> {
    Err(crate::error::advised(
        "this build reads no buckets",
        "build it with the cargo feature `buckets`",
    ))
}

/// A URL as it may be shown: only its scheme, if it holds a password or a signature.
pub(crate) fn without_secrets(url: &Path) -> PathBuf {
    let text = url.to_string_lossy().to_ascii_lowercase();
    let Some((scheme, rest)) = text.split_once("://") else { return url.to_owned() };
    let has_user = rest.split('/').next().is_some_and(|bucket| bucket.contains([':', '@']));
    let query = rest.split_once('?').map_or("", |(_, query)| query);
    if has_user || query.contains("sig=") || query.contains("signature=") {
        return format!("{scheme}://...").into();
    }
    url.to_owned()
}
