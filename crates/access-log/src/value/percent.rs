//! Percent-encoding, as CloudFront applies it to whole values.

use percent_encoding::percent_decode;

use crate::scratch::Scratch;
use crate::text::find;

/// Undoes one level of percent-encoding.
pub(crate) fn decode<'a>(text: &'a [u8], scratch: &mut Scratch<'a>) -> &'a [u8] {
    if find(b'%', text).is_none() { text } else { scratch.keep(|room| decode_into(text, room)) }
}

/// The same for an agent, which CloudFront sometimes encodes twice.
pub(crate) fn decode_agent<'a>(text: &'a [u8], scratch: &mut Scratch<'a>) -> &'a [u8] {
    let once = decode(text, scratch);
    let is_still_encoded =
        find(b' ', once).is_none() && memchr::memmem::find(once, b"%20").is_some();
    if is_still_encoded { decode(once, scratch) } else { once }
}

/// Decodes to the start of `room`, and returns the length.
pub(crate) fn decode_into(text: &[u8], room: &mut [u8]) -> usize {
    room.iter_mut().zip(percent_decode(text)).map(|(place, byte)| *place = byte).count()
}
