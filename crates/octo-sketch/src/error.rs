//! What can go wrong.

use std::fmt::Debug;

/// An error of a sketch or of the runtime.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two sketches differ in their dimensions or seed. A [`Merge`](crate::Merge) of your own
    /// returns it too.
    #[error("cannot merge {theirs} into {ours}; build both sketches from the same plan")]
    GeometryMismatch {
        /// The geometry of the sketch merged into.
        ours: String,
        /// The geometry of the other sketch.
        theirs: String,
    },
    /// A parent was given a delta from a worker of another plan.
    #[error(
        "the delta is from a worker of another plan; build workers and parent from the same one"
    )]
    ForeignDelta,
    /// A setting is out of range.
    #[error("{name} must be {expected}")]
    #[non_exhaustive]
    InvalidParameter {
        /// The setting.
        name: &'static str,
        /// The values it may take.
        expected: &'static str,
    },
    /// The runtime was closed.
    #[error("the runtime is closed; start another to insert more")]
    Closed,
    /// A thread of the runtime panicked or could not start.
    #[error("{thread} failed: {cause}; the sketch is incomplete, so start another runtime")]
    #[non_exhaustive]
    ThreadFailed {
        /// The thread's name.
        thread: String,
        /// The message of the panic or of the system.
        cause: String,
    },
}

impl Error {
    /// A mismatch, unless the two geometries are equal.
    pub(crate) fn check_geometry<G: Debug + PartialEq>(ours: &G, theirs: &G) -> Result<(), Self> {
        if ours == theirs {
            return Ok(());
        }
        Err(Self::GeometryMismatch { ours: format!("{ours:?}"), theirs: format!("{theirs:?}") })
    }

    /// An invalid parameter, unless it is `valid`.
    pub(crate) fn require(
        valid: bool,
        name: &'static str,
        expected: &'static str,
    ) -> Result<(), Self> {
        if valid { Ok(()) } else { Err(Self::InvalidParameter { name, expected }) }
    }
}
