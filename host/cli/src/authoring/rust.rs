//! Rust: cargo, for `wasm32-unknown-unknown`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};

use super::unit_tests::{Runner, text_of};
use super::{Files, Toolchain, files, manifest, tool};

const TARGET: &str = "wasm32-unknown-unknown";

pub static TOOLCHAIN: Toolchain = Toolchain {
    name: "Rust",
    marker: "Cargo.toml",
    source: "src/lib.rs",
    template: include_dir!("$CARGO_MANIFEST_DIR/../../policies/templates/rust"),
    manifest: ("Cargo.toml", manifest::cargo),
    sdk,
    find,
    bind: None,
    compile,
    runner: Runner { command: "cargo test", find, has_tests },
};

fn has_tests(project: &Path, file: &Path) -> bool {
    let marked = |text: String| text.contains("#[test]") || text.contains("#[cfg(test)]");
    file.extension().is_some_and(|kind| kind == "rs") && marked(text_of(project, file))
}

fn sdk() -> Files {
    static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../policies/sdk/rust/src");
    let mut sdk: Files = files(&SOURCES).into_iter().map(|(path, text)| (Path::new("src").join(path), text)).collect();
    sdk.push(("Cargo.toml".into(), include_bytes!("../../../../policies/sdk/rust/Cargo.toml")));
    sdk
}

fn find() -> Result<PathBuf> {
    let install = format!("curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- --target {TARGET}");
    let (cargo, rustc) = (tool::find("cargo", &install)?, tool::find("rustc", &install)?);
    let libraries = Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output()?.stdout;
    if !Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir() {
        return Err(tool::missing(&format!("Rust's {TARGET} target"), &format!("rustup target add {TARGET}")));
    }
    Ok(cargo)
}

/// Panic messages name their source files. This keeps out of them where Cargo's home and the toolchain are. It adds to
/// the flags of Cargo's config, and gives way to RUSTFLAGS.
fn same_everywhere(project: &Path) -> Result<String> {
    let ask = |question: &[&str]| {
        anyhow::Ok(String::from_utf8(Command::new("rustc").current_dir(project).args(question).output()?.stdout)?)
    };
    let (sysroot, version) = (ask(&["--print", "sysroot"])?, ask(&["-vV"])?);
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or_default();
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut flags = vec![format!("--remap-path-prefix={}/lib/rustlib/src/rust=/rustc/{commit}", sysroot.trim())];
    flags.extend(home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())));
    Ok(format!("build.rustflags={}", toml::Value::from(flags)))
}

fn compile(cargo: &Path, project: &Path, output: &Path) -> Result<()> {
    let flags = ["--config".into(), same_everywhere(project)?];
    // Cargo cannot add them to a config that has its own as one string.
    let probe = Command::new(cargo).current_dir(project).args(&flags).args(["metadata", "--no-deps"]).output()?;
    let takes_flags = probe.status.success();
    let messages = tool::run(
        tool::command(cargo, project)
            .args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"])
            .args(flags.iter().filter(|_| takes_flags))
            .stdout(Stdio::piped()),
    )?;
    // Cargo's messages give the path of each output, and the project's own is the last.
    let module = serde_json::Deserializer::from_slice(&messages)
        .into_iter::<serde_json::Value>()
        .map_while(Result::ok)
        .filter_map(|message| Some(message["filenames"].as_array()?.clone()))
        .flatten()
        .filter_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from))
        .last()
        .context("cargo built no .wasm file; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")?;
    tool::componentize(&module, output)
}
