//! From a name or file to a policy that is ready to start.

use std::borrow::Cow;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cugate_core::text;
use sha2::{Digest, Sha256};
use wasmtime::component::Component;

use crate::stack::Stack;
use crate::{CacheError, Limits, LoadError, Source, WasmPolicy, cache, child, engine, source};

const COMPILER_THREADS: usize = 16;
/// The compiler's exit status when it cannot write the cache. On a full disk its message is lost too.
pub const HINDERED: u8 = 75;

#[derive(Clone, Debug)]
pub struct Loader {
    /// Paths of the `cugate` program. The first that exists at the time is used.
    pub compilers: Vec<PathBuf>,
    pub limits: Limits,
    /// If set, any policy with another SHA-256 is refused.
    pub sha256: Option<String>,
    /// Whether it compiles on only a quarter of the cores. On all of them, even at a low priority, a large policy
    /// nearly doubles a server's p99 meanwhile.
    pub is_sparing: bool,
}

impl Loader {
    pub fn new(compilers: Vec<PathBuf>, limits: Limits, sha256: Option<String>) -> Self {
        Self { compilers, limits, sha256, is_sparing: false }
    }

    pub fn fetch(&self, source: &Source) -> Result<Cow<'static, [u8]>, LoadError> {
        Ok(match source {
            Source::Bundled(name) => source::bundled(name)?.into(),
            Source::File(path) => self.read(path)?.into(),
            Source::Registry(_) => return Err(LoadError::NotPulled),
        })
    }

    fn compiler(&self) -> PathBuf {
        self.compilers.iter().find(|path| path.exists()).or(self.compilers.last()).cloned().unwrap_or_default()
    }

    /// All that can be told without compiling. Gives the SHA-256.
    pub fn check(&self, bytes: &[u8]) -> Result<String, LoadError> {
        self.check_size(bytes.len() as u64)?;
        let found = sha256(bytes);
        check_pin(self.sha256.as_deref(), &found)?;
        check_format(bytes).map(|()| found)
    }

    /// Blocks while a policy that is not in the cache compiles.
    pub fn load_bytes(&self, bytes: &[u8]) -> Result<WasmPolicy, LoadError> {
        let found = self.check(bytes)?;
        let load = || WasmPolicy::new(&self.component(bytes, &found)?, found, &self.limits);
        Stack::new(0).and_then(|mut stack| stack.run(|| Ok(load()))).map_err(LoadError::sandbox)?
    }

    /// The contents of a policy's file, within the limit on its size.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>, LoadError> {
        // Opening a pipe must not wait for a writer.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        self.read_open(file.map_err(|cause| LoadError::Read { path: path.into(), cause })?, path)
    }

    /// `path` is only for messages.
    pub fn read_open(&self, file: File, path: &Path) -> Result<Vec<u8>, LoadError> {
        let unreadable = |cause| LoadError::Read { path: path.into(), cause };
        let metadata = file.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(LoadError::NotAFile(path.into()));
        }
        self.check_size(metadata.len())?;
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(self.limits.file_size + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        Ok(bytes)
    }

    fn check_size(&self, size: u64) -> Result<(), LoadError> {
        if size > self.limits.file_size { Err(LoadError::TooLarge(self.limits.file_size)) } else { Ok(()) }
    }

    fn component(&self, bytes: &[u8], sha256: &str) -> Result<Component, LoadError> {
        let engine = engine::runtime(&self.limits).map_err(LoadError::sandbox)?;
        let folder = cache::cache_folder("compiled")?;
        let entry = folder.join(cache::key(sha256));
        // SAFETY: only this user can have written the entry, and its checksum shows it to be what our
        // compiler wrote for this component. wasmtime itself refuses another version's or other settings.
        let cached = || cache::read(&entry).map(|code| unsafe { Component::deserialize(&engine, code) });
        match cached() {
            Some(Ok(component)) => return Ok(component),
            // Remove the unusable entry, or the compiler could take it for another process's fresh result.
            Some(Err(_)) => drop(fs::remove_file(&entry)),
            None => {}
        }
        self.compile(bytes, &folder, &entry)?;
        let component = cached().and_then(Result::ok);
        cache::prune_cache(&folder, 0);
        component.ok_or_else(|| {
            let compiler = text::path(self.compiler());
            LoadError::Hindered(format!(
                "{compiler} made no code that loads here; use the cugate that came with this library"
            ))
        })
    }

    fn compile(&self, bytes: &[u8], folder: &Path, entry: &Path) -> Result<(), LoadError> {
        // The child gets a copy, since the policy's own file may change after we have hashed it.
        let work =
            tempfile::Builder::new().prefix("work.").permissions(PermissionsExt::from_mode(0o700)).tempdir_in(folder);
        let work = work.map_err(CacheError::at(folder))?;
        let (source, output) = (work.path().join("policy.wasm"), work.path().join("output"));
        fs::write(&source, bytes).map_err(CacheError::at(folder))?;

        let compiler = self.compiler();
        let status = self.command(&compiler, &source, entry, &output).and_then(child::Command::run);
        let status = status.map_err(|cause| LoadError::Compiler { path: compiler.clone(), cause })?;
        let status = status.ok_or(LoadError::CompileTime(self.limits.compile_time))?;
        if status.success() {
            return Ok(());
        }
        let output = fs::read_to_string(output).unwrap_or_default();
        let output = text::line(text::clip(output.trim(), 2048));
        // How Rust, wasmtime and a thread that gets no stack each report a refused allocation.
        let starved =
            ["memory allocation of", "out of memory", "ThreadPoolBuildError"].iter().any(|s| output.contains(s));
        Err(match output.strip_prefix("cugate: ") {
            _ if starved => LoadError::CompileMemory(self.limits.compile_memory),
            message if status.code() == Some(HINDERED.into()) => match message {
                Some(message) => LoadError::Hindered(message.into()),
                None => CacheError::at(folder)(io::ErrorKind::StorageFull.into()).into(),
            },
            Some(message) => LoadError::Compile(message.into()),
            None => {
                let message = format!("the compiler {} failed ({status}): {output}", text::path(&compiler));
                let was_killed = status.signal() == Some(libc::SIGKILL);
                if was_killed { LoadError::Hindered(message) } else { LoadError::Compile(message) }
            }
        })
    }

    fn command(&self, compiler: &Path, source: &Path, entry: &Path, output: &Path) -> io::Result<child::Command> {
        let c_string = |text: &OsStr| CString::new(text.as_encoded_bytes());
        let timeout = Duration::from_nanos(self.limits.compile_time);
        let patience = format!("--patience={}ms", timeout.as_millis() / 2);
        let arguments = [compiler.as_os_str(), "compile".as_ref(), patience.as_ref(), source.as_ref(), entry.as_ref()];
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
        let threads = (if self.is_sparing { cores / 4 } else { cores }).clamp(1, COMPILER_THREADS);
        Ok(child::Command {
            arguments: arguments.into_iter().map(c_string).collect::<Result<_, _>>()?,
            environment: vec![CString::new(format!("RAYON_NUM_THREADS={threads}"))?],
            output: c_string(output.as_ref())?,
            memory: self.limits.compile_memory,
            timeout,
        })
    }
}

pub fn check_pin(pin: Option<&str>, found: &str) -> Result<(), LoadError> {
    match pin.filter(|pin| !pin.trim().eq_ignore_ascii_case(found)) {
        Some(expected) => Err(LoadError::Pin { expected: expected.into(), found: found.into() }),
        None => Ok(()),
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Names the things that people pass in place of a component.
pub(crate) fn check_format(bytes: &[u8]) -> Result<(), LoadError> {
    const BUILD: &str = "build one with `cugate policy build`, and give its policy.wasm";
    let (found, remedy) = match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => return Ok(()),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            ("a core module", "build with `cugate policy build`, or wrap it with `wasm-tools component new`")
        }
        [] => ("an empty file", BUILD),
        [0x7f, b'E', b'L', b'F', ..] => {
            ("native or precompiled code, which is never loaded", "give the .wasm file itself")
        }
        _ if !bytes.contains(&0) => ("text", BUILD),
        _ => ("other data", BUILD),
    };
    Err(LoadError::Format { found, remedy })
}
