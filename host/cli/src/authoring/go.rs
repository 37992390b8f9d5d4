//! Go: its own compiler, for WASI. The SDK has the glue to the component model, so nothing is generated or downloaded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use wit_component::StringEncoding;

use super::unit_tests::Runner;
use super::{Toolchain, files, interface, manifest, tool};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/sdk/go");

pub static TOOLCHAIN: Toolchain = Toolchain {
    name: "Go",
    marker: "policy.go",
    source: "policy.go",
    template: include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/go"),
    manifest: ("policy.toml", manifest::plain),
    sdk: || files(&SOURCES),
    find,
    bind: None,
    compile,
    runner: Runner {
        command: "go test ./...",
        find,
        has_tests: |_, file| file.to_string_lossy().ends_with("_test.go"),
    },
};

/// `go:wasmexport` came with Go 1.24.
fn find() -> Result<PathBuf> {
    const INSTALL: &str = "sudo snap install go --classic, or as https://go.dev/doc/install says";
    let go = tool::find("go", INSTALL)?;
    match tool::minor_version(Command::new(&go).arg("version"))? {
        24.. => Ok(go),
        _ => Err(tool::missing("Go 1.24 or later", INSTALL)),
    }
}

fn compile(go: &Path, project: &Path, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let module = scratch.path().join("policy.wasm");
    tool::run(
        tool::command(go, project)
            .envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")])
            .args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o"])
            .arg(&module),
    )?;
    let (resolve, world) = interface(project)?;
    let mut bytes = fs::read(&module)?;
    wit_component::embed_component_metadata(&mut bytes, &resolve, world, StringEncoding::UTF8)?;
    fs::write(&module, bytes)?;
    tool::componentize(&module, output)
}
