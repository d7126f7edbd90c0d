//! What the sink measures in a batch: its size, and its cut values.

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int32Type};
use arrow_array::{Array, Int32DictionaryArray, Int64Array, OffsetSizeTrait, RecordBatch};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;

/// The values of an int64, timestamp or date column, or the bits of a float64 one.
pub(crate) fn as_int64(column: &dyn Array) -> Int64Array {
    if let Some(days) = column.as_primitive_opt::<Date32Type>() {
        return days.unary(i64::from);
    }
    let data = column.to_data();
    let values = ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len());
    Int64Array::new(values, data.nulls().cloned())
}

/// The least and greatest of `range` and the values of a cut column.
pub(crate) fn widen(range: Option<(i64, i64)>, column: &dyn Array) -> Option<(i64, i64)> {
    let values = as_int64(column);
    let take_in =
        |(least, greatest): (i64, i64), value: i64| (least.min(value), greatest.max(value));
    let start = range.unwrap_or((i64::MAX, i64::MIN));
    let (least, greatest) = match values.null_count() {
        0 => values.values().iter().copied().fold(start, take_in),
        _ => values.iter().flatten().fold(start, take_in),
    };
    (least <= greatest).then_some((least, greatest))
}

/// About how many bytes the rows take once decoded. A slice counts only its own rows.
pub(crate) fn decoded_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column_bytes(column)).sum()
}

/// Like [`decoded_bytes`], but a dictionary's values count once, which takes no pass over its rows.
pub(crate) fn stored_bytes(batch: &RecordBatch) -> usize {
    let bytes = |column: &dyn Array| match column.as_any_dictionary_opt() {
        Some(packed) => column_bytes(packed.values()) + column_bytes(packed.keys()),
        None => column_bytes(column),
    };
    batch.columns().iter().map(|column| bytes(column)).sum()
}

fn column_bytes(column: &dyn Array) -> usize {
    use DataType::*;
    let views = |views: &[u128]| views.iter().map(|&view| view as u32 as usize + 12).sum();
    let values = match column.data_type() {
        Utf8 => span(column.as_string::<i32>().value_offsets()).1,
        LargeUtf8 => span(column.as_string::<i64>().value_offsets()).1,
        Binary => span(column.as_binary::<i32>().value_offsets()).1,
        LargeBinary => span(column.as_binary::<i64>().value_offsets()).1,
        Utf8View => views(column.as_string_view().views()),
        BinaryView => views(column.as_binary_view().views()),
        List(_) => nested(column.as_list::<i32>().values(), column.as_list::<i32>().offsets()),
        LargeList(_) => nested(column.as_list::<i64>().values(), column.as_list::<i64>().offsets()),
        Map(..) => nested(column.as_map().entries(), column.as_map().offsets()),
        FixedSizeList(..) => column_bytes(column.as_fixed_size_list().values()),
        Struct(_) => column.as_struct().columns().iter().map(|field| column_bytes(field)).sum(),
        Dictionary(key, value) if (&**key, &**value) == (&Int32, &Utf8) => {
            looked_up_bytes(column.as_dictionary::<Int32Type>())
        }
        Dictionary(..) => {
            let values = column.as_any_dictionary().values();
            column_bytes(values) / values.len().max(1) * column.len()
        }
        FixedSizeBinary(width) => return *width as usize * column.len(),
        other => return other.primitive_width().unwrap_or(1) * column.len(),
    };
    values + size_of::<i32>() * column.len()
}

/// Exact, as an average would miss one long value that many rows use.
fn looked_up_bytes(column: &Int32DictionaryArray) -> usize {
    let (keys, offsets) =
        (column.keys().values(), column.values().as_string::<i32>().value_offsets());
    let len = |&key: &i32| (offsets[key as usize + 1] - offsets[key as usize]) as usize;
    match column.nulls() {
        Some(nulls) => {
            nulls.valid_slices().flat_map(|(start, end)| &keys[start..end]).map(len).sum()
        }
        None => keys.iter().map(len).sum(),
    }
}

/// Where the values start, and how many there are.
fn span<O: OffsetSizeTrait>(offsets: &[O]) -> (usize, usize) {
    let at = |offset: Option<&O>| offset.map_or(0, |offset| offset.as_usize());
    (at(offsets.first()), at(offsets.last()) - at(offsets.first()))
}

fn nested<O: OffsetSizeTrait>(values: &dyn Array, offsets: &[O]) -> usize {
    let (start, len) = span(offsets);
    column_bytes(&values.slice(start, len))
}
