//! The tests that open the output as users do: the tables in other engines, the report in a browser.

use anyhow::Result;

use super::python::pytest;
use crate::process::{self, Program};
use crate::venv::Venv;
use crate::workspace::Workspace;

pub(super) const CHROMIUM: Program = Program {
    name: "Chromium",
    probe: r#"command -v "${CHROMIUM:-chromium}""#,
    apt: "chromium",
    brew: "chromium",
};

pub(super) const FIREFOX: Program = Program {
    name: "Firefox",
    probe: "command -v firefox-esr || command -v firefox",
    apt: "firefox-esr",
    brew: "firefox",
};

pub(super) fn readers(workspace: &Workspace) -> Result<()> {
    let newest = Venv::provision(workspace, "readers")?;
    let oldest = Venv::provision(workspace, "old-readers")?;
    let mut pytest = pytest(workspace, &newest, "output-tests/test_readers.py")?;
    pytest.arg("xtask/output-tests/test_versions.py");
    process::run(pytest.env("OLD_READERS_PYTHON", oldest.bin().join("python")))
}

pub(super) fn browser(workspace: &Workspace) -> Result<()> {
    let venv = Venv::provision(workspace, "readers")?;
    process::run(&mut pytest(workspace, &venv, "output-tests/test_browser.py")?)
}
