//! An [`Activity`] and [`UserTotals`] as bytes. `docs/state-format.md` lists the fields.

use sessionize_core::codec::{self, Codec, DecodeError, Decoder};

use super::{Activity, Counts, Facts, Landing, NOT_PAGEVIEW, UserTotals};
use crate::verdict::Conduct;

// The bits of a record's first number. The marks of its conduct stand between these.
const IS_MOBILE: u64 = 1;
/// The first release did not set it. Its records are judged whenever they are read.
const IS_JUDGED: u64 = 2;
const MARKS_SHIFT: u32 = 2;
const MARKS: u64 = 0xF;
/// The counts of its conduct and the referer of its redirect follow.
const HAS_MORE: u64 = 64;

/// The entry url and the exit path are mostly the landing url, and are then written as a 0;
/// otherwise as their length plus one, and their bytes.
impl Codec for Activity {
    fn encode(&self, out: &mut Vec<u8>) {
        let c = &self.counts;
        let has_more = c.conduct.has_counts() | !self.redirect_referer.is_empty();
        let header = u64::from(c.is_mobile)
            | IS_JUDGED
            | u64::from(c.conduct.marks) << MARKS_SHIFT
            | (u64::from(has_more) * HAS_MORE);
        let small =
            [header, c.hits, c.pageviews, c.assets, c.errors, c.server_errors, c.timed_hits];
        codec::put_small_u64s(out, small);
        codec::put_u64(out, c.latency_us);
        codec::put_u64(out, c.bytes_sent);
        if has_more {
            let Conduct { probes, logins, misses, .. } = c.conduct;
            codec::put_small_u64s(out, [probes, logins, misses].map(u64::from));
            codec::put_bytes(out, &self.redirect_referer);
        }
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
        let Encoded { counts, entry, redirect_referer, landing, exit } = Encoded::parse(input)?;
        self.counts = counts;
        self.entry.set(entry.0, entry.1);
        redirect_referer.clone_into(&mut self.redirect_referer);
        self.landing.set(landing.0, landing.1);
        self.exit.set(exit.0, exit.1);
        Ok(())
    }
}

impl<'a> Facts<'a> {
    /// Reads the facts of an encoded [`Activity`], without a copy of its texts.
    #[inline]
    pub fn decode(input: &mut Decoder<'a>) -> Result<Self, DecodeError> {
        let Encoded { counts, entry, redirect_referer, landing, exit } = Encoded::parse(input)?;
        let (entry_url, landing, exit_path) = (entry.1, Landing::unpack(landing.1), exit.1);
        Ok(Self { counts, entry_url, redirect_referer, landing, exit_path })
    }
}

/// The counts, and the rank and text of each pick.
struct Encoded<'a> {
    counts: Counts,
    entry: (u64, &'a [u8]),
    redirect_referer: &'a [u8],
    landing: (u64, &'a [u8]),
    exit: (u64, &'a [u8]),
}

impl<'a> Encoded<'a> {
    #[inline(always)]
    fn parse(input: &mut Decoder<'a>) -> Result<Self, DecodeError> {
        let [header, hits, pageviews, assets, errors, server_errors, timed_hits] =
            input.small_u64s()?;
        if header >= 2 * HAS_MORE {
            return Err(DecodeError);
        }
        let (latency_us, bytes_sent) = (input.u64()?, input.u64()?);
        let marks = (header >> MARKS_SHIFT & MARKS) as u8;
        let (mut conduct, mut redirect_referer) =
            (Conduct { marks, ..Conduct::default() }, &b""[..]);
        if header & HAS_MORE != 0 {
            [conduct.probes, conduct.logins, conduct.misses] =
                input.small_u64s()?.map(|n| n as u32);
            redirect_referer = input.bytes()?;
        }
        let mut counts = Counts {
            hits,
            bytes_sent,
            errors,
            server_errors,
            pageviews,
            assets,
            timed_hits,
            latency_us,
            is_mobile: header & IS_MOBILE != 0,
            conduct,
        };
        let (entry_rank, landing) = (u64::from_le_bytes(input.array()?), input.bytes()?);
        let (first, landing_url) = (entry_rank / 2, Decoder::new(landing).bytes()?);
        let entry = (entry_rank, text_or(input, landing_url)?);
        let (mut landing_rank, mut exit) = (first + NOT_PAGEVIEW, (0, &b""[..]));
        if pageviews > 0 {
            landing_rank = first.saturating_add(input.u64()?);
            exit = (first.saturating_add(input.u64()?), text_or(input, landing_url)?);
        }
        if header & IS_JUDGED == 0 {
            counts.judge_earlier(&Landing::unpack(landing));
            if counts.pageviews == 0 {
                landing_rank = first + NOT_PAGEVIEW;
                exit = (0, b"");
            }
        }
        Ok(Self { counts, entry, redirect_referer, landing: (landing_rank, landing), exit })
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

/// They end their record. Those of the first release end before the last number.
impl Codec for UserTotals {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        for number in [self.hits, self.bytes_sent, self.errors] {
            codec::put_u64(out, number);
        }
        codec::put_i64(out, self.person_visits);
    }

    #[inline]
    fn decode(&mut self, input: &mut Decoder<'_>) -> Result<(), DecodeError> {
        (self.hits, self.bytes_sent, self.errors) = (input.u64()?, input.u64()?, input.u64()?);
        self.person_visits = if input.rest().is_empty() { 0 } else { input.i64()? };
        Ok(())
    }
}
