//! The spec of the MapReduce operation that runs `map` and `reduce`.

use crate::schema::{Column, REJECTS, SESSIONS, USERS};
use crate::yson::{Scalar, Value};

const YES: Value<'static> = Value::Scalar(Scalar::Boolean(true));

/// A MapReduce operation: the paths of its tables, and the commands of its jobs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Operation {
    /// The tables of rows to read.
    pub inputs: Vec<String>,
    /// The table of sessions to write.
    pub sessions: String,
    /// The table of users to write.
    pub users: String,
    /// The table of rejected rows to write.
    pub rejects: String,
    /// Where the worker's binary was uploaded. A job finds it as `./sessionize`.
    pub binary: String,
    /// The shell command that runs [`map_yson`](crate::map_yson), with both of its tables.
    pub mapper: String,
    /// The shell command that runs [`reduce`](crate::reduce()).
    pub reducer: String,
}

impl Operation {
    /// The operation's spec in text YSON, with the schemas of the output tables.
    pub fn spec(&self) -> String {
        let outputs = vec![
            table(&self.rejects, &REJECTS),
            table(&self.sessions, &SESSIONS),
            table(&self.users, &USERS),
        ];
        let enabling = |attribute| map([("control_attributes", map([(attribute, YES)]))]);
        let spec = map([
            (
                "input_table_paths",
                Value::List(self.inputs.iter().map(|path| string(path)).collect()),
            ),
            ("output_table_paths", Value::List(outputs)),
            // The first output is the mapper's table 1; its table 0 is the shuffle.
            ("mapper_output_table_count", Value::Scalar(Scalar::Int64(1))),
            ("reduce_by", Value::List(vec![string("user_id")])),
            ("sort_by", Value::List(vec![string("user_id"), string("timestamp")])),
            // By default, everyone on the cluster may read the shuffle, which holds every event.
            ("intermediate_data_acl", Value::List(Vec::new())),
            ("mapper", job(&self.mapper, &self.binary)),
            ("reducer", job(&self.reducer, &self.binary)),
            ("map_job_io", enabling("enable_row_index")),
            ("reduce_job_io", enabling("enable_key_switch")),
        ]);
        spec.to_string()
    }
}

fn job<'a>(command: &'a str, binary: &'a str) -> Value<'a> {
    let file = attributed([("executable", YES), ("file_name", string("sessionize"))], binary);
    map([
        ("command", string(command)),
        ("format", attributed([("format", string("binary"))], "yson")),
        ("file_paths", Value::List(vec![file])),
    ])
}

fn table<'a>(path: &'a str, columns: &[Column]) -> Value<'a> {
    let columns = columns.iter().map(|column| {
        map([
            ("name", string(column.name)),
            ("type", string(column.type_name)),
            ("required", Value::Scalar(Scalar::Boolean(column.is_required))),
        ])
    });
    attributed([("schema", Value::List(columns.collect()))], path)
}

fn string(text: &str) -> Value<'_> {
    Value::Scalar(Scalar::String(text.as_bytes()))
}

fn map<'a, const N: usize>(pairs: [(&'a str, Value<'a>); N]) -> Value<'a> {
    Value::Map(pairs.map(|(key, value)| (key.as_bytes(), value)).into())
}

fn attributed<'a, const N: usize>(pairs: [(&'a str, Value<'a>); N], text: &'a str) -> Value<'a> {
    let attributes = pairs.map(|(key, value)| (key.as_bytes(), value));
    Value::Attributed(attributes.into(), Box::new(string(text)))
}
