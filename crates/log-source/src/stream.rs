//! Streams of text: undoes compression, UTF-16, old line ends and JSON arrays, which are all told by content,
//! and notices a file that shrinks while it is read.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::GzDecoder;

use crate::json_records::{self, JsonRecords};

pub(crate) type Stream = Box<dyn Read + Send>;

const BUFFER_BYTES: usize = 64 << 10;
const SNIFF_STEP: usize = 512;
const SNIFF_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Packing {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    /// UTF-16 with a byte order mark.
    Utf16,
    /// Lines end in CR alone, as Excel for Mac saves them.
    CarriageReturns,
    /// One JSON array, or indented objects.
    JsonRecords,
}

impl Packing {
    /// Whether a file like that may gain text at its end.
    pub(crate) fn can_grow(self) -> bool {
        matches!(self, Self::Utf16 | Self::CarriageReturns | Self::JsonRecords)
    }
}

/// How the input is packed, and the bytes that were read to tell.
pub(crate) fn sniff(mut input: impl Read) -> io::Result<(Option<Packing>, Vec<u8>)> {
    let mut start = Vec::with_capacity(SNIFF_STEP);
    input.by_ref().take(SNIFF_STEP as u64).read_to_end(&mut start)?;
    let packing = match start[..] {
        [0x1f, 0x8b, ..] => Some(Packing::Gzip),
        // The second is a skippable frame, with which pzstd begins.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Packing::Zstd),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Some(Packing::Bzip2),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Packing::Xz),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some(Packing::Utf16),
        _ if json_records::is_needed(&start) => Some(Packing::JsonRecords),
        _ => {
            if !start.contains(&b'\n') {
                input.take((SNIFF_BYTES - start.len()) as u64).read_to_end(&mut start)?;
            }
            // A CR at the very end may be half of a CRLF.
            let has_lone_cr = start.trim_ascii_end().contains(&b'\r') && !start.contains(&b'\n');
            (has_lone_cr && Archive::starting_with(&start).is_none())
                .then_some(Packing::CarriageReturns)
        }
    };
    Ok((packing, start))
}

/// A file that holds other files, or that is packed in a way that cannot be read here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Archive {
    Tar,
    Zip,
    Lz4,
}

impl Archive {
    /// The others are only known so that their error can say what to do.
    pub(crate) fn can_be_opened(self) -> bool {
        self != Self::Lz4
    }

    pub(crate) fn starting_with(start: &[u8]) -> Option<Self> {
        match start {
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [0x04, 0x22, 0x4d, 0x18, ..] => Some(Self::Lz4),
            _ => (start.get(257..262) == Some(b"ustar")).then_some(Self::Tar),
        }
    }

    /// Why it is no log, wherever it is not opened.
    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Tar => "it is a tar archive, which is not opened here, so unpack it",
            Self::Zip => "it is a zip archive, which is not opened here, so unpack it",
            Self::Lz4 => "it is an lz4 archive, so unpack it or pipe it through lz4cat",
        }
    }
}

/// The text in `stream`, which may be compressed twice, as by a download of a compressed log.
pub(crate) fn unpack(mut stream: Stream) -> io::Result<Stream> {
    for _ in 0..4 {
        let (packing, start) = sniff(&mut stream)?;
        stream = Box::new(Cursor::new(start).chain(stream));
        let Some(packing) = packing else { break };
        let packed = BufReader::with_capacity(BUFFER_BYTES, stream);
        stream = match packing {
            Packing::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(packed)))),
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
            Packing::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Packing::Xz => Box::new(lzma_rust2::XzReader::new(packed, true)),
            Packing::Utf16 => Box::new(BufReader::with_capacity(
                BUFFER_BYTES,
                Utf16(DecodeReaderBytes::new(Unfinished(packed))),
            )),
            Packing::CarriageReturns => Box::new(CarriageReturns(packed)),
            Packing::JsonRecords => Box::new(JsonRecords::new(packed)),
        };
    }
    Ok(stream)
}

/// Reads one gzip member after another. Like gzip itself, it allows NULs as padding behind a member.
struct GzipMembers(Option<GzDecoder<BufReader<Stream>>>);

impl Read for GzipMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let has_more = loop {
                let rest = member.get_mut().fill_buf()?;
                match rest.iter().take_while(|byte| **byte == 0).count() {
                    0 => break !rest.is_empty(),
                    padding => member.get_mut().consume(padding),
                }
            };
            self.0 = self
                .0
                .take()
                .filter(|_| has_more)
                .map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

struct CarriageReturns(BufReader<Stream>);

impl Read for CarriageReturns {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        buffer[..read].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(read)
    }
}

/// UTF-16 as UTF-8. Half a character at the end is left out, as its rest may still be on its way.
///
/// A decoder that sees the end of its input writes U+FFFD for that half, and the text of a growing
/// file would then not be a prefix of its later text. So the end passes the decoder as an error.
struct Utf16(DecodeReaderBytes<Unfinished, Vec<u8>>);

struct Unfinished(BufReader<Stream>);

#[derive(Debug, thiserror::Error)]
#[error("the input ends here for now")]
struct EndOfInput;

impl Read for Unfinished {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 => Err(io::Error::other(EndOfInput)),
            read => Ok(read),
        }
    }
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.get_ref().is_some_and(|cause| cause.is::<EndOfInput>()) => Ok(0),
            read => read,
        }
    }
}

/// A file was rotated, truncated or deleted between two looks at it. Listing again will help.
#[derive(Debug, thiserror::Error)]
#[error("it kept changing while it was read")]
struct Moved;

pub(crate) fn moved() -> io::Error {
    io::Error::other(Moved)
}

pub(crate) fn has_moved(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Moved>())
}

/// Takes an early end of a plain file, within the size that it had, for a sign that it moved.
pub(crate) fn shrank(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { moved() } else { error }
}

/// Fills `buffer` unless the stream ends first, and returns how much it read.
pub(crate) fn fill(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// The next `length` bytes of a file that is known to have them, unless it has shrunk.
pub(crate) fn exactly(stream: impl Read + Send + 'static, length: u64) -> Stream {
    struct Exactly<R>(io::Take<R>);
    impl<R: Read> Read for Exactly<R> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let read = self.0.read(buffer)?;
            if read == 0 && !buffer.is_empty() && self.0.limit() > 0 {
                Err(moved())
            } else {
                Ok(read)
            }
        }
    }
    Box::new(Exactly(stream.take(length)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn unpacked(bytes: &[u8]) -> String {
        io::read_to_string(unpack(Box::new(Cursor::new(bytes.to_vec()))).unwrap()).unwrap()
    }

    #[test]
    fn utf16_that_is_cut_anywhere_gives_its_whole_characters_only() {
        // A second byte order mark and lone surrogates are part of the text that is hashed.
        let mut units = Vec::from_iter("\u{feff}\u{feff}a\u{e9}\u{1f600}\r\n".encode_utf16());
        units.extend([0xd800, 0x41, 0xdc00, 0xd800, 0xd800, 0xdc00, 0x0a]);
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes = Vec::from_iter(units.iter().copied().flat_map(to_bytes));
            for length in 2..=bytes.len() {
                let mut whole = units[1..length / 2].to_vec();
                whole.pop_if(|last| (0xd800..0xdc00).contains(last));
                assert_eq!(
                    unpacked(&bytes[..length]),
                    String::from_utf16_lossy(&whole),
                    "{length}"
                );
            }
        }
    }

    #[test]
    fn long_utf16_is_read_whole_from_padded_gzip_members() {
        let text = "\u{1f600} \u{4e16}x\n".repeat(30_000);
        let bytes =
            Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        let mut packed = Vec::new();
        for part in bytes.chunks(100_001) {
            let mut member =
                flate2::write::GzEncoder::new(&mut packed, flate2::Compression::fast());
            member.write_all(part).unwrap();
            member.finish().unwrap().extend([0; 3]);
        }
        assert!(unpacked(&packed) == text);
    }

    #[test]
    fn lone_carriage_returns_end_lines_only_where_there_is_no_line_feed() {
        assert_eq!(unpacked(b"a\rb\r"), "a\nb\n");
        assert_eq!(unpacked(b"a\rb\n"), "a\rb\n");
    }
}
