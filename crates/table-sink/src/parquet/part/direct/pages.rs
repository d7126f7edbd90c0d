//! Compresses pages and puts headers on them.

use std::mem;

use bytes::Bytes;
use parquet::basic::CompressionCodec;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::bits;

/// `LZ4_RAW` is hardly faster here, and parquet-java, which Spark uses, can fail to filter by a
/// dictionary page of over 8 KiB in that codec (apache/parquet-java#3478).
pub(super) const CODEC: CompressionCodec = CompressionCodec::SNAPPY;
/// For a long page of plain numbers. It takes an offset to two bytes, where Snappy leaves five.
pub(super) const NUMBERS_CODEC: CompressionCodec = CompressionCodec::ZSTD;
const SAMPLE_BYTES: usize = 8 << 10;

pub(super) struct Compressor {
    snappy: snap::raw::Encoder,
    zstd: zstd::bulk::Compressor<'static>,
    /// The latest output.
    pub(super) packed: Vec<u8>,
}

impl Default for Compressor {
    fn default() -> Self {
        Self { snappy: snap::raw::Encoder::new(), zstd: Default::default(), packed: Vec::new() }
    }
}

impl Compressor {
    /// Fills `packed` with `page`, compressed.
    pub(super) fn compress(&mut self, page: &[u8]) -> Result<()> {
        self.packed.resize(snap::raw::max_compress_len(page.len()), 0);
        let len = self.snappy.compress(page, &mut self.packed);
        self.packed.truncate(len.map_err(|error| ParquetError::External(error.into()))?);
        Ok(())
    }

    /// Like [`compress`](Self::compress), in [`NUMBERS_CODEC`].
    pub(super) fn compress_numbers(&mut self, page: &[u8]) -> Result<()> {
        self.packed.clear();
        self.packed.reserve(zstd::zstd_safe::compress_bound(page.len()));
        self.zstd.set_compression_level(1)?;
        self.zstd.compress_to_buffer(page, &mut self.packed)?;
        Ok(())
    }

    /// Fills `packed` with `page` as one Snappy literal, since all pages of a chunk have one codec.
    pub(super) fn store(&mut self, page: &[u8]) {
        const LITERAL_WITH_FOUR_BYTE_LENGTH: u8 = 63 << 2;
        self.packed.clear();
        bits::varint(page.len() as u64, &mut self.packed);
        self.packed.push(LITERAL_WITH_FOUR_BYTE_LENGTH);
        self.packed.extend((page.len() as u32 - 1).to_le_bytes());
        self.packed.extend_from_slice(page);
    }

    /// Whether the start of `values` shrinks to four sevenths. Data that shrinks less is also the
    /// slowest to compress.
    pub(super) fn pays(&mut self, values: &[u8]) -> Result<bool> {
        let sample = &values[..values.len().min(SAMPLE_BYTES)];
        self.compress(sample)?;
        Ok(self.packed.len() * 7 <= sample.len() * 4)
    }
}

/// Pages with their headers, as they will stand in the file.
#[derive(Default)]
pub(super) struct Pages {
    pub(super) bytes: Vec<u8>,
    pub(super) uncompressed_len: usize,
}

impl Pages {
    /// Appends the page that `describe` makes of `body`.
    pub(super) fn push(
        &mut self,
        body: &mut Vec<u8>,
        uncompressed_len: usize,
        describe: impl FnOnce(Bytes) -> Page,
    ) -> Result<()> {
        // Lent and taken back, which keeps the allocation.
        let lent = Bytes::from(mem::take(body));
        let mut sink = TrackedWrite::new(&mut self.bytes);
        let page = CompressedPage::new(describe(lent.clone()), uncompressed_len);
        self.uncompressed_len +=
            SerializedPageWriter::new(&mut sink).write_page(page)?.uncompressed_size;
        sink.into_inner()?;
        *body = lent.into();
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.uncompressed_len = 0;
    }
}
