//! Python: componentize-py, which puts the interpreter and the loaded modules into the component.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::unit_tests::Runner;
use super::{SDK, Toolchain, WIT_FILE, files, manifest, tool, world};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/sdk/python");

pub static TOOLCHAIN: Toolchain = Toolchain {
    name: "Python",
    marker: "policy.py",
    source: "policy.py",
    template: include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/python"),
    manifest: ("pyproject.toml", manifest::python),
    sdk: || files(&SOURCES),
    find,
    bind: Some(bind),
    compile,
    runner: Runner {
        command: "python3 -m unittest",
        find: || tool::find("python3", "sudo apt install python3"),
        has_tests,
    },
};

/// unittest looks into packages, and into no other folder.
fn has_tests(project: &Path, file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_searched = |folder: &Path| folder == "" || project.join(folder).join("__init__.py").exists();
    name.starts_with("test") && name.ends_with(".py") && file.ancestors().skip(1).all(is_searched)
}

fn find() -> Result<PathBuf> {
    tool::find("componentize-py", "pip install 'componentize-py==0.25.*'")
}

fn for_world(program: &Path, project: &Path) -> Result<Command> {
    let mut command = tool::command(program, project);
    // componentize-py's own backtrace would bury the policy's error.
    command.env("RUST_LIB_BACKTRACE", "0").args(["--quiet", "--wit-path", WIT_FILE, "--world", world(project)?]);
    Ok(command)
}

/// Writes bindings for editors and type checkers. A build makes its own.
fn bind(project: &Path, bindings: &Path) -> Result<()> {
    tool::run(for_world(&find()?, project)?.arg("bindings").arg(bindings)).map(drop)
}

fn compile(program: &Path, project: &Path, output: &Path) -> Result<()> {
    let arguments = ["componentize", "cugate_exports", "--python-path", ".", "--python-path", SDK, "--output"];
    tool::run(for_world(program, project)?.args(arguments).arg(output)).map(drop)
}
