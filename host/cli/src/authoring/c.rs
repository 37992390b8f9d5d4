//! C: clang with wasi-libc. The bindings and the component are made here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use wit_bindgen_core::wit_parser::Interface;

use super::unit_tests::{Runner, is_test, text_of};
use super::{BINDINGS, SDK, Toolchain, files, interface, is_own, manifest, tool};

pub const INSTALL: &str = "sudo apt install clang lld wasi-libc libclang-rt-dev-wasm32";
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

fn find() -> Result<PathBuf> {
    clang_that_links(&["-xc"])?.ok_or_else(|| tool::missing("clang with wasi-libc", INSTALL))
}

/// Distributions install several versions side by side, and each needs its own linker and runtime for Wasm.
pub fn clang_that_links(language: &[&str]) -> Result<Option<PathBuf>> {
    let scratch = tempfile::tempdir()?;
    let links = |clang: &PathBuf| {
        let mut empty = Command::new(clang);
        empty.args(TARGET).args(language).args(["/dev/null", "-o"]).arg(scratch.path().join("empty.wasm"));
        empty.output().is_ok_and(|output| output.status.success())
    };
    let names = ["clang".into()].into_iter().chain((14..=24).rev().map(|version| format!("clang-{version}")));
    let clang = names.filter_map(|name: String| which::which(name).ok()).find(links);
    Ok(clang.map(std::path::absolute).transpose()?)
}

fn bind(project: &Path, bindings: &Path) -> Result<()> {
    let (mut resolve, world) = interface(project)?;
    let short_name = |(id, interface): (_, &Interface)| {
        let name = interface.name.as_ref()?;
        Some((
            resolve.id_of(id)?,
            if name == "types" { "cugate".into() } else { format!("cugate_{}", name.replace('-', "_")) },
        ))
    };
    let rename = resolve.interfaces.iter().filter_map(short_name).collect();
    let options = wit_bindgen_c::Opts { rename, rename_world: Some("cugate".into()), ..Default::default() };
    let mut generated = wit_bindgen_core::Files::default();
    options.build().generate(&mut resolve, world, &mut generated)?;
    Ok(generated.iter().try_for_each(|(name, contents)| fs::write(bindings.join(name), contents))?)
}

fn compile(clang: &Path, project: &Path, output: &Path) -> Result<()> {
    let inputs = [sources(project, ".", &["c"])?, sources(project, SDK, &["c"])?].concat();
    // The warning catches a misspelt hook, which would otherwise just never be called.
    link(clang, project, &["-Wmissing-prototypes"], inputs, output)
}

pub fn compile_one(clang: &Path, project: &Path, source: &Path, object: &Path) -> Result<()> {
    tool::run(tool::command(clang, project).args([TARGET[0], "-O2", "-c"]).arg(source).arg("-o").arg(object)).map(drop)
}

/// Makes a component of the bindings and these sources and objects.
pub fn link(clang: &Path, project: &Path, flags: &[&str], inputs: Vec<PathBuf>, output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (module, bindings) = (scratch.path().join("policy.wasm"), scratch.path().join("bindings.o"));
    compile_one(clang, project, &Path::new(BINDINGS).join("cugate.c"), &bindings)?;
    tool::run(
        tool::command(clang, project)
            .args(TARGET)
            .args(["-O2", "-Wall"])
            .args(flags)
            // With the stack lowest, its overflow traps and overwrites nothing.
            .args(["-Wl,--stack-first", "-Wl,-z,stack-size=262144"])
            .args(inputs)
            .args([bindings, Path::new(BINDINGS).join("cugate_component_type.o")])
            .arg("-o")
            .arg(&module),
    )?;
    tool::componentize(&module, output)
}

/// The files of these kinds in one folder, less the unit tests, relative to the project and in a fixed order.
pub fn sources(project: &Path, folder: &str, kinds: &[&str]) -> Result<Vec<PathBuf>> {
    let is_tested = has_tests(project, "Makefile".as_ref());
    let mut sources = Vec::new();
    for entry in fs::read_dir(project.join(folder))? {
        let name = PathBuf::from(entry?.file_name());
        let is_code = name.extension().is_some_and(|kind| kinds.iter().any(|known| kind == *known));
        if is_code && is_own(&name) && !(is_tested && is_test(&name)) {
            sources.push(Path::new(folder).join(name));
        }
    }
    sources.sort();
    Ok(sources)
}
