//! One column of a row group: a page per batch, held until the group is written.
//!
//! Pages are of version 1, plain or through a dictionary. Those are what every reader takes:
//! fastparquet returns wrong numbers from version 2 pages of packed deltas.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::Date32Type;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_select::filter::filter;
use parquet::basic::{Encoding, PageType, Type};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::numbers::Numbers;
use super::pages::{Compressor, DENSE, FAST, Pages};
use super::strings::Strings;
use super::{bits, narrow};
use crate::parquet::part::measure::{as_int64, widen};

/// A smaller page says too little about those that follow.
const MIN_TELLING_BYTES: usize = 1024;
/// A given dictionary is mostly in the order of first use, so that early pages need fewer bits.
const INDICES_A_PAGE: usize = 8192;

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
    /// Whether the next array is all that the chunk will get.
    pub(super) is_whole: bool,
    strings: Strings,
    numbers: Numbers,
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
    packing: Packing,
}

/// How a chunk's pages are compressed. Its first page decides, since all must have one codec.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Packing {
    #[default]
    SnappyIfItPays,
    /// Plain numbers keep their low bytes, and indices are stored as they are.
    Narrow,
    Zstandard,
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
        let (strings, numbers, pages, tally) = Default::default();
        Self { column, is_cut, is_whole: false, strings, numbers, pages, tally }
    }

    /// Adds the rows of `array`, of which there is at least one.
    pub(super) fn push(&mut self, array: &ArrayRef, scratch: &mut Scratch) -> Result<()> {
        let is_varied = array.as_any_dictionary_opt().is_some_and(|it| it.values().len() > 256);
        let step = if self.is_whole && is_varied { INDICES_A_PAGE } else { array.len() };
        (0..array.len()).step_by(step).try_for_each(|first| {
            self.push_page(&array.slice(first, step.min(array.len() - first)), scratch)
        })
    }

    fn push_page(&mut self, array: &ArrayRef, scratch: &mut Scratch) -> Result<()> {
        let Scratch { page, indices, compressor, .. } = scratch;
        let (rows, nulls) = (array.len(), array.null_count());
        page.clear();
        if self.column.max_def_level() > 0 {
            bits::levels(rows, nulls, array.nulls().map(|nulls| nulls.inner()), page);
        }
        let levels_len = page.len();
        let encoding = match self.column.physical_type() {
            Type::BYTE_ARRAY => self.strings.encode(array, self.is_whole, indices, page),
            Type::INT64 | Type::DOUBLE => {
                // A range of times is read fastest from a plain column.
                self.numbers.gone_plain |= self.is_cut;
                self.numbers.encode(as_int64(&without_nulls(array)?).values(), indices, page)
            }
            _ => encode_plainly(&without_nulls(array)?, page),
        };

        let values = &page[levels_len..];
        let is_telling = values.len() >= MIN_TELLING_BYTES;
        if self.tally.rows == 0 && is_telling {
            self.tally.packing = self.packing_for(values, compressor)?;
        }
        let tally = &mut self.tally;
        match tally.packing {
            Packing::Narrow if encoding == Encoding::PLAIN => compressor.narrow(page, levels_len),
            Packing::Narrow => compressor.narrow(page, page.len()),
            Packing::Zstandard => compressor.compress_densely(page)?,
            Packing::SnappyIfItPays => {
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
        }
        self.pages.push(compressor, page.len(), |buf| Page::DataPage {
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

    /// For a chunk that starts with these `values`. Whole row groups make up the largest tables, so their
    /// size counts for more, bar the cut column's, which every question by time reads.
    fn packing_for(&self, values: &[u8], compressor: &mut Compressor) -> Result<Packing> {
        if let Some((texts, _)) = self.strings.dictionary().filter(|_| self.is_whole) {
            // Addresses and ids have few matches, but only a dozen or so characters.
            let is_random = texts.len() >= 16 << 10 && compressor.percent_left(texts)? > 45;
            return Ok(if is_random { Packing::Narrow } else { Packing::SnappyIfItPays });
        } else if !self.numbers.gone_plain || self.is_whole && self.is_cut {
            return Ok(Packing::SnappyIfItPays);
        }
        Ok(match (narrow::width(values), self.is_whole) {
            (Some(..=2), true) | (Some(_), false) => Packing::Narrow,
            (_, true) => Packing::Zstandard,
            (None, false) => Packing::SnappyIfItPays,
        })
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
        if let Some((page, entries)) = self.strings.dictionary().or(self.numbers.dictionary(page)) {
            let (num_values, encoding) = (entries as u32, Encoding::PLAIN);
            if tally.packing != Packing::SnappyIfItPays {
                compressor.compress_densely(page)?;
            } else if self.is_whole || !self.strings.is_distinct() || compressor.pays(page)? {
                compressor.compress(page)?;
            } else {
                compressor.store(page);
            }
            dictionary.push(compressor, page.len(), |buf| Page::DictionaryPage {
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
            .set_compression_codec(if tally.packing == Packing::SnappyIfItPays {
                FAST
            } else {
                DENSE
            })
            .set_encodings(encodings.chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(tally.page_counts)
            .set_num_values(tally.rows as i64)
            .set_data_page_offset(offset + dictionary.bytes.len() as i64)
            .set_total_compressed_size((dictionary.bytes.len() + self.pages.bytes.len()) as i64)
            .set_total_uncompressed_size(uncompressed_len as i64);
        self.strings.clear();
        self.numbers.clear();
        self.is_whole = false;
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
    if let Some(flags) = array.as_boolean_opt() {
        bits::bitmap(flags.values(), out);
    } else {
        out.extend(
            array.as_primitive::<Date32Type>().values().iter().flat_map(|v| v.to_le_bytes()),
        );
    }
    Encoding::PLAIN
}
