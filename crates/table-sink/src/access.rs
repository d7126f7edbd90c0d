//! Who may use a new file. A run as root must not take a directory from its owner, and a mode or a
//! group that someone chose must outlast the files that it was given to.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

/// Gives the new file or directory `new` the owner, group and mode of `replaced`. If nothing is
/// there, it keeps its mode and gets the owner and group of that path's directory.
///
/// What this user may not change, or the file system cannot record, stays as it is.
pub fn inherit_access(new: &File, replaced: &Path) -> io::Result<()> {
    let old = fs::metadata(replaced).ok();
    let parent = || fs::metadata(Path::new(".").join(replaced.parent()?)).ok();
    if let Some(model) = old.clone().or_else(parent) {
        give_owner(new, &model)?;
    }
    if let Some(old) = old {
        let _ = new.set_permissions(old.permissions());
    }
    Ok(())
}

pub(crate) fn give_owner(new: &File, model: &Metadata) -> io::Result<()> {
    let (own, owner, group) = (new.metadata()?, model.uid(), model.gid());
    if (own.uid(), own.gid()) != (owner, group) && fchown(new, Some(owner), Some(group)).is_err() {
        let _ = fchown(new, None, Some(group));
    }
    Ok(())
}
