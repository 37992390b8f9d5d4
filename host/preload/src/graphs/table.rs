//! The executables that may get twins, by the application's handles.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cugate_cuda::Handle;
use rustc_hash::FxHashMap;

use super::executable::Executable;
use super::thrift::Thrift;
use crate::device::context::{Context, Identity};
use crate::link::client::Link;
use crate::process::guard::lock;

/// The application has been given a function that may change an executable unseen.
static DISTRUSTED: AtomicBool = AtomicBool::new(false);

/// Its lock is held across the application's call too, so that ours and theirs change together.
pub type Shared = Arc<Mutex<Executable>>;

#[derive(Default)]
pub struct Graphs {
    executables: Mutex<FxHashMap<Handle, (Identity, Shared)>>,
    thrift: Mutex<Thrift>,
}

/// From now on every graph runs as it is. Gives true the first time.
pub fn distrust() -> bool {
    !DISTRUSTED.swap(true, Relaxed)
}

impl Graphs {
    pub fn instantiated(
        &'static self,
        handle: Handle,
        graph: Handle,
        flags: u64,
        context: Arc<Context>,
        link: &'static Link,
    ) {
        let identity = context.identity;
        let mut executable = Executable::new(handle, flags, context, link, &self.thrift);
        if DISTRUSTED.load(Relaxed) || executable.adopt(graph) {
            lock(&self.executables).insert(handle, (identity, Arc::new(Mutex::new(executable))));
        }
    }

    pub fn find(&self, handle: Handle) -> Option<Shared> {
        let (_, executable) = lock(&self.executables).get(&handle).cloned()?;
        if DISTRUSTED.load(Relaxed) {
            lock(&executable).abandon();
        }
        Some(executable)
    }

    /// The executable is about to be destroyed, or its handle has come to mean another.
    pub fn forget(&self, handle: Handle) {
        let removed = lock(&self.executables).remove(&handle);
        removed.iter().for_each(|(_, executable)| lock(executable).write_off());
    }

    pub fn all(&self) -> Vec<Shared> {
        lock(&self.executables).values().map(|(_, executable)| executable.clone()).collect()
    }

    /// Takes out those of some contexts. Dropping one calls the driver, so do that only while its context lives.
    pub fn take_out(&self, gone: impl Fn(Identity) -> bool) -> Vec<Shared> {
        let mut executables = lock(&self.executables);
        executables.extract_if(|_, (context, _)| gone(*context)).map(|(_, (_, executable))| executable).collect()
    }
}
