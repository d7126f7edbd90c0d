//! Takes a table through one window: record the target, load the chunks, record the snapshot.

use std::path::Path;

use super::chunks::{Change, Chunk, Chunks};
use super::columns::Layout;
use super::failure::{Attempt, Kind, retry};
use super::inspect::{Found, MARK_START, Stored, described_columns};
use super::record::{self, Record};
use super::stream_load::{self, Committed};
use super::{DorisSink, nonce, query, sql};
use crate::added_columns::refuse_unalterable;
use crate::error::{Result, SinkError};
use crate::threads::Claim;
use crate::{Held, LoadLabels, Loaded, Snapshot, Window};

struct Load<'a> {
    sink: &'a DorisSink,
    window: &'a Window,
    layout: Layout,
    found: Found,
    /// Keeps other loads of the table out. Delivery's claim is not enough: it ends if its future is
    /// dropped, while this load goes on.
    _claim: Claim,
}

pub(super) fn apply(sink: &DorisSink, window: &Window) -> Result<Loaded> {
    let load = Load::begin(sink, window)?;
    let (from, to) = (window.from(), window.to());
    let held = load.found.held(sink, window.table())?;
    let has_all_columns = load.found.usable().is_some_and(|stored| stored.added.are_loaded());
    let start = match held.bounds() {
        _ if held == Held::Snapshot(to) && has_all_columns => return replay(window),
        Some([start, _]) if held.is_within(window) => start,
        _ => return Err(SinkError::diverged(&sink.destination, window.table(), held, from)),
    };
    load.run(Held::Between { from: if load.is_whole() { from } else { start }, to })
}

pub(super) fn replace(sink: &DorisSink, window: &Window) -> Result<Loaded> {
    Load::begin(sink, window)?.run(Held::Unknown)
}

fn replay(window: &Window) -> Result<Loaded> {
    let loaded = Loaded::of_replay(window)?;
    window.wait_until_durable()?;
    Ok(loaded)
}

impl<'a> Load<'a> {
    fn begin(sink: &'a DorisSink, window: &'a Window) -> Result<Self> {
        let layout = Layout::of(&sink.address, window.table())?;
        let claim = sink.in_use.claim(Path::new(&layout.name));
        let claim = claim.ok_or_else(|| SinkError::busy(window.table()))?;
        Ok(Self { sink, window, found: Found::in_doris(sink, &layout)?, layout, _claim: claim })
    }

    fn is_whole(&self) -> bool {
        self.window.from() == Snapshot::ORIGIN
    }

    /// `meanwhile` is what the table is said to hold until the last chunk is in.
    fn run(&self, meanwhile: Held) -> Result<Loaded> {
        let (sink, name) = (self.sink, &self.layout.name);
        self.window.check_unique_keys()?;
        let mut record = self.checked(self.pending_record(meanwhile))?;
        let mut chunks = self.chunks(record.row_sequence)?.peekable();
        if let Some(Err(error)) = chunks.next_if(Result::is_err) {
            return Err(error);
        }
        self.window.wait_until_durable()?;
        self.add_columns()?;
        if self.is_whole() {
            self.checked(self.start_over(&mut record))?;
        } else if chunks.peek().is_some() || self.window.floor.is_some() {
            self.checked(record.write(sink, name))?;
            if let Some(floor) = self.window.floor {
                let (table, address) = (self.window.table(), &sink.address);
                let statement = sql::delete_below(
                    address,
                    name,
                    table.schema().field(floor.column).name(),
                    &floor.text(table),
                );
                self.checked(query::run(sink, &statement))?;
            }
        }
        let mut loaded = Loaded::default();
        for chunk in chunks {
            self.checked(self.send(&chunk?, &mut record, &mut loaded))?;
        }
        record.held = Held::Snapshot(self.window.to());
        record.has_rows = loaded.rows_loaded + loaded.rows_already_seen > 0
            || self.checked(query::has_rows(sink, name))?;
        self.checked(record.write(sink, name))?;
        Ok(loaded)
    }

    fn checked<T>(&self, attempt: Attempt<T>) -> Result<T> {
        let action = || format!("load table {}", self.layout.name);
        attempt.map_err(|failure| failure.into_error(self.sink, &action()))
    }

    /// Adds the columns that the table lacks, and waits until Doris shows them: without
    /// `light_schema_change`, it alters a table in the background.
    fn add_columns(&self) -> Result<()> {
        let (sink, name) = (self.sink, &self.layout.name);
        let missing = self.found.usable().map(|stored| stored.added.missing()).unwrap_or_default();
        if missing.is_empty() {
            return Ok(());
        }
        let columns = self.layout.added().iter().filter(|column| missing.contains(&&*column.name));
        let statement = sql::add_columns(&sink.address, name, &Vec::from_iter(columns));
        let are_there = || {
            let found = described_columns(sink, name)?;
            Attempt::Ok(missing.iter().all(|name| found.iter().any(|found| found.name == *name)))
        };
        // If an answer was lost, the repeated statement is refused although the first one worked.
        if let Err(failure) = query::run(sink, &statement)
            && !self.checked(are_there())?
        {
            let why = failure.printable_problem(sink);
            return Err(refuse_unalterable(
                &sink.destination,
                &self.layout.table,
                &why,
                &statement,
            ));
        }
        self.checked(retry(sink, || match are_there()? {
            true => Ok(()),
            false => Err(Kind::Pending.because(
                "Doris is still adding its new columns",
                "try again once SHOW ALTER TABLE COLUMN says that it has finished",
            )),
        }))
    }

    fn pending_record(&self, held: Held) -> Attempt<Record> {
        let last = self.found.record.as_ref();
        let keeps_rows =
            !self.is_whole() && self.found.usable().is_some_and(|stored| stored.has_rows);
        // Old labels stand for rows that are still there only if the table was never emptied.
        let continued = last.filter(|_| keeps_rows);
        let asked = self.window.sequence().unwrap_or(self.window.to().number);
        let asked = i64::try_from(asked).unwrap_or(i64::MAX);
        Ok(Record {
            held,
            mark: match self.found.usable() {
                Some(stored) => stored.mark.clone(),
                None => format!("{:032x}", nonce()?),
            },
            loaded_columns: self.layout.table.schema().fields().len(),
            incarnation: continued.map_or_else(nonce, |last| Ok(last.incarnation))?,
            row_sequence: match last {
                // A resumed window sends the same bytes, and so gets the same labels.
                Some(last) if keeps_rows && last.held == held => last.row_sequence,
                // Doris would silently drop rows whose sequence value went down.
                Some(last) => asked.max(last.row_sequence.saturating_add(1)),
                None => asked,
            },
            has_rows: continued.is_some_and(|last| last.has_rows),
            version: last.map_or(0, |last| last.version),
        })
    }

    fn chunks(&self, sequence: i64) -> Result<impl Iterator<Item = Result<Chunk>> + 'a> {
        let (window, bytes) = (self.window, self.sink.chunk_bytes);
        let chunks = |change, rows| Chunks::new(window.table(), change, rows, sequence, bytes);
        let upserts = Box::new((0..window.shards()).flat_map(|shard| window.upserts(shard)));
        let deletes = (!self.is_whole()).then(|| window.net_deletes()).transpose()?;
        let deletes = deletes.map(|deletes| chunks(Change::Delete, deletes));
        Ok(chunks(Change::Upsert, upserts).chain(deletes.into_iter().flatten()))
    }

    /// Writes the record, and only then empties or creates the table.
    fn start_over(&self, record: &mut Record) -> Attempt<()> {
        let (sink, address, name) = (self.sink, &self.sink.address, &self.layout.name);
        if !self.found.has_database {
            query::create_database(sink)?;
        }
        if !self.found.has_bookkeeping {
            record::create_table(sink)?;
        }
        record.write(sink, name)?;
        if self.found.usable().is_some() {
            // Even if it looks empty, for it may have rows that are committed and not yet visible.
            return query::run(sink, &sql::truncate(address, name)).map(drop);
        }
        if self.found.table.is_some() {
            query::run(sink, &sql::drop_table(address, name))?;
        }
        let comment = format!("{MARK_START}{}", record.mark);
        query::run(
            sink,
            &sql::create_table(address, name, &self.layout.columns, &comment, "AUTO"),
        )?;
        if Stored::read(sink, &self.layout, None)?.mark != record.mark {
            return Err(Kind::Permanent.because(
                "another table has taken its name",
                "if the cluster ignores the case of table names, use lower case",
            ));
        }
        Ok(())
    }

    fn send(&self, chunk: &Chunk, record: &mut Record, loaded: &mut Loaded) -> Attempt<()> {
        let (sink, address, name) = (self.sink, &self.sink.address, &self.layout.name);
        let labels = LoadLabels::new(&address.table_prefix, &address.database, self.window);
        let number = loaded.labels.len() as u64;
        let label = labels.for_reload(record.incarnation).of_chunk(number, &chunk.lines);
        let sent = stream_load::send(sink, name, &label, chunk);
        if sent.as_ref().is_err_and(|failure| failure.kind == Kind::Miscounted) {
            // Doris would tell the next attempt that this label is done.
            record.incarnation = nonce()?;
            record.write(sink, name)?;
        }
        *match (chunk.change, sent?) {
            (Change::Upsert, Committed::Now) => &mut loaded.rows_loaded,
            (Change::Upsert, Committed::Earlier) => &mut loaded.rows_already_seen,
            (Change::Delete, _) => &mut loaded.rows_deleted,
        } += chunk.rows;
        loaded.labels.push(label);
        Ok(())
    }
}
