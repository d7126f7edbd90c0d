//! The tests that start a real PostgreSQL server.

use anyhow::Result;

use crate::process::{self, Program};
use crate::workspace::{EVERYTHING, Workspace};

// Debian keeps the server's programs outside the path.
pub(super) const POSTGRESQL: Program = Program {
    name: "PostgreSQL",
    probe: "command -v initdb || ls /usr/lib/postgresql/*/bin/initdb \
            || test -x \"$(pg_config --bindir)/initdb\"",
    apt: "postgresql",
    brew: "postgresql",
};

pub(super) const PGBOUNCER: Program = Program {
    name: "PgBouncer",
    probe: "command -v pgbouncer || test -x /usr/sbin/pgbouncer",
    apt: "pgbouncer",
    brew: "pgbouncer",
};

pub(super) const OPENSSL: Program =
    Program { name: "OpenSSL", probe: "command -v openssl", apt: "openssl", brew: "openssl" };

/// They are marked `#[ignore]`, and have `postgres` in their paths.
pub(super) fn run(workspace: &Workspace) -> Result<()> {
    let targets = format!("{EVERYTHING} --test sinks --test it --no-fail-fast");
    process::run(&mut workspace.cargo(&format!("test {targets} -- --ignored postgres")))
}
