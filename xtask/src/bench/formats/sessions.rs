//! A digest of the `sessions` table, to check that two logs gave the same one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Result, ensure};
use parquet::file::reader::SerializedFileReader;

/// Only some formats name the host, and the site's own referers are internal only if they do.
const HOST_COLUMNS: [&str; 4] = ["host", "is_external", "source", "channel"];

/// For each column, a sum of hashes that does not depend on the order of the rows.
pub(super) struct Sessions(BTreeMap<String, u64>);

impl Sessions {
    pub(super) fn read(out: &Path) -> Result<Self> {
        let mut sums = BTreeMap::<String, u64>::new();
        for entry in fs::read_dir(out.join("sessions"))? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "parquet") {
                continue;
            }
            for row in SerializedFileReader::new(File::open(path)?)? {
                let columns = row?.into_columns();
                let start = columns.iter().find(|(name, _)| name == "started_at");
                let start = start.map(|(_, value)| format!("{value:?}"));
                for (name, value) in columns {
                    let mut hasher = DefaultHasher::new();
                    (&start, format!("{value:?}")).hash(&mut hasher);
                    let sum = sums.entry(name).or_default();
                    *sum = sum.wrapping_add(hasher.finish());
                }
            }
        }
        ensure!(!sums.is_empty(), "there are no sessions in {}", out.display());
        Ok(Self(sums))
    }

    /// Fails with every column that differs from `expected`, bar those that this log `lacks`.
    pub(super) fn check(&self, expected: &Self, lacks: &[&str]) -> Result<()> {
        let differing: Vec<&str> = (expected.0.iter())
            .filter(|&(name, sum)| self.0.get(name) != Some(sum))
            .map(|(name, _)| name.as_str())
            .filter(|name| lacks != ["*"] && !lacks.contains(name) && !HOST_COLUMNS.contains(name))
            .collect();
        ensure!(differing.is_empty(), "these columns differ: {}", differing.join(", "));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Sessions;

    #[test]
    fn only_columns_that_the_format_has_must_agree() {
        let all = |sum| Sessions(["hits", "host", "referer"].map(|name| (name.into(), sum)).into());
        assert!(all(1).check(&all(1), &[]).is_ok());
        let error = all(2).check(&all(1), &["referer"]).unwrap_err();
        assert_eq!(error.to_string(), "these columns differ: hits");
    }
}
