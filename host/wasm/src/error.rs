//! Why a policy did not load.

use std::io;
use std::path::PathBuf;

use cugate_core::units::show_duration;
use cugate_core::{Fault, Nanos, text};

use crate::limits::show_size;
use crate::{CacheError, INTERFACE_VERSION, UnknownPolicy};

/// Each message is complete, with its remedy, and safe to print.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Unknown(#[from] UnknownPolicy),
    #[error(
        "cannot read {}: {cause}; check the path, or build the policy with `cugate policy build`; \
         one in a registry begins with oci://",
        text::path(path)
    )]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} is not a regular file; give the policy's .wasm file, such as FOLDER/policy.wasm", text::path(.0))]
    NotAFile(PathBuf),
    #[error(
        "only the `cugate` command reaches registries; use `cugate run --policy`, or `cugate policy pull` it first"
    )]
    NotPulled,
    #[error("the file is larger than {}; raise that with `--policy-limit file-size=SIZE`", show_size(*.0))]
    TooLarge(u64),
    #[error(
        "the policy's SHA-256 is {found}, but it is pinned to {}; restore the file or change --policy-sha256",
        text::line(expected)
    )]
    Pin { expected: String, found: String },
    #[error("expected a WebAssembly component, found {found}; {remedy}")]
    Format { found: &'static str, remedy: &'static str },
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error("cannot run the compiler {}: {cause}; it must be the `cugate` program", text::path(path))]
    Compiler { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Compile(String),
    /// The compiler failed for a reason that is not the policy's.
    #[error("{0}")]
    Hindered(String),
    #[error("compiling took more than {}; raise that with `--policy-limit compile-time=DURATION`", show_duration(*.0))]
    CompileTime(Nanos),
    #[error("compiling needs more than {} of memory; raise that with `--policy-limit compile-memory=SIZE`", show_size(*.0))]
    CompileMemory(u64),
    #[error(
        "expected interface cugate:scheduler@{INTERFACE_VERSION}, found {0}; \
         rebuild the policy against the WIT that `cugate policy new` writes"
    )]
    Interface(String),
    #[error("the policy imports `{0}`, which cugate does not provide; import only cugate:scheduler and WASI 0.2")]
    Import(String),
    #[error("the policy failed while starting: {0}")]
    Start(#[from] Fault),
    #[error("cannot set up the sandbox: {0}")]
    Sandbox(String),
}

/// An error of wasmtime with its causes. It may quote names from the policy.
pub(crate) fn explain(error: &wasmtime::Error) -> String {
    text::line(text::clip(&format!("{error:#}"), 1024))
}

impl LoadError {
    /// Whether the cause is the machine's, so that the same content may load later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Cache(_) | Self::Compiler { .. } | Self::Hindered(_) | Self::Sandbox(_))
    }

    pub(crate) fn sandbox(error: impl Into<wasmtime::Error>) -> Self {
        Self::Sandbox(explain(&error.into()))
    }

    pub(crate) fn mismatch(error: wasmtime::Error) -> Self {
        Self::Interface(format!("one that differs ({})", explain(&error)))
    }
}
