//! Each sketch against exact counts, and its encoding.

mod coco;
mod ddsketch;
mod elastic;
mod encodings;
mod grid;
mod hyperloglog;
mod misra_gries;
mod plans;
mod support;
mod univmon;
