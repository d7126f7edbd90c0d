//! Lists the objects under a prefix of a bucket.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::scratch::Scratch;
use crate::source::Source;

pub(crate) fn list(_: &Path, _: &Arc<Scratch>, _: &mut dyn FnMut(Source)) -> io::Result<()> {
    Err(io::Error::other("this build reads no buckets"))
}
