//! JavaScript: componentize-js, which puts an engine and the loaded modules into the component.

use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::unit_tests::{Runner, is_test};
use super::{SDK, Toolchain, files, manifest, tool};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/sdk/js");

pub static TOOLCHAIN: Toolchain = Toolchain {
    name: "JavaScript",
    marker: "policy.js",
    source: "policy.js",
    template: include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/js"),
    manifest: ("package.json", manifest::npm),
    sdk: || files(&SOURCES),
    find,
    bind: None,
    compile,
    runner: Runner { command: "node --test", find: node, has_tests },
};

/// Node knows `test` in a name, and not `tests`.
fn has_tests(_project: &Path, file: &Path) -> bool {
    let is_script = file.extension().is_some_and(|kind| kind == "js" || kind == "mjs" || kind == "cjs");
    is_script && is_test(file.to_string_lossy().replace("tests", "other").as_ref())
}

fn node() -> Result<PathBuf> {
    tool::find("node", "sudo apt install nodejs npm")
}

fn find() -> Result<PathBuf> {
    node()?;
    tool::find("componentize-js", "npm install --global @bytecodealliance/componentize-js@0.23")
}

fn compile(program: &Path, project: &Path, output: &Path) -> Result<()> {
    let script = Path::new(SDK).join("componentize.mjs");
    tool::run(tool::command(&node()?, project).args([&script, program, output])).map(drop)
}
