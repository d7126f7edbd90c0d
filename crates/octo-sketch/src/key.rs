//! A key that travels in a delta.

use std::borrow::Borrow;
use std::ops::Deref;

use smallvec::SmallVec;

use crate::PlanId;

/// An owned key. Up to 24 bytes need no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(SmallVec<[u8; 24]>);

/// A key and the weight to add to it, in a [`Coco`](crate::Coco) or a
/// [`MisraGries`](crate::MisraGries).
#[derive(Clone, Debug)]
pub struct KeyDelta(pub(crate) PlanId, pub(crate) Key, pub(crate) u64);

impl Key {
    /// Keeps its allocation, if that has room.
    #[inline]
    pub(crate) fn replace(&mut self, key: &[u8]) {
        if key.len() > self.0.capacity() {
            *self = key.into();
        } else {
            self.0.clear();
            self.0.extend_from_slice(key);
        }
    }
}

impl From<&[u8]> for Key {
    #[inline]
    fn from(key: &[u8]) -> Self {
        Self(SmallVec::from_slice(key))
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Key {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}
