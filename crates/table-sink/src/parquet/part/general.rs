//! Chooses how `ArrowWriter` encodes each column of a part.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use crate::Table;

const SAMPLE_ROWS: usize = 1024;
/// Small enough to be compressed while it is still in the cache.
const PAGE_BYTES: usize = 64 << 10;

/// The properties for a part that starts with the rows of `first`.
pub(super) fn properties(table: &Table, first: &RecordBatch) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_write_batch_size(4096);
    for (index, field) in first.schema_ref().fields().iter().enumerate() {
        let path = ColumnPath::new(vec![field.name().clone()]);
        if table.cut() == Some(index) {
            properties =
                properties.set_column_statistics_enabled(path.clone(), EnabledStatistics::Chunk);
        }
        if repeats(first.column(index)) {
            properties = properties.set_column_dictionary_enabled(path, true);
        }
    }
    properties.build()
}

/// Whether a dictionary pays: at most half of a sample's values are distinct. A larger one falls
/// out of the cache, and costs more time than it saves the compressor.
fn repeats(column: &dyn Array) -> bool {
    fn few_distinct(values: impl Iterator<Item = Option<impl AsRef<[u8]>>>) -> bool {
        let hash = |value: &[u8]| twox_hash::XxHash3_64::oneshot(value);
        let mut hashes: Vec<u64> = values.flatten().map(|value| hash(value.as_ref())).collect();
        let present = hashes.len();
        hashes.sort_unstable();
        hashes.dedup();
        hashes.len() * 2 <= present
    }
    let sample = column.slice(0, column.len().min(SAMPLE_ROWS));
    match sample.data_type() {
        DataType::Utf8 => few_distinct(sample.as_string::<i32>().iter()),
        DataType::LargeUtf8 => few_distinct(sample.as_string::<i64>().iter()),
        DataType::Utf8View => few_distinct(sample.as_string_view().iter()),
        DataType::Binary => few_distinct(sample.as_binary::<i32>().iter()),
        DataType::LargeBinary => few_distinct(sample.as_binary::<i64>().iter()),
        DataType::BinaryView => few_distinct(sample.as_binary_view().iter()),
        DataType::Int64 => {
            few_distinct(sample.as_primitive::<Int64Type>().iter().map(|n| n.map(i64::to_le_bytes)))
        }
        DataType::Dictionary(..) => true,
        _ => false,
    }
}
