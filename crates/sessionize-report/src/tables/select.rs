//! The rows of a row group that are still in question. Once there are none, no more columns are read.

use std::ops::Range;

use super::RowGroup;
use crate::error::Result;
use crate::filter::Clause;

pub(crate) struct Selection<'a> {
    pub group: RowGroup<'a>,
    pub rows: Vec<u32>,
}

impl<'a> Selection<'a> {
    pub(crate) fn all(group: RowGroup<'a>) -> Self {
        Self { group, rows: (0..group.rows as u32).collect() }
    }

    /// Rows pass or fail at random, so this takes no branch on the outcome.
    #[inline]
    pub(crate) fn keep(&mut self, mut passes: impl FnMut(usize) -> bool) {
        let mut kept = 0;
        for at in 0..self.rows.len() {
            let row = self.rows[at];
            self.rows[kept] = row;
            kept += usize::from(passes(row as usize));
        }
        self.rows.truncate(kept);
    }

    /// Keeps the rows whose number in a column lies in `range`.
    pub(crate) fn within(&mut self, column: &str, range: &Range<i64>) -> Result<()> {
        if !self.rows.is_empty() && *range != (i64::MIN..i64::MAX) {
            let numbers = self.group.integers(column)?;
            let numbers = numbers.values();
            self.keep(|row| range.contains(&numbers[row]));
        }
        Ok(())
    }

    /// Like [`within`](Self::within), for the column by which the table is cut.
    pub(crate) fn during(&mut self, column: &str, range: &Range<i64>) -> Result<()> {
        match self.group.range {
            Some((least, most)) if range.contains(&least) && range.contains(&most) => Ok(()),
            _ => self.within(column, range),
        }
    }

    pub(crate) fn filter<'c>(
        &mut self,
        clauses: impl IntoIterator<Item = &'c Clause>,
    ) -> Result<()> {
        for clause in clauses {
            self.keep_if(&clause.name, |value| clause.holds(value))?;
        }
        Ok(())
    }

    pub(crate) fn keep_if(
        &mut self,
        column: &str,
        holds: impl Fn(Option<&str>) -> bool,
    ) -> Result<()> {
        if !self.rows.is_empty() {
            let column = self.group.coded(column)?;
            if self.rows.len() < column.len() {
                self.keep(|row| holds(column.at(row)));
            } else {
                let passes = Vec::from_iter((0..column.len()).map(|key| holds(column.value(key))));
                self.keep(|row| passes[column.keys[row] as usize]);
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|row| *row as usize)
    }
}
