//! The suites, quickest first. To add one, list it here with the system programs it needs:
//! `.ci/run` installs those from this list.

use anyhow::Result;

use super::{Suite, buckets, clusters, logrotate, output, postgres, python};
use crate::process;
use crate::spark::JAVA;
use crate::venv::PYTHON;
use crate::workspace::{EVERYTHING, Workspace};

pub(super) const SUITES: &[Suite] = &[
    Suite { name: "rustfmt", needs: &[], run: rustfmt },
    Suite { name: "ruff", needs: &[PYTHON], run: python::ruff },
    Suite { name: "mypy", needs: &[PYTHON], run: python::mypy },
    Suite { name: "clippy", needs: &[], run: clippy },
    Suite { name: "docs", needs: &[], run: docs },
    Suite { name: "tests", needs: &[], run: tests },
    Suite { name: "buckets", needs: &[buckets::RCLONE_OR_MICROMAMBA], run: buckets::run },
    Suite {
        name: "logrotate",
        needs: &[logrotate::NGINX, logrotate::LOGROTATE],
        run: logrotate::run,
    },
    Suite {
        name: "postgres",
        needs: &[postgres::POSTGRESQL, postgres::PGBOUNCER, postgres::OPENSSL],
        run: postgres::run,
    },
    Suite { name: "doctests", needs: &[], run: doctests },
    Suite { name: "ytsaurus", needs: &[PYTHON], run: clusters::ytsaurus },
    Suite { name: "readers", needs: &[PYTHON], run: output::readers },
    Suite {
        name: "browser",
        needs: &[PYTHON, output::CHROMIUM, output::FIREFOX],
        run: output::browser,
    },
    Suite { name: "sim", needs: &[], run: crate::sim::quick },
    Suite { name: "spark", needs: &[PYTHON, JAVA], run: clusters::spark },
];

fn rustfmt(workspace: &Workspace) -> Result<()> {
    process::run(&mut workspace.cargo("fmt --all --check"))?;
    // These are workspaces of their own, which `--all` does not reach.
    [
        "xtask/sketch-bench",
        "xtask/worker-bench",
        "crates/access-log/fuzz",
        "crates/sessionize-ytsaurus/fuzz",
    ]
    .iter()
    .try_for_each(|dir| {
        process::run(&mut workspace.cargo(&format!("fmt --check --manifest-path {dir}/Cargo.toml")))
    })
}

fn clippy(workspace: &Workspace) -> Result<()> {
    process::run(&mut workspace.cargo(&format!("clippy {EVERYTHING} --all-targets -- -D warnings")))
}

fn docs(workspace: &Workspace) -> Result<()> {
    let mut doc = workspace.cargo(&format!("doc {EVERYTHING} --no-deps"));
    process::run(doc.env("RUSTDOCFLAGS", "-D warnings"))
}

fn tests(workspace: &Workspace) -> Result<()> {
    process::run(&mut workspace.cargo(&format!("test {EVERYTHING} --all-targets --no-fail-fast")))
}

fn doctests(workspace: &Workspace) -> Result<()> {
    process::run(&mut workspace.cargo(&format!("test {EVERYTHING} --doc --no-fail-fast")))
}
