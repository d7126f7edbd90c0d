//! Verified reads of one commit.

use redb::{OwnedAccessGuard, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};

use crate::error::{Fault, guarded};
use crate::manifest::Manifest;
use crate::page::{PageRef, checksum};

pub(crate) const PAGES: TableDefinition<u64, &[u8]> = TableDefinition::new("pages");
pub(crate) const MANIFEST: TableDefinition<(), &[u8]> = TableDefinition::new("manifest");
/// The page that holds a checksum of the manifest. A damaged pointer in redb can lead to an intact
/// manifest of an earlier commit, which only a checksum in another table exposes.
pub(crate) const SEAL_ID: u64 = 0;

pub(crate) type Page = OwnedAccessGuard<&'static [u8]>;

/// The pages of a commit, which redb does not reuse while this lives.
pub(crate) struct Snapshot(ReadOnlyTable<u64, &'static [u8]>);

impl Snapshot {
    pub(crate) fn latest(database: &impl ReadableDatabase) -> Result<Self, Fault> {
        guarded(|| Ok(Self(database.begin_read()?.open_table(PAGES)?)))
    }

    /// The latest commit's pages together with its manifest.
    pub(crate) fn load(database: &impl ReadableDatabase) -> Result<(Self, Manifest), Fault> {
        let (transaction, record) = guarded(|| {
            let transaction = database.begin_read()?;
            let record = transaction.open_table(MANIFEST)?.get(())?.map(|r| r.value().to_vec());
            Ok((transaction, record.unwrap_or_default()))
        })?;
        let manifest = Manifest::decode(&record)?;
        let snapshot = guarded(|| Ok(Self(transaction.open_table(PAGES)?)))?;
        snapshot.page(PageRef { id: SEAL_ID, checksum: checksum(&seal(&record)) })?;
        Ok((snapshot, manifest))
    }

    pub(crate) fn page(&self, wanted: PageRef) -> Result<Page, Fault> {
        let intact = |page: &Page| checksum(page.value()) == wanted.checksum;
        guarded(|| Ok(self.0.get_owned(wanted.id)?.filter(intact)))?.ok_or_else(|| {
            Fault::Damaged(format!("page {} is missing or fails its checksum", wanted.id))
        })
    }
}

/// What page [`SEAL_ID`] holds for a manifest.
pub(crate) fn seal(manifest_record: &[u8]) -> [u8; 8] {
    checksum(manifest_record).to_le_bytes()
}
