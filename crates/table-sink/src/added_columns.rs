//! Decides whether a database's table may get the columns that were added to its schema.
//!
//! A user may have given the table a column of their own under a name that the schema takes later,
//! and a load would overwrite it. So a sink records which added columns it has loaded, and takes
//! over others only if they are just what its own `ALTER TABLE` would have left.

use crate::{SinkError, Table};

/// An added column of the schema, as a database's table has it.
pub(crate) struct AddedColumn {
    pub(crate) name: String,
    /// Whether the table's column of this name could take the values, if there is one.
    pub(crate) fits: Option<bool>,
    /// Whether the sink's record says that it has loaded the column into this table.
    pub(crate) is_loaded: bool,
}

/// All added columns of the schema.
pub(crate) struct AddedColumns(pub(crate) Vec<AddedColumn>);

impl AddedColumns {
    fn names(&self, chosen: impl Fn(&AddedColumn) -> bool) -> Vec<&str> {
        self.0.iter().filter(|column| chosen(column)).map(|column| &*column.name).collect()
    }

    /// The columns that the next load has to add.
    pub(crate) fn missing(&self) -> Vec<&str> {
        self.names(|column| column.fits.is_none())
    }

    /// Whether the sink has loaded every one before.
    pub(crate) fn are_loaded(&self) -> bool {
        self.0.iter().all(|column| column.is_loaded)
    }

    /// Names a column that was dropped with its values, which only a reload brings back.
    pub(crate) fn dropped(&self) -> Option<String> {
        let dropped = self.names(|column| column.is_loaded && column.fits.is_none());
        dropped.first().map(|name| format!("column {name} is missing"))
    }

    /// The columns that the table has and the sink has not loaded.
    pub(crate) fn unloaded(&self) -> Vec<&str> {
        self.names(|column| !column.is_loaded && column.fits.is_some())
    }

    /// The columns that are the user's own, and in the way.
    ///
    /// `is_recorded` says whether the sink has loaded this table at all; if not, it is empty or
    /// takes only an operator's reload. `have_values` says whether one of the
    /// [`unloaded`](Self::unloaded) columns has a value in any row.
    pub(crate) fn in_the_way(&self, is_recorded: bool, have_values: bool) -> Vec<&str> {
        let all_fit = self.0.iter().all(|column| column.is_loaded || column.fits == Some(true));
        if is_recorded && (have_values || !all_fit) {
            return self.unloaded();
        }
        self.names(|column| !column.is_loaded && column.fits == Some(false))
    }
}

/// The refusal of a table with columns [in the way](AddedColumns::in_the_way). `rename` gives the
/// statement that renames a column.
pub(crate) fn refuse_own(
    place: &str,
    table: &Table,
    own: &[&str],
    rename: impl Fn(&str, &str) -> String,
) -> SinkError {
    let problem = format!("has a column of its own where a new one belongs ({})", own.join(", "));
    let statements = own.iter().map(|name| rename(name, &format!("own_{name}")) + ";");
    SinkError::needs_alter(place, table, problem, Vec::from_iter(statements).join(" "))
}

/// The refusal of a table on which the sink may not run `statement`.
pub(crate) fn refuse_unalterable(
    place: &str,
    table: &Table,
    why: &str,
    statement: &str,
) -> SinkError {
    let problem = format!("lacks new columns, which the sink cannot add ({why})");
    SinkError::needs_alter(place, table, problem, format!("{statement};"))
}
