//! Finding and running the programs of a toolchain.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};

pub fn missing(what: &str, install: &str) -> anyhow::Error {
    anyhow!("{what} is not installed, or not on PATH; install it with: {install}")
}

pub fn find(program: &str, install: &str) -> Result<PathBuf> {
    Ok(std::path::absolute(which::which(program).map_err(|_| missing(program, install))?)?)
}

/// The 24 of the first version, such as 1.24.3, that the command prints.
pub fn minor_version(command: &mut Command) -> Result<u32> {
    let printed = String::from_utf8(run(command)?)?;
    let minor =
        printed.split('.').nth(1).and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    minor.with_context(|| format!("{command:?} prints no version"))
}

/// A command that runs in the project's folder, and whose messages all go to standard error.
pub fn command(program: &Path, project: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(project).stdin(Stdio::null()).stdout(io::stderr()).stderr(Stdio::inherit());
    command
}

/// Runs it to its end. The result is its standard output, if that is piped.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.output().with_context(|| format!("cannot start {name}"))?;
    ensure!(output.status.success(), "{name} failed ({}); fix what it reports above", output.status);
    Ok(output.stdout)
}

/// Wraps a core module as a component. Calls that a C library makes to WASI become imports of WASI 0.2.
pub fn componentize(module: &Path, output: &Path) -> Result<()> {
    let module = fs::read(module)?;
    let component = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&module)
        .and_then(|e| e.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER))
        .and_then(|encoder| encoder.encode())
        .context("the compiled module is not a policy; it must export one with the SDK, and import nothing else")?;
    Ok(fs::write(output, component)?)
}
