//! Single values as logs write them, whatever the format around them.

pub(crate) mod calendar;
mod cookie;
pub(crate) mod decimal;
pub(crate) mod escape;
pub(crate) mod latency;
pub(crate) mod percent;
pub(crate) mod time;
mod zones;

pub(crate) use cookie::cookie;
