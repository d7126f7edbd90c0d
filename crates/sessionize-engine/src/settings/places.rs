//! Finds a client's place in MaxMind-format databases.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use maxminddb::{LookupResult, PathElement, Reader, path};
use sessionize_model::Place;

use crate::error::{Error, Result};

const NEXT_STEP: &str = "put the database there, or give its new path";

/// The databases, each whole in memory, so that one which is overwritten meanwhile does no harm.
#[derive(Clone, Default)]
pub(crate) struct Places {
    databases: Vec<Arc<Reader<Vec<u8>>>>,
    changed_at: Vec<SystemTime>,
}

impl Places {
    /// Reads the databases at `paths`, unless it has them as they are.
    pub(crate) fn refresh(&mut self, paths: &BTreeSet<String>) -> Result<()> {
        let unreadable = |path| Error::io("read", Path::new(path), NEXT_STEP);
        let changed_at = |path| std::fs::metadata(path).and_then(|found| found.modified());
        let changed_at = paths.iter().map(|path| changed_at(path).map_err(unreadable(path)));
        let changed_at = changed_at.collect::<Result<_>>()?;
        if changed_at == self.changed_at {
            return Ok(());
        }
        let read = |path| {
            let bytes = std::fs::read(path).map_err(unreadable(path))?;
            Reader::from_source(bytes).map(Arc::new).map_err(|_| Error::BadSetting {
                name: "geoip".into(),
                problem: format!("{path} is no MaxMind database; give an unpacked .mmdb file"),
            })
        };
        *self = Self::default();
        *self = Self { databases: paths.iter().map(read).collect::<Result<_>>()?, changed_at };
        Ok(())
    }

    /// Replaces `packed` with the place of `client`. The `country` that its line gives comes first,
    /// and then each database in turn.
    #[inline]
    pub(crate) fn find(&self, client: &[u8], country: Option<[u8; 2]>, packed: &mut Vec<u8>) {
        packed.clear();
        if country.is_some() || !self.databases.is_empty() {
            self.look_up(client, country.as_ref()).pack(packed);
        }
    }

    #[inline(never)]
    fn look_up<'a>(&'a self, client: &[u8], country: Option<&'a [u8; 2]>) -> Place<'a> {
        let mut place = Place::default();
        place.country = country.map_or(&[], |code| code);
        let address = str::from_utf8(client).ok().and_then(|text| text.parse::<IpAddr>().ok());
        let records = self.databases.iter().filter_map(|database| database.lookup(address?).ok());
        for record in records.filter(LookupResult::has_data) {
            // MaxMind and DB-IP nest their fields, and ip-location-db does not.
            let text = |paths: [&[PathElement<'_>]; 2]| {
                let found = paths.iter().find_map(|path| record.decode_path::<&str>(path).ok()?);
                found.unwrap_or_default().as_bytes()
            };
            let country = text([&path!["country", "iso_code"], &path!["country_code"]]);
            if place.country.is_empty() {
                place.country = country;
            }
            if place.city.is_empty() && [b"", place.country].contains(&country) {
                place.region = text([&path!["subdivisions", 0, "names", "en"], &path!["state1"]]);
                place.city = text([&path!["city", "names", "en"], &path!["city"]]);
            }
            if place.asn.is_none() {
                place.asn = record.decode_path(&path!["autonomous_system_number"]).ok().flatten();
                place.as_org = text([&path!["autonomous_system_organization"], &path!["as_name"]]);
            }
        }
        place
    }
}
