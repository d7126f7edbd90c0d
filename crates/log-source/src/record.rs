//! Reads stored records in a way that lets them grow.
//!
//! A record is its struct's fields one after another, in bincode's standard encoding. To add a
//! field, put it last and mark it `#[serde(default)]`: a record that ends before it gets the
//! default, and bytes after the last known field are ignored. Only the outermost struct can grow.

use serde::de::value::{Error as FieldError, SeqAccessDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, SeqAccess};
use sessionize_core::codec::DecodeError;
use sessionize_core::state::{self, Space, StateError, StateReader, StateStore};

/// The fields of a record that have not been read yet.
struct Fields<'a>(&'a [u8]);

impl<'a> SeqAccess<'a> for Fields<'a> {
    type Error = FieldError;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, FieldError> {
        if self.0.is_empty() {
            return Ok(None);
        }
        // Without a limit, bincode allocates whatever a damaged length asks for.
        let config = bincode::config::standard().with_limit::<{ 1 << 30 }>();
        let (field, length) = bincode::serde::seed_decode_from_slice(seed, self.0, config)
            .map_err(FieldError::custom)?;
        self.0 = &self.0[length..];
        Ok(Some(field))
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StateError> {
    T::deserialize(SeqAccessDeserializer::new(Fields(bytes))).map_err(|_| DecodeError.into())
}

pub(crate) fn get<T: DeserializeOwned>(
    store: &impl StateStore,
    space: Space,
    key: &[u8],
) -> Result<Option<T>, StateError> {
    store.reader(space)?.get(key)?.map(decode).transpose()
}

/// Visits every record of a space, in key order.
pub(crate) fn scan<T: DeserializeOwned>(
    store: &impl StateStore,
    space: Space,
    mut visit: impl FnMut(&[u8], T) -> Result<(), StateError>,
) -> Result<(), StateError> {
    state::scan_bytes(store, space, |key, value| visit(key, decode(value)?))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Grown {
        lines: u64,
        name: String,
        #[serde(default)]
        added: Option<u8>,
    }

    #[test]
    fn a_record_may_lack_added_fields_or_have_unknown_ones() {
        let grown = |added| Grown { lines: 7, name: "a".into(), added };
        assert_eq!(decode::<Grown>(b"\x07\x01a").unwrap(), grown(None));
        assert_eq!(decode::<Grown>(b"\x07\x01a\x01\x09").unwrap(), grown(Some(9)));
        assert_eq!(decode::<Grown>(b"\x07\x01a\x01\x09later").unwrap(), grown(Some(9)));
    }

    #[test]
    fn a_record_that_is_cut_short_is_refused() {
        for bytes in [&b""[..], b"\x07", b"\x07\x01", b"\x07\x01a\x01"] {
            assert!(decode::<Grown>(bytes).is_err(), "{bytes:?}");
        }
    }
}
