//! Keeps the tables in databases. A mirror reads only what is committed and published, so nothing
//! local ever waits for one.

use std::time::Instant;

use serde::Serialize;
use sessionize_core::parallel;
use table_sink::{Held, SinkError, Snapshot, TableSink};

use super::publisher::{self, Mode};
use super::upstream::Upstream;
use super::window::sink_table;
use crate::error::{Error, Result};
use crate::tables::{TABLES, Table, table_names};

/// A database that is kept equal to the Parquet tables.
pub struct Mirror {
    sink: Box<dyn TableSink>,
    tables: Vec<&'static dyn Table>,
}

/// What one update sent to a mirror.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Sent {
    /// The mirror, without a password.
    pub destination: String,
    /// What each of its tables got.
    pub tables: Vec<SentRows>,
}

/// What one update sent to one table.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct SentRows {
    /// The table.
    pub name: &'static str,
    /// The rows that were inserted or replaced.
    pub upserted: u64,
    /// The rows that were deleted.
    pub deleted: u64,
    /// How long that took.
    pub seconds: f64,
}

impl Mirror {
    /// The database at a `postgres://` or `doris://` URL. Nothing is connected to yet.
    ///
    /// It gets every table but `hits`, or else those that the URL's option `tables` lists.
    pub fn at(url: &str) -> Result<Self> {
        let (url, tables) = split_tables(url)?;
        let url = &*url;
        let sink: Option<Box<dyn TableSink>> = match url.split_once("://") {
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => {
                Some(Box::new(table_sink::PostgresSink::from_url(url)?))
            }
            #[cfg(feature = "doris")]
            Some(("doris", _)) => Some(Box::new(table_sink::DorisSink::from_url(url)?)),
            _ => None,
        };
        sink.map(|sink| Self { sink, tables }).ok_or(Error::UnknownMirror)
    }

    /// Its name, which holds no password.
    pub fn name(&self) -> &str {
        self.sink.destination()
    }

    /// Brings every table up to the last commit, or replaces it.
    pub fn update(&self, upstream: &Upstream, mode: Mode) -> Result<Sent> {
        let runtime = publisher::start(tokio::runtime::Builder::new_current_thread().enable_all())?;
        let sent = runtime.block_on(self.send(upstream, mode));
        // A silent server may still hold a thread.
        runtime.shutdown_background();
        sent.map_err(|cause| {
            let (destination, cause) = (self.name().to_owned(), Box::new(cause));
            match mode {
                Mode::Apply => Error::MirrorBehind { destination, cause },
                Mode::Replace => Error::ReloadUnfinished { destination, cause },
            }
        })
    }

    /// Updates the mirrors side by side, and returns how each fared.
    pub fn update_all(all: &[Self], upstream: &Upstream, mode: Mode) -> Result<Vec<Result<Sent>>> {
        parallel::each(all, |mirror| Ok(mirror.update(upstream, mode)))
    }

    async fn send(&self, upstream: &Upstream, mode: Mode) -> Result<Sent> {
        let wanted = self.tables_to_update(upstream, mode)?;
        // All tables are checked before any is loaded.
        let mut holdings = Vec::new();
        for &table in &wanted {
            holdings.push(match mode {
                Mode::Apply => self.holding(upstream, table).await?,
                Mode::Replace => (Held::Unknown, Snapshot::ORIGIN),
            });
        }
        let (sink, delivery, mut tables) = (&*self.sink, upstream.publisher.delivery(), Vec::new());
        for (table, (held, from)) in wanted.into_iter().zip(holdings) {
            let (started, window) = (Instant::now(), upstream.window(table, from)?);
            let is_current = held == Held::Snapshot(window.to())
                && delivery.cursor(self.name(), table.name())? == window.to();
            let loaded = match mode {
                Mode::Apply if is_current => Default::default(),
                Mode::Apply => delivery.resume(sink, &window, held).await?.loaded().clone(),
                Mode::Replace => delivery.reload_table(sink, &window).await?.loaded().clone(),
            };
            tables.push(SentRows {
                name: table.name(),
                upserted: loaded.rows_loaded,
                deleted: loaded.rows_deleted,
                seconds: started.elapsed().as_millis() as f64 / 1000.0,
            });
        }
        Ok(Sent { destination: self.name().to_owned(), tables })
    }

    /// Its own tables, and any other that it once got and that has lost rows since.
    fn tables_to_update(&self, upstream: &Upstream, mode: Mode) -> Result<Vec<&'static dyn Table>> {
        let (head, delivery, mut wanted) =
            (upstream.head()?, upstream.publisher.delivery(), Vec::new());
        for table in TABLES {
            let cursor = delivery.cursor(self.name(), table.name())?;
            let is_listed = self.tables.iter().any(|own| own.name() == table.name());
            if is_listed && table.is_on(&head) {
                delivery.expect(self.name(), table.name())?;
            } else if cursor == Snapshot::ORIGIN && is_listed {
                return Err(Error::NoHits);
            } else if cursor == Snapshot::ORIGIN
                || mode == Mode::Apply
                    && cursor.number >= head.table(table.name()).refilled_at()
                    && Some(cursor.number) >= head.privacy.expired_at
            {
                continue;
            }
            wanted.push(table);
        }
        Ok(wanted)
    }

    /// What the mirror holds of a table, and where its next window starts.
    async fn holding(&self, upstream: &Upstream, table: &dyn Table) -> Result<(Held, Snapshot)> {
        let refuse =
            |problem: &str| Error::ForeignMirror { table: table.name(), problem: problem.into() };
        let held = match self.sink.probe(&sink_table(table)?).await {
            Err(SinkError::Misfit { difference, .. }) => {
                return Err(refuse(&format!("does not fit: {difference}")));
            }
            held => held?,
        };
        let bounds = held.bounds().ok_or_else(|| refuse("holds rows of unknown origin"))?;
        if !upstream.has_made(bounds)? {
            return Err(refuse(
                "holds a commit that this output did not make, as from another output or from \
                 before a rebuild",
            ));
        }
        Ok((held, bounds[0]))
    }
}

/// Takes the option `tables`, which no sink knows, out of a URL.
fn split_tables(url: &str) -> Result<(String, Vec<&'static dyn Table>)> {
    let (front, query) = url.rsplit_once('?').unwrap_or((url, ""));
    let (lists, others): (Vec<_>, Vec<_>) =
        query.split('&').partition(|pair| pair.starts_with("tables="));
    let Some(list) = lists.last() else {
        return Ok((url.into(), TABLES.into_iter().filter(|it| !it.only_grows()).collect()));
    };
    let named = |name: &str| {
        let table = TABLES.into_iter().find(|table| table.name() == name);
        table.ok_or_else(|| Error::UnknownTable(Vec::from_iter(table_names()).join(", ")))
    };
    let list = list["tables=".len()..].to_ascii_lowercase().replace("%2c", ",");
    let url =
        if others.is_empty() { front.into() } else { format!("{front}?{}", others.join("&")) };
    Ok((url, list.split(',').map(named).collect::<Result<_>>()?))
}
