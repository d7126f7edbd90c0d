//! The files of a table, written and read back.

pub(super) mod checksum;
mod direct;
mod file_writer;
mod general;
pub(super) mod measure;
mod reader;
mod summed_file;
mod writer;

pub use self::checksum::check_part;
pub(super) use self::file_writer::IdleEncoders;
pub use self::file_writer::ParquetStream;
pub(super) use self::reader::PartReader;
pub(super) use self::writer::{OpenPart, PartWriter};
