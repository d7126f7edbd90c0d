//! The columns of the tables that the jobs read and write.

use crate::skiff::Wire;

pub(crate) const INPUT: [&str; 9] = [
    "user_id",
    "timestamp",
    "url",
    "referer",
    "user_agent",
    "status",
    "bytes_sent",
    "is_mobile",
    "latency_ms",
];

pub(crate) const INPUT_WIRE: [Wire; 9] = [
    Wire::String32,
    Wire::Int64,
    Wire::String32,
    Wire::OptionalString32,
    Wire::String32,
    Wire::Int64,
    Wire::Uint64,
    Wire::Boolean,
    Wire::Double,
];

/// What the mapper hands to the reducer.
pub(crate) const EVENTS: [&str; 9] = [
    "user_id",
    "timestamp",
    "url",
    "user_agent",
    "status",
    "bytes_sent",
    "is_mobile",
    "latency_ms",
    "is_external",
];

#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub name: &'static str,
    pub type_name: &'static str,
    pub is_required: bool,
}

const fn required(name: &'static str, type_name: &'static str) -> Column {
    Column { name, type_name, is_required: true }
}

pub(crate) const REJECTS: [Column; 3] = [
    required("raw", "string"),
    required("reason", "string"),
    Column { name: "row_index", type_name: "int64", is_required: false },
];

pub(crate) const SESSIONS: [Column; 11] = [
    required("user_id", "string"),
    required("session_index", "int64"),
    required("started_at", "int64"),
    required("ended_at", "int64"),
    required("duration_us", "int64"),
    required("hits", "int64"),
    required("bytes_sent", "uint64"),
    required("errors", "int64"),
    required("is_mobile", "boolean"),
    required("mean_latency_ms", "double"),
    required("entry_url", "string"),
];

pub(crate) const USERS: [Column; 6] = [
    required("user_id", "string"),
    required("sessions", "int64"),
    required("hits", "int64"),
    required("bytes_sent", "uint64"),
    required("errors", "int64"),
    required("total_duration_us", "int64"),
];
