//! `follow --serve`: gives the report's server this process's metrics and health.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use sessionize_core::parallel::lock;

use super::metrics::Shared;
use crate::console;

/// Serves until the process ends.
pub(super) fn start(address: SocketAddr, metrics: &Shared, out: &Path) -> Result<()> {
    let (scraped, checked) = (metrics.clone(), metrics.clone());
    let health = move || match lock(&checked).is_failing {
        true => Err("the last pass failed; see the warnings".into()),
        false => Ok(()),
    };
    let address = sessionize_report::serve(address, out, move || lock(&scraped).to_text(), health)
        .map_err(|error| {
            anyhow!("{:#}; give --serve another address or port", Error::new(error))
        })?;
    console::note(format_args!("serving http://{address}/ (the report), /metrics and /healthz"));
    Ok(())
}
