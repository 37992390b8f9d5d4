//! C: clang with wasi-libc. The bindings and the component are made here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use wit_bindgen_core::wit_parser::Resolve;

use super::unit_tests::{Runner, is_test, text_of};
use super::{BINDINGS, SDK, Toolchain, WIT_FILE, files, manifest, tool, world};

const TARGET: [&str; 2] = ["--target=wasm32-wasi", "-mexec-model=reactor"];

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/sdk/c");

pub static TOOLCHAIN: Toolchain = Toolchain {
    name: "C",
    marker: "policy.c",
    source: "policy.c",
    template: include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/c"),
    manifest: ("policy.toml", manifest::plain),
    sdk: || files(&SOURCES),
    find,
    bind: Some(bind),
    compile,
    runner: MAKE,
};

pub const MAKE: Runner =
    Runner { command: "make test", find: || tool::find("make", "sudo apt install build-essential"), has_tests };

fn has_tests(project: &Path, file: &Path) -> bool {
    let is_rule = |line: &str| line.split_once(':').is_some_and(|(goals, _)| goals.split(' ').any(|it| it == "test"));
    file == "Makefile" && text_of(project, file).lines().any(is_rule)
}

/// Distributions install several versions side by side, and each needs its own linker and runtime for Wasm.
fn find() -> Result<PathBuf> {
    let scratch = tempfile::tempdir()?;
    let links = |clang: &PathBuf| {
        let mut empty = Command::new(clang);
        empty.args(TARGET).args(["-xc", "/dev/null", "-o"]).arg(scratch.path().join("empty.wasm"));
        empty.output().is_ok_and(|output| output.status.success())
    };
    let names = ["clang".into()].into_iter().chain((14..=24).rev().map(|version| format!("clang-{version}")));
    let clang = names.filter_map(|name: String| which::which(name).ok()).find(links).ok_or_else(|| {
        tool::missing("clang with wasi-libc", "sudo apt install clang lld wasi-libc libclang-rt-dev-wasm32")
    })?;
    Ok(std::path::absolute(clang)?)
}

fn bind(project: &Path, bindings: &Path) -> Result<()> {
    let mut resolve = Resolve::default();
    let package = resolve.push_file(project.join(WIT_FILE))?;
    let world = resolve.select_world(&[package], Some(world(project)?))?;
    let short_name = |(name, &id): (&String, _)| {
        Some((
            resolve.id_of(id)?,
            if name == "types" { "cugate".into() } else { format!("cugate_{}", name.replace('-', "_")) },
        ))
    };
    let rename = resolve.packages[package].interfaces.iter().filter_map(short_name).collect();
    let options = wit_bindgen_c::Opts { rename, rename_world: Some("cugate".into()), ..Default::default() };
    let mut generated = wit_bindgen_core::Files::default();
    options.build().generate(&mut resolve, world, &mut generated)?;
    Ok(generated.iter().try_for_each(|(name, contents)| fs::write(bindings.join(name), contents))?)
}

fn compile(clang: &Path, project: &Path, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (module, bindings) = (scratch.path().join("policy.wasm"), scratch.path().join("bindings.o"));
    let clang = || {
        let mut command = tool::command(clang, project);
        command.args([TARGET[0], "-O2"]);
        command
    };
    tool::run(clang().arg("-c").arg(Path::new(BINDINGS).join("cugate.c")).arg("-o").arg(&bindings))?;
    tool::run(
        clang()
            // The second warning catches a misspelt hook, which would otherwise just never be called.
            .args([TARGET[1], "-Wall", "-Wmissing-prototypes"])
            // With the stack lowest, its overflow traps and overwrites nothing.
            .args(["-Wl,--stack-first", "-Wl,-z,stack-size=262144"])
            .args(sources(project, ".")?)
            .args(sources(project, SDK)?)
            .args([bindings, Path::new(BINDINGS).join("cugate_component_type.o")])
            .arg("-o")
            .arg(&module),
    )?;
    tool::componentize(&module, output)
}

/// The C files of one folder, less the unit tests, relative to the project and in a fixed order.
fn sources(project: &Path, folder: &str) -> Result<Vec<PathBuf>> {
    let is_tested = has_tests(project, "Makefile".as_ref());
    let mut sources = Vec::new();
    for entry in fs::read_dir(project.join(folder))? {
        let name = entry?.file_name();
        if name.as_encoded_bytes().ends_with(b".c") && !name.as_encoded_bytes().starts_with(b".") {
            sources.push(Path::new(folder).join(name));
        }
    }
    sources.retain(|source| !(is_tested && is_test(source)));
    sources.sort();
    Ok(sources)
}
