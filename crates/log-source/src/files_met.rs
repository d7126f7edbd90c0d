//! What became of every file that reads have met.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use sessionize_core::state::StateStore;

use crate::catalog::{KnownSource, known_sources};
use crate::error::Error;
use crate::options::Spaces;
use crate::record;
use crate::stat_cache::{CachedStat, Role};

/// A file, an object, a member of an archive or a pipe, as of the last look at it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileMet {
    /// Where it was.
    pub path: PathBuf,
    /// What became of it.
    pub standing: Standing,
    /// Why, unless it was simply read. It has none of the file's text.
    pub reason: Option<String>,
    /// The known source that it is, or is a copy of, with its id.
    pub source: Option<(u64, KnownSource)>,
}

/// What became of a [`FileMet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// Its lines are counted.
    Read,
    /// Some or all of it is left for a later read.
    Waiting,
    /// Its lines were counted from another path.
    Copy,
    /// It cannot be counted as it is.
    Refused,
    /// It is no access log.
    NotALog,
    /// It only has a name like that of a named file.
    Unrelated,
}

impl Standing {
    /// The standing in words.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Waiting => "waiting",
            Self::Copy => "copy",
            Self::Refused => "refused",
            Self::NotALog => "not a log",
            Self::Unrelated => "unrelated",
        }
    }
}

/// Every file met as of the store's last commit, by path, and then the sources that came through a
/// pipe or whose path holds another by now.
pub fn files_met(store: &impl StateStore, spaces: Spaces) -> Result<Vec<FileMet>, Error> {
    let known = known_sources(store, spaces)?;
    let (mut all, mut listed) = (Vec::new(), HashSet::new());
    record::scan(store, spaces.stat_cache, |path, cached: CachedStat| {
        let path = PathBuf::from(OsStr::from_bytes(path));
        let source = cached.role.source_id().and_then(|id| Some((id, known.get(&id)?.clone())));
        let said = |standing, reason: &str| (standing, Some(reason.to_owned()));
        let (standing, reason) = match (cached.problem, cached.role, &source) {
            (_, Role::Spool(_), _) => return Ok(()),
            (Some(problem), ..) if problem.is_waiting => {
                said(Standing::Waiting, "it ends early, and has just changed")
            }
            (Some(problem), ..) => said(Standing::Refused, &problem.reason),
            _ if cached.is_pending => said(Standing::Waiting, "its last line has no line end"),
            (_, _, Some((_, known))) if known.last_path() == path => (Standing::Read, None),
            (_, _, Some((_, known))) => {
                said(Standing::Copy, &format!("it was read as {}", known.last_path().display()))
            }
            (_, Role::Other { reason, .. }, _) => (Standing::NotALog, Some(reason)),
            (_, Role::Quoted { .. }, _) => (Standing::NotALog, None),
            (_, Role::Archive { .. }, _) => {
                said(Standing::Read, "it is an archive, whose members follow")
            }
            (_, Role::Unrelated, _) => {
                said(Standing::Unrelated, "it continues no known source; name it to count it")
            }
            _ => said(Standing::Waiting, "it has no line to count yet"),
        };
        listed.extend(source.as_ref().filter(|_| standing != Standing::Copy).map(|(id, _)| *id));
        all.push(FileMet { path, standing, reason, source });
        Ok(())
    })?;
    for (id, known) in known.into_iter().filter(|(id, _)| !listed.contains(id)) {
        let path = known.last_path().to_owned();
        all.push(FileMet {
            path,
            standing: Standing::Read,
            reason: None,
            source: Some((id, known)),
        });
    }
    Ok(all)
}
