//! Prints the columns of the `sessions` table, with their types and meanings.

use sessionize_model::tables::sessions::SCHEMA;

fn main() {
    for (column, field) in SCHEMA.columns().zip(SCHEMA.arrow().fields()) {
        println!(
            "{:<16} {:<24} {}",
            column.name(),
            field.data_type().to_string(),
            column.meaning()
        );
    }
}
