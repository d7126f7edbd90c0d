//! Compresses pages and puts headers on them.

use std::mem;

use bytes::Bytes;
use parquet::basic::CompressionCodec;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::{bits, narrow};

/// `LZ4_RAW` is hardly faster here, and parquet-java, which Spark uses, can fail to filter by a
/// dictionary page of over 8 KiB in that codec (apache/parquet-java#3478).
pub(super) const FAST: CompressionCodec = CompressionCodec::SNAPPY;
/// For plain numbers and random digits. It takes an offset to two bytes, where Snappy leaves five.
pub(super) const DENSE: CompressionCodec = CompressionCodec::ZSTD;
const SAMPLE_BYTES: usize = 8 << 10;

pub(super) struct Compressor {
    snappy: snap::raw::Encoder,
    zstd: zstd::bulk::Compressor<'static>,
    /// Snappy writes only over bytes that are there, so this never shrinks.
    room: Vec<u8>,
    /// How much of `room` is the latest output, unless `packed` is.
    in_room: Option<usize>,
    packed: Vec<u8>,
}

impl Default for Compressor {
    fn default() -> Self {
        let (zstd, room, in_room, packed) = Default::default();
        Self { snappy: snap::raw::Encoder::new(), zstd, room, in_room, packed }
    }
}

impl Compressor {
    fn emptied(&mut self) -> &mut Vec<u8> {
        self.in_room = None;
        self.packed.clear();
        &mut self.packed
    }

    /// Compresses `page` in [`FAST`], and returns the length of that.
    pub(super) fn compress(&mut self, page: &[u8]) -> Result<usize> {
        self.room.resize(self.room.len().max(snap::raw::max_compress_len(page.len())), 0);
        let len = self.snappy.compress(page, &mut self.room);
        Ok(*self.in_room.insert(len.map_err(|error| ParquetError::External(error.into()))?))
    }

    /// Compresses `page` in [`DENSE`].
    pub(super) fn compress_densely(&mut self, page: &[u8]) -> Result<()> {
        self.emptied().reserve(zstd::zstd_safe::compress_bound(page.len()));
        self.zstd.set_compression_level(1)?;
        self.zstd.compress_to_buffer(page, &mut self.packed)?;
        Ok(())
    }

    /// The same, in the [narrow] way, for a page whose numbers start at `first`.
    pub(super) fn narrow(&mut self, page: &[u8], first: usize) {
        narrow::frame(page, first, self.emptied());
    }

    /// Takes `page` as one Snappy literal, since all pages of a chunk have one codec.
    pub(super) fn store(&mut self, page: &[u8]) {
        const LITERAL_WITH_FOUR_BYTE_LENGTH: u8 = 63 << 2;
        let packed = self.emptied();
        bits::varint(page.len() as u64, packed);
        packed.push(LITERAL_WITH_FOUR_BYTE_LENGTH);
        packed.extend((page.len() as u32 - 1).to_le_bytes());
        packed.extend_from_slice(page);
    }

    /// The percentage that Snappy leaves of the start of `values`.
    pub(super) fn percent_left(&mut self, values: &[u8]) -> Result<usize> {
        let sample = &values[..values.len().min(SAMPLE_BYTES)];
        Ok(self.compress(sample)? * 100 / sample.len().max(1))
    }

    /// Whether it shrinks to four sevenths. Data that shrinks less is also the slowest to compress.
    pub(super) fn pays(&mut self, values: &[u8]) -> Result<bool> {
        Ok(self.percent_left(values)? <= 57)
    }
}

/// Pages with their headers, as they will stand in the file.
#[derive(Default)]
pub(super) struct Pages {
    pub(super) bytes: Vec<u8>,
    pub(super) uncompressed_len: usize,
}

impl Pages {
    /// Appends the page that `describe` makes of the compressor's latest output.
    pub(super) fn push(
        &mut self,
        compressor: &mut Compressor,
        uncompressed_len: usize,
        describe: impl FnOnce(Bytes) -> Page,
    ) -> Result<()> {
        let (len, buffer) = match compressor.in_room {
            Some(len) => (len, &mut compressor.room),
            None => (compressor.packed.len(), &mut compressor.packed),
        };
        // Lent and taken back, which keeps the allocation.
        let lent = Bytes::from(mem::take(buffer));
        let mut sink = TrackedWrite::new(&mut self.bytes);
        let page = CompressedPage::new(describe(lent.slice(..len)), uncompressed_len);
        self.uncompressed_len +=
            SerializedPageWriter::new(&mut sink).write_page(page)?.uncompressed_size;
        sink.into_inner()?;
        *buffer = lent.into();
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.uncompressed_len = 0;
    }
}
