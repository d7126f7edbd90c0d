//! The map modes: rows in, checked events and rejects out.

use std::hint::black_box;
use std::io::{Read, Write};

use sessionize_model::Sites;
use sessionize_model::access_log::{MAX_LINE_BYTES, Reason};

use crate::error::Result;
use crate::input::{self, Decoder, Row};
use crate::output::{RowCounts, Table};
use crate::schema::{EVENTS, INPUT_WIRE, REJECTS};
use crate::skiff;
use crate::yson::{self, Record, Scalar};

/// Checks YSON rows. It writes the accepted ones to `events` and the others to `rejects`, in binary
/// YSON. A referer is external unless it is one of `sites`.
pub fn map_yson(
    input: impl Read,
    decoder: Decoder,
    sites: &Sites,
    events: &mut dyn Write,
    rejects: Option<&mut dyn Write>,
) -> Result<RowCounts> {
    let rejects = rejects.map(|sink| Table::new("rejects", sink));
    Mapper::writing(sites, events).run_yson(input, decoder, rejects)
}

/// Checks Skiff rows, and writes the accepted ones to `events` in Skiff. The others are only counted.
pub fn map_skiff(input: impl Read, sites: &Sites, events: &mut dyn Write) -> Result<RowCounts> {
    Mapper::writing(sites, events).run_skiff(input)
}

/// Only finds where each YSON row ends, so that the cost of that step can be measured.
pub fn frame_yson(input: impl Read) -> Result<RowCounts> {
    input::each_row(input, MAX_LINE_BYTES, |record, _| {
        Ok(matches!(record, Record::TooLong(_)).then_some(Reason::LineTooLong))
    })
}

/// Only decodes YSON rows, without checking their values.
pub fn decode_yson(input: impl Read, decoder: Decoder) -> Result<RowCounts> {
    Mapper::default().run_yson(input, decoder, None)
}

/// Only decodes Skiff rows, without checking their values.
pub fn decode_skiff(input: impl Read) -> Result<RowCounts> {
    Mapper::default().run_skiff(input)
}

#[derive(Default)]
struct Mapper<'a> {
    sites: Sites,
    /// Without this table, rows are decoded and not checked.
    events: Option<Table<'a>>,
    scratch: Vec<u8>,
    referer_host: Vec<u8>,
}

impl<'a> Mapper<'a> {
    fn writing(sites: &Sites, events: &'a mut dyn Write) -> Self {
        Self { sites: sites.clone(), events: Some(Table::new("events", events)), ..Self::default() }
    }

    /// Writes the row's event, or returns the reason against it.
    #[inline]
    fn take(
        &mut self,
        row: Result<Row<'_>, Reason>,
        encode: impl FnOnce(&mut Vec<u8>, [Scalar<'_>; 9]),
    ) -> Result<Option<Reason>> {
        let (Ok(row), Some(events)) = (&row, &mut self.events) else {
            // Keeps the decoding that is being measured from being optimised away.
            return Ok(black_box(row).err());
        };
        let event = match row.request().check(&mut self.scratch) {
            Ok(event) => event,
            Err(reason) => return Ok(Some(reason)),
        };
        let is_external = self.sites.is_external(event.referer, event.host, &mut self.referer_host);
        events.push(|out| encode(out, row.event(is_external))).map(|()| None)
    }

    fn run_yson(
        mut self,
        input: impl Read,
        decoder: Decoder,
        mut rejects: Option<Table<'_>>,
    ) -> Result<RowCounts> {
        let mut scratch = Vec::new();
        let counts = input::each_row(input, MAX_LINE_BYTES, |record, row_index| {
            let reason = self.take(decoder.decode(record, &mut scratch), |out, cells| {
                yson::write::row(out, EVENTS.into_iter().zip(cells));
            })?;
            if let (Some(reason), Some(rejects)) = (reason, &mut rejects) {
                let (Record::Whole(raw) | Record::TooLong(raw)) = record;
                let reason = Scalar::String(reason.as_str().as_bytes());
                let row_index = row_index.map_or(Scalar::Entity, Scalar::Int64);
                rejects.push_yson(&REJECTS, [Scalar::String(raw), reason, row_index])?;
            }
            Ok(reason)
        })?;
        self.events.iter_mut().try_for_each(Table::flush)?;
        rejects.iter_mut().try_for_each(Table::flush)?;
        Ok(counts)
    }

    fn run_skiff(mut self, input: impl Read) -> Result<RowCounts> {
        let mut counts = RowCounts::default();
        let mut reader = skiff::Reader::new(input, INPUT_WIRE, MAX_LINE_BYTES);
        while let Some(read) = reader.next_row()? {
            let row = match read {
                skiff::Row::Whole(cells) => {
                    Row::new(cells.map(|cell| Some(input::from_skiff(cell))))
                }
                skiff::Row::TooLong => Err(Reason::LineTooLong),
            };
            counts.rows += 1;
            let reason =
                self.take(row, |out, cells| skiff::write_row(out, cells.map(input::to_skiff)));
            if let Some(reason) = reason? {
                counts.reject(reason);
            }
        }
        self.events.iter_mut().try_for_each(Table::flush)?;
        counts.bytes = reader.bytes_read();
        Ok(counts)
    }
}
