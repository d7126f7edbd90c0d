//! Fills a draft with parts: the upserts, and the stored rows that stay.
//!
//! A part joins smaller ones only when they weigh at least half as much as it does. Small parts
//! therefore have geometric sizes and are few, and a row is rewritten only a few times in all.

use std::mem;
use std::path::Path;
use std::sync::Mutex;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;

use crate::error::{Result, SinkError};
use crate::parquet::manifest::Part;
use crate::parquet::part::measure::decoded_bytes;
use crate::parquet::part::{IdleEncoders, PartReader, PartWriter};
use crate::parquet::staging::Draft;
use crate::threads::lock;
use crate::{Incoming, ParquetSink, Window};

/// Below this weight, a file of its own costs more than rewriting the rows.
const TINY: usize = 256;
/// A shard with fewer rows shares a part with others.
const SMALL_SHARD_ROWS: usize = 1 << 13;
/// Small shards are written once they add up to this.
const SHARED_PART_ROWS: usize = 1 << 15;

/// Upserts too few, so far, for a part of their own.
#[derive(Default)]
pub(super) struct Unwritten {
    pub(super) batches: Vec<RecordBatch>,
    pub(super) rows: usize,
    bytes: usize,
}

impl Unwritten {
    fn push(&mut self, batch: RecordBatch) {
        self.rows += batch.num_rows();
        self.bytes += decoded_bytes(&batch);
        self.batches.push(batch);
    }
}

/// Rows that belong in the next version and are not yet in the draft.
enum Piece<'a> {
    /// With its directory.
    Whole(&'a Path, &'a Part),
    Remains(&'a Part, BooleanBuffer),
    New(Vec<RecordBatch>),
}

pub(super) struct Builder<'a> {
    sink: &'a ParquetSink,
    window: &'a Window,
    draft: &'a Draft,
    idle: IdleEncoders,
}

impl<'a> Builder<'a> {
    pub(super) fn new(sink: &'a ParquetSink, window: &'a Window, draft: &'a Draft) -> Self {
        Self { sink, window, draft, idle: IdleEncoders::default() }
    }

    fn writer(&self) -> PartWriter<'_> {
        PartWriter::new(self.draft, &self.idle, self.sink.budget.row_group_bytes())
    }

    pub(super) fn write(&self, batches: &[RecordBatch]) -> Result<Vec<Part>> {
        let mut writer = self.writer();
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish()
    }

    /// Encodes the shards in parallel, and returns their parts and the rows of the small ones.
    pub(super) fn write_upserts(&self) -> Result<(Vec<Part>, Unwritten)> {
        let max_bytes = self.sink.budget.row_group_bytes();
        let (parts, shared) = (Mutex::new(Vec::new()), Mutex::new(Unwritten::default()));
        self.sink.budget.run(self.window.shards(), |shard| {
            let (mut batches, mut head) =
                (self.window.packed_upserts(shard).fuse(), Unwritten::default());
            while head.rows < SMALL_SHARD_ROWS && head.bytes < max_bytes {
                if let Some(batch) = batches.next() {
                    head.push(batch?);
                    continue;
                }
                let mut shared = lock(&shared);
                head.batches.into_iter().for_each(|batch| shared.push(batch));
                if shared.rows < SHARED_PART_ROWS && shared.bytes < max_bytes {
                    return Ok(());
                }
                head = mem::take(&mut *shared);
            }
            let mut writer = self.writer();
            for batch in head.batches.into_iter().map(Ok).chain(batches) {
                writer.write(&batch?)?;
            }
            let written = writer.finish()?;
            lock(&parts).extend(written);
            Ok(())
        })?;
        Ok((mem::take(&mut lock(&parts)), mem::take(&mut lock(&shared))))
    }

    /// Brings the stored rows that stay and the last upserts into the draft. Outdated parts
    /// are all written anew.
    pub(super) fn write_rest(
        &self,
        stored: &[Part],
        is_outdated: bool,
        kept: Vec<Option<BooleanBuffer>>,
        unwritten: Unwritten,
    ) -> Result<Vec<Part>> {
        let live = self.sink.dir_of(self.window.table());
        let mut pieces =
            vec![(weight(unwritten.rows, unwritten.bytes), Piece::New(unwritten.batches))];
        for (part, kept) in stored.iter().zip(kept) {
            let rows = kept.as_ref().map_or(part.rows, BooleanBuffer::count_set_bits);
            let weight = weight(rows, part.decoded_bytes / part.rows.max(1) * rows);
            pieces.push((
                weight,
                kept.map_or(Piece::Whole(&live, part), |kept| Piece::Remains(part, kept)),
            ));
        }
        if let Some(Incoming { dir, parts }) = &self.window.incoming {
            let piece = |part| Piece::Whole(dir, part);
            pieces.extend(
                parts.iter().map(|part| (weight(part.rows, part.decoded_bytes), piece(part))),
            );
        }
        pieces.retain(|(weight, _)| *weight > 0);

        let (mut parts, mut to_write) = (Vec::new(), Vec::new());
        for group in groups(pieces, self.window.table().full_part_rows()) {
            if let [Piece::Whole(dir, part)] = group[..]
                && !is_outdated
            {
                self.draft.keep(dir, part)?;
                parts.push(part.clone());
            } else {
                to_write.push(group);
            }
        }
        let parts = Mutex::new(parts);
        self.sink.budget.run(to_write.len(), |group| {
            let mut writer = self.writer();
            to_write[group].iter().try_for_each(|piece| self.copy(piece, &mut writer))?;
            let written = writer.finish()?;
            lock(&parts).extend(written);
            Ok(())
        })?;
        Ok(mem::take(&mut lock(&parts)))
    }

    fn copy(&self, piece: &Piece, writer: &mut PartWriter) -> Result<()> {
        let live = self.sink.dir_of(self.window.table());
        let (dir, part, kept) = match piece {
            Piece::New(batches) => return batches.iter().try_for_each(|batch| writer.write(batch)),
            Piece::Whole(dir, part) => (*dir, part, None),
            Piece::Remains(part, kept) => (&*live, part, Some(kept)),
        };
        let table = self.window.table();
        PartReader::open(dir, part)?.rows(table, |first_row, mut batch| {
            if let Some(kept) = kept {
                let kept = BooleanArray::from(kept.slice(first_row, batch.num_rows()));
                batch =
                    filter_record_batch(&batch, &kept).map_err(SinkError::destination_failed)?;
            }
            if batch.num_rows() == 0 {
                Ok(())
            } else {
                writer.write(&self.window.backfilled(batch)?)
            }
        })
    }
}

/// How much there is to write: the rows, where a wide row counts once per KiB.
fn weight(rows: usize, decoded_bytes: usize) -> usize {
    rows.max(decoded_bytes >> 10)
}

/// Groups `(weight, piece)` pairs into the parts to be, each with its heaviest piece first. A
/// piece that weighs `full` is left alone.
fn groups<T>(mut pieces: Vec<(usize, T)>, full: usize) -> Vec<Vec<T>> {
    pieces.sort_by_key(|(weight, _)| *weight);
    let mut groups: Vec<(usize, Vec<T>)> = Vec::new();
    for (weight, piece) in pieces {
        match groups.last_mut() {
            Some((total, group)) if weight.max(*total) < full && weight <= TINY.max(2 * *total) => {
                *total += weight;
                group.insert(0, piece);
            }
            _ => groups.push((weight, vec![piece])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}
