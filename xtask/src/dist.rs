//! `cargo xtask dist`: the archive that users download, tried as they would use it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::workspace::Workspace;
use crate::{process, profile_guided};

/// What the binary prints, and where that goes. `bin` and `share` can be copied into any prefix.
const GENERATED: [(&str, &str); 4] = [
    ("man", "share/man/man1/sessionize.1"),
    ("completions bash", "share/bash-completion/completions/sessionize"),
    ("completions zsh", "share/zsh/site-functions/_sessionize"),
    ("completions fish", "share/fish/vendor_completions.d/sessionize.fish"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Pack this binary, built for this machine, instead of making a profile-guided build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub(crate) fn run(workspace: &Workspace, args: &Args) -> Result<()> {
    let host = process::read(Command::new("rustc").arg("--print=host-tuple"))?;
    let binary =
        args.binary.clone().map_or_else(|| profile_guided::binary(workspace, &host), Ok)?;
    let name = format!("sessionize-{}-{host}", env!("CARGO_PKG_VERSION"));
    let stage = tempfile::tempdir()?;
    lay_out(workspace, &binary, &stage.path().join(&name))?;
    add_crate_licences(workspace, &stage.path().join(&name).join("licenses"))?;

    let file_name = format!("{name}.tar.gz");
    let packed = stage.path().join(&file_name);
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "-czf", &file_name, &name]);
    process::run(tar.current_dir(stage.path()))?;
    try_out(workspace, &packed, &name).context("the archive does not work")?;

    let archive = workspace.cache("dist")?.join(&file_name);
    copy(&packed, &archive)?;
    let digest = Sha256::digest(fs::read(&archive)?);
    let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let checksum = archive.with_added_extension("sha256");
    fs::write(&checksum, format!("{digest}  {file_name}\n"))?;
    println!("{}\n{}", archive.display(), checksum.display());
    Ok(())
}

fn lay_out(workspace: &Workspace, binary: &Path, dir: &Path) -> Result<()> {
    let installed = dir.join("bin/sessionize");
    copy(binary, &installed)?;
    process::run(Command::new("strip").arg(&installed))?;
    for (words, path) in GENERATED {
        let path = dir.join(path);
        create_parent(&path)?;
        process::run(Command::new(&installed).args(words.split(' ')).stdout(File::create(path)?))?;
    }
    for name in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        copy(&workspace.root.join(name), &dir.join(name))?;
    }
    process::run(workspace.command("cp").args(["-R", "docs"]).arg(dir))?;
    let data = workspace.root.join("crates/access-log/data");
    copy_licences(&data, &dir.join("licenses/user-agent-lists"))
}

/// The binary holds these crates and the standard library, whose licences ask to go with it.
fn add_crate_licences(workspace: &Workspace, dir: &Path) -> Result<()> {
    let tree = "tree --locked --package sessionize-job --edges normal,no-proc-macro --prefix none";
    let tree = process::read(&mut workspace.cargo(tree))?;
    let linked: HashSet<_> = tree.lines().collect();
    let mut list = String::new();
    for package in workspace.packages("--filter-platform=host-tuple")? {
        // The workspace's own crates are followed by their paths, and so do not match.
        let title = format!("{} v{}", package.name, package.version);
        if linked.contains(title.as_str()) {
            let own = dir.join(package.stem());
            copy_licences(&package.manifest_path.with_file_name(""), &own)?;
            list += &format!("{title}: {}", package.license.as_deref().unwrap_or("see its files"));
            if !own.exists() {
                list += " (its package has no licence file)";
            }
            list += "\n";
        }
    }
    let sysroot = process::read(workspace.command("rustc").arg("--print=sysroot"))?;
    let notices = Path::new(&sysroot).join("share/doc/rust/COPYRIGHT-library.html");
    copy(&notices, &dir.join("rust-standard-library.html"))?;
    Ok(fs::write(dir.join("crates.txt"), list)?)
}

fn copy_licences(from: &Path, to: &Path) -> Result<()> {
    // Further down are those of the code and data that crates bundle.
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type().is_file()
            && ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"]
                .iter()
                .any(|start| name.starts_with(start))
        {
            copy(entry.path(), &to.join(entry.path().strip_prefix(from)?))?;
        }
    }
    Ok(())
}

/// Unpacks the archive away from the checkout, and turns a log into tables and a report there.
fn try_out(workspace: &Workspace, archive: &Path, name: &str) -> Result<()> {
    let home = tempfile::tempdir()?;
    let home = home.path();
    process::run(Command::new("tar").arg("-xzf").arg(archive).current_dir(home))?;
    copy(&workspace.root.join("fixtures/access.log.gz"), &home.join("access.log.gz"))?;
    let sessionize = |words: &str| {
        let mut command = Command::new(home.join(name).join("bin/sessionize"));
        process::read(command.args(words.split(' ')).env_clear().current_dir(home))
    };
    let summary: serde_json::Value =
        serde_json::from_str(&sessionize("run access.log.gz --json")?)?;
    ensure!(summary["sessions"].as_u64() > Some(0), "it found no session: {summary}");
    sessionize("report")?;
    ensure!(home.join("sessionize-out/report.html").is_file(), "it wrote no report");
    eprintln!("Unpacked, it made {} sessions of {} lines", summary["sessions"], summary["lines"]);
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}

fn create_parent(path: &Path) -> Result<()> {
    Ok(path.parent().map_or(Ok(()), fs::create_dir_all)?)
}
