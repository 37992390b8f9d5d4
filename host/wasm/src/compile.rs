//! The compiler's side of the cache. Its time and memory are unbounded, so it runs in a child.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use wasmparser::{ElementItems, Parser, Payload};
use wasmtime::Engine;

use crate::error::explain;
use crate::{CacheError, Limits, LoadError, WasmPolicy, cache, engine, loader};

/// A component past this size takes seconds and hundreds of megabytes to compile.
const LARGE: usize = 1 << 20;
const MAX_CODE: u64 = cache::CAPACITY / 4;
/// The most functions, globals, imports and segments in a core module. They take host memory that no limit counts.
const MAX_ITEMS: u64 = 100_000;

/// Compiles the component at `source` into the cache entry `entry`. If another process is compiling
/// the same large component, it first waits up to `patience` for that one's result.
pub fn compile_entry(source: &Path, entry: &Path, patience: Duration) -> Result<(), LoadError> {
    let bytes = fs::read(source).map_err(|cause| LoadError::Read { path: source.into(), cause })?;
    let unusable = CacheError::at(entry.parent().unwrap_or(entry));
    let lock = entry.with_extension("lock");
    let turn = (bytes.len() > LARGE).then(|| take_turn(&lock, patience)).transpose().map_err(&unusable)?;
    let result = match turn {
        Some(_) if cache::read(entry).is_some() => Ok(()),
        _ => precompile(&bytes).and_then(|code| Ok(store(source, entry, &code).map_err(&unusable)?)),
    };
    // Removing the lock is safe, since any waiting process has it open. One of them may have removed it already.
    let _ = fs::remove_file(lock);
    result
}

fn take_turn(path: &Path, patience: Duration) -> io::Result<File> {
    let (lock, start) = (File::create(path)?, Instant::now());
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(lock)
}

/// Writes the entry through a temporary file beside `source`, which the parent removes if we are killed.
fn store(source: &Path, entry: &Path, code: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(source.parent().unwrap_or(source))?;
    file.write_all(&cache::header(entry, code))?;
    file.write_all(code)?;
    file.persist(entry)?;
    Ok(())
}

fn precompile(bytes: &[u8]) -> Result<Vec<u8>, LoadError> {
    // A parse error is ignored here, because the compiler gives a better message for it.
    if most_items(bytes).is_ok_and(|items| items > MAX_ITEMS) {
        return Err(LoadError::Compile(format!(
            "a module has over {MAX_ITEMS} functions, globals, imports and segments; make the policy smaller"
        )));
    }
    let engine = engine::config().and_then(|config| Engine::new(&config)).map_err(LoadError::sandbox)?;
    let code = engine.precompile_component(bytes).map_err(|error| {
        LoadError::Compile(format!("the component does not compile: {}; rebuild it, or copy it again", explain(&error)))
    })?;
    if code.len() as u64 > MAX_CODE {
        return Err(LoadError::Compile(format!(
            "the compiled code is over {} MiB; make the policy smaller",
            MAX_CODE >> 20
        )));
    }
    Ok(code)
}

fn most_items(bytes: &[u8]) -> wasmparser::Result<u64> {
    let (mut most, mut items) = (0, 0);
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::ImportSection(section) => items += u64::from(section.count()),
            Payload::FunctionSection(section) => items += u64::from(section.count()),
            Payload::GlobalSection(section) => items += u64::from(section.count()),
            Payload::DataSection(section) => items += u64::from(section.count()),
            Payload::ElementSection(section) => {
                for segment in section {
                    items += 1 + u64::from(match segment?.items {
                        ElementItems::Functions(functions) => functions.count(),
                        ElementItems::Expressions(_, expressions) => expressions.count(),
                    });
                }
            }
            Payload::End(_) => most = most.max(std::mem::take(&mut items)),
            _ => {}
        }
    }
    Ok(most)
}

impl WasmPolicy {
    /// Compiles in this process, with no cache and no bound on the compiler: only for trusted bytes.
    pub fn compile(bytes: &[u8], limits: &Limits) -> Result<Self, LoadError> {
        loader::check_format(bytes)?;
        let (engine, code) = (engine::runtime(limits).map_err(LoadError::sandbox)?, precompile(bytes)?);
        // SAFETY: the code has just come from wasmtime's compiler.
        let component = unsafe { wasmtime::component::Component::deserialize(&engine, code) };
        Self::new(&component.map_err(LoadError::sandbox)?, loader::sha256(bytes), limits)
    }
}
