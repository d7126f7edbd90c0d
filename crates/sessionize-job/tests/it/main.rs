//! Runs the real binary on logs written in a scratch directory, and checks what a user would see.

mod access;
mod any_order;
mod cli;
mod damage;
mod follow;
mod forms;
mod full_disk;
mod harness;
mod hits;
mod json_keys;
mod lateness;
mod limits;
mod mirrors;
mod model;
mod numbered;
mod people;
mod periods;
mod pinned;
mod reaping;
mod report;
mod reruns;
mod settings;
mod sources;
mod spark;
mod terminal;
mod worker;
