//! Where a client is.

use sessionize_core::codec::{self, Decoder};

/// A client's place and network. What is not known is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place<'a> {
    /// The country, as in ISO 3166-1 alpha-2.
    pub country: &'a [u8],
    /// The largest part of the country, such as a state.
    pub region: &'a [u8],
    /// The city.
    pub city: &'a [u8],
    /// The number of the autonomous system.
    pub asn: Option<u32>,
    /// Whose that system is.
    pub as_org: &'a [u8],
}

impl<'a> Place<'a> {
    /// Replaces the contents of `out` with the form that a session keeps. An unknown place is no bytes.
    pub fn pack(&self, out: &mut Vec<u8>) {
        out.clear();
        if *self != Self::default() {
            for text in [self.country, self.region, self.city, self.as_org] {
                codec::put_bytes(out, text);
            }
            self.asn.into_iter().for_each(|asn| codec::put_u64(out, asn.into()));
        }
    }

    /// Reads what [`pack`](Self::pack) wrote.
    #[inline]
    pub fn unpack(packed: &'a [u8]) -> Self {
        if packed.is_empty() {
            return Self::default();
        }
        let mut input = Decoder::new(packed);
        let [country, region, city, as_org] = [(); 4].map(|()| input.bytes().unwrap_or_default());
        Self { country, region, city, as_org, asn: input.u64().ok().map(|asn| asn as u32) }
    }
}
