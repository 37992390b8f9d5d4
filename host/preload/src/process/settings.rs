//! What the environment asks of the library.

use std::env;
use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cugate_core::{Attributes, Nanos, Pairs, Rules, units};
use cugate_ipc::variables::*;
use cugate_wasm::{Limits, Loader, Source};

pub struct Settings {
    /// Present in the embedded placement.
    pub policy: Option<Source>,
    pub policy_settings: Pairs,
    pub loader: Loader,
    pub rules: Rules,
    pub job: String,
    pub attributes: Attributes,
    pub program: String,
    pub memory: Option<u64>,
    pub gate_spacing: Option<Nanos>,
    pub ledger: Option<PathBuf>,
    pub trace: Option<PathBuf>,
    pub cupti: bool,
}

/// Reads a variable, where an empty one counts as unset.
fn read<T, E: Display>(name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>, String> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    parse(&value.to_string_lossy()).map(Some).map_err(|error| format!("{name}: {error}"))
}

fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}

/// The `cugate` that `cugate run` named, else the link to it beside this library.
fn compiler() -> PathBuf {
    let beside_us = || {
        let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: the address is in this library, so `dladdr` fills in its terminated path.
        let library = unsafe {
            libc::dladdr(compiler as *const _, info.as_mut_ptr());
            std::ffi::CStr::from_ptr(info.assume_init().dli_fname)
        };
        Path::new(OsStr::from_bytes(library.to_bytes())).with_file_name("cugate")
    };
    path(BINARY).unwrap_or_else(beside_us)
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        let program = env::args_os().next().map(PathBuf::from).unwrap_or_default();
        let program = program.file_name().unwrap_or_default().to_string_lossy();
        let program = cugate_core::text::clip(&program, Attributes::MAX_TEXT).to_owned();

        let mut attributes = Attributes { name: program.clone(), ..Attributes::default() };
        for (name, key) in [(NAME, "name"), (PRIORITY, "priority"), (WEIGHT, "weight")] {
            read(name, |value| attributes.set(key, value))?;
        }
        read(LABELS, |labels| {
            units::pairs(labels)?.iter().try_for_each(|(key, value)| attributes.set(&format!("label.{key}"), value))
        })?;

        let mut limits = Limits::default();
        for (key, value) in read(POLICY_LIMITS, units::pairs)?.unwrap_or_default() {
            limits.set(key, value).map_err(|error| format!("{POLICY_LIMITS}: {error}"))?;
        }
        let usual = limits.rules();
        let rules = Rules {
            max_hold: read(MAX_HOLD, units::max_hold)?.unwrap_or(usual.max_hold),
            min_progress: read(MIN_PROGRESS, units::fraction)?.unwrap_or(usual.min_progress),
            refuse_allocations: read(REFUSE_ALLOCATIONS, units::switch)?.unwrap_or(usual.refuse_allocations),
            ..usual
        };
        let text = |value: &str| Ok::<_, String>(value.to_owned());
        Ok(Self {
            policy: read(POLICY, Source::parse)?,
            policy_settings: read(SET, units::pairs)?.unwrap_or_default(),
            loader: Loader { compiler: compiler(), limits, sha256: read(POLICY_SHA256, text)? },
            rules,
            job: read(JOB, text)?.unwrap_or_else(cugate_ipc::new_job_key),
            attributes,
            program,
            memory: read(MEMORY, units::size)?,
            gate_spacing: read(GATE_SPACING, units::duration)?,
            ledger: path(LEDGER),
            trace: path(TRACE),
            cupti: path(CUPTI).is_some(),
        })
    }
}
