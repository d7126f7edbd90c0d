//! An [`Activity`] and [`UserTotals`] as bytes. `docs/state-format.md` lists the fields.

use sessionize_core::codec::{self, Codec, DecodeError, Decoder};

use super::{Activity, Counts, Facts, Landing, NOT_PAGEVIEW, UserTotals};

/// Each record starts with the version of its layout, so that stored ones need no rewriting when a
/// field is added.
const VERSION: u64 = 0;

/// The entry url and the exit path are mostly the landing url, and are then written as a 0;
/// otherwise as their length plus one, and their bytes.
impl Codec for Activity {
    fn encode(&self, out: &mut Vec<u8>) {
        let c = &self.counts;
        let small = [
            VERSION << 1 | u64::from(c.is_mobile),
            c.hits,
            c.pageviews,
            c.assets,
            c.errors,
            c.server_errors,
            c.timed_hits,
        ];
        codec::put_small_u64s(out, small);
        codec::put_u64(out, c.latency_us);
        codec::put_u64(out, c.bytes_sent);
        out.extend_from_slice(&self.entry.rank.to_le_bytes());
        codec::put_bytes(out, &self.landing.text);
        let landing_url = Decoder::new(&self.landing.text).bytes().unwrap_or_default();
        let put_text = |out: &mut Vec<u8>, text: &[u8]| {
            if text == landing_url {
                return out.push(0);
            }
            codec::put_u64(out, text.len() as u64 + 1);
            out.extend_from_slice(text);
        };
        put_text(out, &self.entry.text);
        if c.pageviews > 0 {
            codec::put_u64(out, self.landing.rank - self.entry.rank / 2);
            codec::put_u64(out, self.exit.rank - self.entry.rank / 2);
            put_text(out, &self.exit.text);
        }
    }

    #[inline]
    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        let Encoded { counts, entry, landing, exit } = Encoded::parse(input)?;
        self.counts = counts;
        self.entry.set(entry.0, entry.1);
        self.landing.set(landing.0, landing.1);
        self.exit.set(exit.0, exit.1);
        Ok(())
    }
}

impl<'a> Facts<'a> {
    /// Reads the facts of an encoded [`Activity`], without a copy of its texts.
    #[inline]
    pub fn decode(input: &mut Decoder<'a>) -> Result<Self, DecodeError> {
        let Encoded { counts, entry, landing, exit } = Encoded::parse(input)?;
        Ok(Self::new(counts, entry.1, Landing::unpack(landing.1), exit.1))
    }
}

/// The counts, and the rank and text of each pick.
struct Encoded<'a> {
    counts: Counts,
    entry: (u64, &'a [u8]),
    landing: (u64, &'a [u8]),
    exit: (u64, &'a [u8]),
}

impl<'a> Encoded<'a> {
    #[inline(always)]
    fn parse(input: &mut Decoder<'a>) -> Result<Self, DecodeError> {
        let [header, hits, pageviews, assets, errors, server_errors, timed_hits] =
            input.small_u64s()?;
        if header >> 1 > VERSION {
            return Err(DecodeError);
        }
        let (latency_us, bytes_sent) = (input.u64()?, input.u64()?);
        let counts = Counts {
            hits,
            bytes_sent,
            errors,
            server_errors,
            pageviews,
            assets,
            timed_hits,
            latency_us,
            is_mobile: header & 1 == 1,
        };
        let (entry_rank, landing) = (u64::from_le_bytes(input.array()?), input.bytes()?);
        let (first, landing_url) = (entry_rank / 2, Decoder::new(landing).bytes()?);
        let entry = (entry_rank, text_or(input, landing_url)?);
        if pageviews == 0 {
            let landing = (first + NOT_PAGEVIEW, landing);
            return Ok(Self { counts, entry, landing, exit: (0, b"") });
        }
        let landing = (first.saturating_add(input.u64()?), landing);
        let exit = (first.saturating_add(input.u64()?), text_or(input, landing_url)?);
        Ok(Self { counts, entry, landing, exit })
    }
}

#[inline(always)]
fn text_or<'a>(input: &mut Decoder<'a>, landing_url: &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let [tag] = input.small_u64s()?;
    let length = tag.saturating_sub(1) as usize;
    let (text, rest) = input.rest().split_at_checked(length).ok_or(DecodeError)?;
    *input = Decoder::new(rest);
    Ok(std::hint::select_unpredictable(tag == 0, landing_url, text))
}

impl Codec for UserTotals {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        for number in [self.hits, self.bytes_sent, self.errors] {
            codec::put_u64(out, number);
        }
    }

    #[inline]
    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        (self.hits, self.bytes_sent, self.errors) = (input.u64()?, input.u64()?, input.u64()?);
        Ok(())
    }
}
