//! The tables: their columns, and their changed rows as sorted records that become Arrow batches.

mod agents;
mod columns;
pub(crate) mod rejects;
mod rows;
pub(crate) mod sessions;
pub(crate) mod top;
pub(crate) mod traffic;
pub(crate) mod users;

pub(crate) use self::rows::{RowWriter, Slicing, SortedRows};

/// The tables of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableId {
    Sessions,
    Users,
    Rejects,
    Traffic,
    Top,
}

impl TableId {
    pub(crate) const ALL: [Self; 5] =
        [Self::Sessions, Self::Users, Self::Rejects, Self::Traffic, Self::Top];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sessions => "sessions",
            Self::Users => "users",
            Self::Rejects => "rejects",
            Self::Traffic => "traffic",
            Self::Top => "top",
        }
    }

    pub(crate) fn layout(self) -> anyhow::Result<rows::Layout> {
        match self {
            Self::Sessions => sessions::layout(self.name()),
            Self::Users => users::layout(self.name()),
            Self::Rejects => rejects::layout(self.name()),
            Self::Traffic => traffic::layout(self.name()),
            Self::Top => top::layout(self.name()),
        }
    }
}
