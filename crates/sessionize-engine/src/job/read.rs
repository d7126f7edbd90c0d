//! The first half of a pass: reads and folds what is new, as often as it takes to leave out the hits
//! that are repeated.

use std::sync::Arc;
use std::time::Instant;

use log_source::{Doubt, LogReader, Positions, ReadSummary, Sources};
use sessionize_model::tables::rejects;
use table_sink::{Intake, Rows, Snapshot};
use tracing::{debug, trace};

use super::open::{Job, Writer};
use crate::deliver::sink_table;
use crate::error::{Error, Result};
use crate::fold::{FoldSummary, LineFolder, Partials};
use crate::repeats::{self, Skips};
use crate::tables::{HITS, REJECTS};

/// A second read takes the same lines as the first, so it is the last unless a file has moved.
const MOST_READS: usize = 12;

/// The new lines, folded.
pub(super) struct Read {
    pub partials: Partials,
    pub folded: FoldSummary,
    pub positions: Positions,
    pub sources: ReadSummary,
}

impl Job {
    pub(super) fn read(&self, sources: &Sources) -> Result<Read> {
        let Writer { output, resources, progress, .. } = &self.writer;
        let (store, options, temp_dir) =
            (&self.state.store, self.source_options(), output.temp_dir());
        let mut reader =
            LogReader::new(store, sources, &options).with_progress(Arc::clone(progress) as _);
        let mut skips = Arc::<Skips>::default();
        let intake = self.intake()?;
        progress.start("reading");
        for _ in 0..MOST_READS {
            let started = Instant::now();
            let new_folder = || {
                LineFolder::new(&self.state.head, &self.rules, intake.clone(), resources, temp_dir)
                    .keeping_hashes(&skips, resources, temp_dir)
            };
            let (mut folders, positions, sources) = reader.read(new_folder)?;
            if self.state.head.revision > 0
                && self.settings.log_formats != self.state.head.settings.log_formats
            {
                folders.push(self.take_up_rejects(new_folder())?);
            }
            let (mut partials, folded) = LineFolder::gather(folders)?;
            trace!(seconds = started.elapsed().as_secs_f64(), "read and folded");

            let (started, doubts) = (Instant::now(), positions.doubts());
            let review = repeats::review(
                store,
                &partials.hashes,
                doubts,
                resources.row_bytes / 2,
                temp_dir,
            )?;
            trace!(seconds = started.elapsed().as_secs_f64(), "looked for repeats");
            // Lines that are too late cannot be compared, since their time's hashes are gone.
            let is_true = |(doubt, is_confirmed): &(&Doubt, bool)| {
                (*is_confirmed || doubt.starts_alike && folded.too_late_in.contains(&doubt.id))
                    && !(doubt.may_be_edited && self.forced_at.is_some())
            };
            let confirmed = Vec::from_iter(doubts.iter().zip(review.is_confirmed).filter(is_true));
            if !confirmed.is_empty() {
                confirmed.into_iter().for_each(|(doubt, _)| reader.overrule(doubt));
                skips = Arc::default();
            } else if review.skips.digest == folded.skipped {
                partials.seal_hits(intake.as_deref())?;
                return Ok(Read { partials, folded, positions, sources });
            } else {
                debug!("some hits are repeated, so the lines are read again without them");
                progress.start("leaving out repeats");
                skips = Arc::new(review.skips);
            }
        }
        Err(Error::SourcesKeepChanging)
    }

    /// Where the folders write the next commit's hits, if it keeps any.
    pub(super) fn intake(&self) -> Result<Option<Arc<Intake>>> {
        let (head, Writer { publisher, output, .. }) = (&self.state.head, &self.writer);
        head.keeps_hits(&self.settings).then(|| publisher.intake(HITS, head, output)).transpose()
    }

    /// Gives `folder` the malformed rejects, of which a format that was added may read some.
    fn take_up_rejects(&self, mut folder: LineFolder) -> Result<LineFolder> {
        let stored =
            self.writer.publisher.parquet().read(&sink_table(REJECTS)?, Snapshot::ORIGIN)?;
        for batch in
            stored.iter().flat_map(|rows| (0..rows.shards()).flat_map(|shard| rows.upserts(shard)))
        {
            for (source_id, byte_offset, raw) in rejects::malformed_lines(&batch?) {
                folder.take_up(source_id, byte_offset, &raw)?;
            }
        }
        Ok(folder)
    }
}
