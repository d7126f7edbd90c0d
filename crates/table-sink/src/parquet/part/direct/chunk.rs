//! One column of a row group: a page per batch, held until the group is written.
//!
//! Pages are of version 1, plain or through a dictionary. Those are what every reader takes:
//! fastparquet returns wrong numbers from version 2 pages of packed deltas.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::DataType;
use arrow_select::filter::filter;
use parquet::basic::{Encoding, PageType, Type};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::bits;
use super::integers::Integers;
use super::pages::{CODEC, Compressor, NUMBERS_CODEC, Pages};
use super::strings::Strings;
use crate::parquet::part::measure::{as_int64, widen};

/// A smaller page says too little about those that follow.
const MIN_TELLING_BYTES: usize = 1024;

/// What all columns share, so that it stays in the cache.
#[derive(Default)]
pub(super) struct Scratch {
    page: Vec<u8>,
    indices: Vec<u64>,
    compressor: Compressor,
    dictionary: Pages,
}

pub(super) struct Chunk {
    column: ColumnDescPtr,
    is_cut: bool,
    pub(super) strings: Strings,
    integers: Integers,
    pages: Pages,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    rows: usize,
    nulls: usize,
    range: Option<(i64, i64)>,
    page_counts: Vec<PageEncodingStats>,
    /// For the pages of one encoding.
    compression_pays: Option<(Encoding, bool)>,
    has_numbers_codec: bool,
}

impl Tally {
    fn count_page(&mut self, page_type: PageType, encoding: Encoding) {
        match self.page_counts.last_mut() {
            Some(last) if (last.page_type, last.encoding) == (page_type, encoding) => {
                last.count += 1
            }
            _ => self.page_counts.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
    }
}

impl Chunk {
    pub(super) fn new(column: ColumnDescPtr, is_cut: bool) -> Self {
        let (strings, integers, pages, tally) = Default::default();
        Self { column, is_cut, strings, integers, pages, tally }
    }

    /// Adds a page with the rows of `array`, of which there is at least one.
    pub(super) fn push(&mut self, array: &ArrayRef, scratch: &mut Scratch) -> Result<()> {
        let Scratch { page, indices, compressor, .. } = scratch;
        let (rows, nulls, tally) = (array.len(), array.null_count(), &mut self.tally);
        page.clear();
        if self.column.max_def_level() > 0 {
            bits::levels(rows, nulls, array.nulls().map(|nulls| nulls.inner()), page);
        }
        let levels_len = page.len();
        let encoding = match self.column.physical_type() {
            Type::BYTE_ARRAY => self.strings.encode(array, indices, page),
            Type::INT64 => {
                self.integers.encode(as_int64(&without_nulls(array)?).values(), indices, page)
            }
            _ => encode_plainly(&without_nulls(array)?, page),
        };

        let values = &page[levels_len..];
        let is_telling = values.len() >= MIN_TELLING_BYTES;
        // Every question by time reads the cut column, so that one keeps the faster codec.
        tally.has_numbers_codec = self.strings.is_whole
            && encoding == Encoding::PLAIN
            && is_telling
            && !self.is_cut
            && self.column.physical_type() != Type::BOOLEAN;
        if tally.has_numbers_codec {
            compressor.compress_numbers(page)?;
        } else {
            let pays = match tally.compression_pays {
                Some((judged, pays)) if judged == encoding => pays,
                _ => compressor.pays(values)?,
            };
            tally.compression_pays =
                is_telling.then_some((encoding, pays)).or(tally.compression_pays);
            if pays {
                compressor.compress(page)?;
            } else {
                compressor.store(page);
            }
        }
        self.pages.push(&mut compressor.packed, page.len(), |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;

        tally.rows += rows;
        tally.nulls += nulls;
        tally.count_page(PageType::DATA_PAGE, encoding);
        if self.is_cut {
            tally.range = widen(tally.range, array);
        }
        Ok(())
    }

    /// Writes the chunk to `file`, which has `offset` bytes so far, and starts another.
    pub(super) fn flush(
        &mut self,
        file: &mut impl Write,
        offset: i64,
        scratch: &mut Scratch,
    ) -> Result<ColumnChunkMetaData> {
        let Scratch { compressor, dictionary, page, .. } = scratch;
        let mut tally = std::mem::take(&mut self.tally);
        let mut metadata = ColumnChunkMetaData::builder(self.column.clone());
        dictionary.clear();
        if let Some((page, entries)) = self.strings.dictionary().or(self.integers.dictionary(page))
        {
            let (num_values, encoding) = (entries as u32, Encoding::PLAIN);
            if !self.strings.is_distinct() || compressor.pays(page)? {
                compressor.compress(page)?;
            } else {
                compressor.store(page);
            }
            dictionary.push(&mut compressor.packed, page.len(), |buf| Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                is_sorted: false,
            })?;
            tally.count_page(PageType::DICTIONARY_PAGE, encoding);
            metadata = metadata.set_dictionary_page_offset(Some(offset));
        }
        file.write_all(&dictionary.bytes)?;
        file.write_all(&self.pages.bytes)?;

        if self.is_cut {
            metadata = metadata.set_statistics(self.statistics(&tally));
        }
        let encodings = tally.page_counts.iter().map(|pages| pages.encoding);
        let uncompressed_len = dictionary.uncompressed_len + self.pages.uncompressed_len;
        let metadata = metadata
            .set_compression_codec(if tally.has_numbers_codec { NUMBERS_CODEC } else { CODEC })
            .set_encodings(encodings.chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(tally.page_counts)
            .set_num_values(tally.rows as i64)
            .set_data_page_offset(offset + dictionary.bytes.len() as i64)
            .set_total_compressed_size((dictionary.bytes.len() + self.pages.bytes.len()) as i64)
            .set_total_uncompressed_size(uncompressed_len as i64);
        self.strings.clear();
        self.integers = Integers::default();
        self.pages.clear();
        metadata.build()
    }

    fn statistics(&self, tally: &Tally) -> Statistics {
        let ((least, greatest), nulls) = (tally.range.unzip(), Some(tally.nulls as u64));
        if self.column.physical_type() == Type::INT32 {
            let days = |value: Option<i64>| value.map(|value| value as i32);
            return Statistics::int32(days(least), days(greatest), None, nulls, false);
        }
        Statistics::int64(least, greatest, None, nulls, false)
    }
}

fn without_nulls(array: &ArrayRef) -> Result<ArrayRef> {
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Ok(filter(array, &BooleanArray::from(nulls.inner().clone()))?),
        None => Ok(array.clone()),
    }
}

fn encode_plainly(array: &dyn Array, out: &mut Vec<u8>) -> Encoding {
    match array.data_type() {
        DataType::Boolean => bits::bitmap(array.as_boolean().values(), out),
        DataType::Float64 => {
            out.extend(
                array.as_primitive::<Float64Type>().values().iter().flat_map(|v| v.to_le_bytes()),
            );
        }
        _ => {
            out.extend(
                array.as_primitive::<Date32Type>().values().iter().flat_map(|v| v.to_le_bytes()),
            );
        }
    }
    Encoding::PLAIN
}
