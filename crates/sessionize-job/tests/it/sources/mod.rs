//! A source is known by its content, so each line counts once whatever happens to its file.

mod archives;
mod damage;
mod identity;
mod last_line;
mod late_settings;
mod listing;
mod pipes;
mod repeats;
mod siblings;
