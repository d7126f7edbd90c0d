//! Compares the keys of rows by their 128-bit hashes, which are never stored.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use twox_hash::XxHash3_128;

use crate::Table;

const ODD_MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

pub(crate) fn can_be_key(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_primitive()
        || data_type.is_string()
        || matches!(data_type, Boolean | Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

/// The key of each row of a batch with the table's schema.
pub(crate) fn of_upserts(table: &Table, batch: &RecordBatch) -> Vec<u128> {
    of_columns(batch, table.key().iter().copied())
}

/// The key of each row of a batch with the table's delete schema.
pub(crate) fn of_deletes(table: &Table, batch: &RecordBatch) -> Vec<u128> {
    of_columns(batch, 0..table.key().len())
}

/// Hashes the given columns, whose types all pass [`can_be_key`], row by row.
pub(crate) fn of_columns(batch: &RecordBatch, columns: impl Iterator<Item = usize>) -> Vec<u128> {
    let mut hashes = vec![0; batch.num_rows()];
    for column in columns {
        mix_column(&mut hashes, batch.column(column));
    }
    hashes
}

/// Refuses upserts among which a key occurs twice. `read` passes all their keys to its argument.
///
/// If the keys do not fit in `memory` bytes, `read` is called once for each range of hashes.
#[cfg(any(feature = "doris", feature = "parquet", feature = "postgres"))]
pub(crate) fn check_unique(
    table: &Table,
    memory: usize,
    read: impl Fn(&mut dyn FnMut(Vec<u128>) -> crate::error::Result<()>) -> crate::error::Result<()>,
) -> crate::error::Result<()> {
    const MIN_KEYS: usize = 4096;
    // A vector that grows may take twice the room of its contents.
    let capacity = (memory / size_of::<u128>() / 2).max(MIN_KEYS);
    let check = |held: &mut [u128]| {
        held.sort_unstable();
        if held.windows(2).all(|pair| pair[0] != pair[1]) {
            return Ok(());
        }
        let problem = "the window upserts a key twice; give only the last row of each key, \
                       as MemoryRows::from_changelog does";
        Err(crate::SinkError::invalid(table.name(), problem))
    };
    let (mut first, mut last) = (0, u128::MAX);
    let mut held = Vec::new();
    loop {
        read(&mut |keys| {
            for key in keys {
                if (first..=last).contains(&key) {
                    held.push(key);
                }
                if held.len() == capacity {
                    check(&mut held)?;
                    held.truncate(capacity / 2);
                    last = held[held.len() - 1];
                }
            }
            Ok(())
        })?;
        check(&mut held)?;
        let Some(next) = last.checked_add(1) else { return Ok(()) };
        (first, last) = (next, u128::MAX);
        held.clear();
    }
}

fn mix_column(hashes: &mut [u128], column: &dyn Array) {
    use DataType::*;
    match column.data_type() {
        Utf8 => mix(hashes, column.as_string::<i32>().iter()),
        LargeUtf8 => mix(hashes, column.as_string::<i64>().iter()),
        Utf8View => mix(hashes, column.as_string_view().iter()),
        Binary => mix(hashes, column.as_binary::<i32>().iter()),
        LargeBinary => mix(hashes, column.as_binary::<i64>().iter()),
        BinaryView => mix(hashes, column.as_binary_view().iter()),
        FixedSizeBinary(_) => mix(hashes, column.as_fixed_size_binary().iter()),
        Boolean => mix(hashes, column.as_boolean().iter().map(|bit| Some([u8::from(bit?)]))),
        primitive => {
            let width = primitive.primitive_width().expect("Table::new checks key types");
            let data = column.to_data();
            let values = data.buffers()[0][data.offset() * width..].chunks_exact(width);
            let rows = values.take(data.len()).enumerate();
            mix(hashes, rows.map(|(row, value)| data.is_valid(row).then_some(value)));
        }
    }
}

/// Hashing each value apart keeps `("a", "bc")` from `("ab", "c")`, and permuting the hash of the
/// columns before it keeps `("a", "b")` from `("b", "a")`.
fn mix(hashes: &mut [u128], values: impl Iterator<Item = Option<impl AsRef<[u8]>>>) {
    for (hash, value) in hashes.iter_mut().zip(values) {
        let value = value.map_or(0, |value| XxHash3_128::oneshot(value.as_ref()));
        *hash = hash.wrapping_mul(ODD_MULTIPLIER).rotate_left(61) ^ value;
    }
}
