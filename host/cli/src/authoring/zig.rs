//! Zig: a module over the C SDK, all built by the project's build.zig.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::unit_tests::{Runner, text_of};
use super::{Toolchain, c, files, manifest, tool};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/sdk/zig");

pub static TOOLCHAIN: Toolchain = Toolchain {
    name: "Zig",
    marker: "policy.zig",
    source: "policy.zig",
    template: include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/zig"),
    manifest: ("policy.toml", manifest::plain),
    sdk: || [(c::TOOLCHAIN.sdk)(), files(&SOURCES)].concat(),
    find,
    bind: c::TOOLCHAIN.bind,
    compile,
    runner: Runner { command: "zig build test", find, has_tests },
};

fn has_tests(project: &Path, file: &Path) -> bool {
    file.extension().is_some_and(|kind| kind == "zig")
        && text_of(project, file).lines().any(|line| line.trim_start().starts_with("test "))
}

/// Each release of Zig changes the language. Its makers' Python package calls the program `python-zig`.
fn find() -> Result<PathBuf> {
    let fits = |zig: &PathBuf| tool::minor_version(Command::new(zig).arg("version")).is_ok_and(|minor| minor == 15);
    let zig = ["zig", "python-zig"].into_iter().filter_map(|name| which::which(name).ok()).find(fits);
    Ok(std::path::absolute(zig.ok_or_else(|| tool::missing("Zig 0.15", "pip install 'ziglang==0.15.*'"))?)?)
}

fn compile(zig: &Path, project: &Path, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    tool::run(tool::command(zig, project).args(["build", "--prefix"]).arg(scratch.path()))?;
    tool::componentize(&scratch.path().join("bin/policy.wasm"), output)
}
