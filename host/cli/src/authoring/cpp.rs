//! C++: classes over the C SDK, built by the same clang with libc++.

use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::{SDK, Toolchain, c, files, manifest, tool};

/// libc++ for WASI is built without exceptions.
const DIALECT: [&str; 3] = ["--driver-mode=g++", "-std=c++20", "-fno-exceptions"];

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/sdk/cpp");

pub static TOOLCHAIN: Toolchain = Toolchain {
    name: "C++",
    marker: "policy.cpp",
    source: "policy.cpp",
    template: include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/cpp"),
    manifest: ("policy.toml", manifest::plain),
    sdk: || [(c::TOOLCHAIN.sdk)(), files(&SOURCES)].concat(),
    find,
    bind: c::TOOLCHAIN.bind,
    compile,
    runner: c::MAKE,
};

fn find() -> Result<PathBuf> {
    c::clang_that_links(&[&DIALECT[..], &["-xc++", "-include", "version"]].concat())?.ok_or_else(|| {
        let install = format!("{} libc++-dev-wasm32 libc++abi-dev-wasm32", c::INSTALL);
        tool::missing("clang with libc++ for WASI", &install)
    })
}

fn compile(clang: &Path, project: &Path, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut inputs = Vec::new();
    for folder in [".", SDK] {
        inputs.extend(c::sources(project, folder, &["cpp", "cc"])?);
        for source in c::sources(project, folder, &["c"])? {
            let object = scratch.path().join(format!("{}.o", inputs.len()));
            c::compile_one(clang, project, &source, &object)?;
            inputs.push(object);
        }
    }
    c::link(clang, project, &DIALECT, inputs, output)
}
