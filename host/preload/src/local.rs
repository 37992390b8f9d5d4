//! What each thread remembers, so that a launch takes no lock that other threads want.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cugate_cuda::{Handle, STREAM_PER_THREAD};
use rustc_hash::FxHashMap;

use crate::guard::{Inside, shield};
use crate::kernel::{Kernel, Work};
use crate::queue::Queue;
use crate::registry::StreamKey;
use crate::session::Session;

const MAX_CACHED_KERNELS: usize = 1 << 13;
/// Work is timed at each of its first launches.
const FIRST_SAMPLES: u32 = 4;

/// A small number for the calling thread, unique in the process.
pub fn thread() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    thread_local!(static ID: Cell<u32> = const { Cell::new(0) });
    if ID.get() == 0 {
        ID.set(LAST.fetch_add(1, Relaxed).wrapping_add(1));
    }
    ID.get()
}

pub struct Sampler {
    pub kernel: Arc<Kernel>,
    samples: u32,
    skip: u32,
}

impl Sampler {
    #[cold]
    fn new(session: &Session, context: Handle, class: Work) -> Self {
        Self { kernel: session.registry.kernel(context, class), samples: 0, skip: 0 }
    }

    /// Whether to time this launch.
    pub fn is_due(&mut self) -> bool {
        let period = self.kernel.untimed();
        self.skip = self.skip.min(period + period / 2);
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.samples = self.samples.wrapping_add(1);
        if self.samples >= FIRST_SAMPLES {
            // Varying the period keeps it from locking on to a cycle in the program.
            self.skip = period / 2 + (self.samples.wrapping_mul(0x9e37_79b9) >> 16) % period.max(1);
        }
        true
    }
}

#[derive(Default)]
pub struct Queues {
    all: FxHashMap<StreamKey, Arc<Queue>>,
    last: Option<(StreamKey, Arc<Queue>)>,
}

impl Queues {
    pub fn find(&mut self, session: &'static Session, key: StreamKey) -> Option<&Arc<Queue>> {
        self.lookup(key, || session.registry.queue(session, key))
    }

    /// Only a queue that is already open.
    pub fn known(&mut self, session: &Session, key: StreamKey) -> Option<&Arc<Queue>> {
        self.lookup(key, || session.registry.known_queue(key))
    }

    fn lookup(&mut self, key: StreamKey, find: impl FnOnce() -> Option<Arc<Queue>>) -> Option<&Arc<Queue>> {
        if self.last.as_ref().is_none_or(|(last, queue)| *last != key || queue.is_retired()) {
            self.last = Some((key, self.lookup_all(key, find)?));
        }
        self.last.as_ref().map(|(_, queue)| queue)
    }

    #[inline(never)]
    fn lookup_all(&mut self, key: StreamKey, find: impl FnOnce() -> Option<Arc<Queue>>) -> Option<Arc<Queue>> {
        if self.all.get(&key).is_none_or(|queue| queue.is_retired()) {
            let queue = find()?;
            self.all.retain(|_, queue| !queue.is_retired());
            self.all.insert(key, queue);
        }
        self.all.get(&key).cloned()
    }
}

/// A per-thread stream ends with its thread.
impl Drop for Queues {
    fn drop(&mut self) {
        // A signal handler that exits from the middle of a hook must not want the hook's locks.
        let Some(_inside) = Inside::enter() else { return };
        let own = self.all.iter().filter(|(key, _)| key.stream == STREAM_PER_THREAD);
        shield(|| own.for_each(|(_, queue)| queue.retire(None)));
    }
}

#[derive(Default)]
pub struct Kernels(FxHashMap<(Handle, Work), Sampler>);

impl Kernels {
    pub fn find(&mut self, session: &Session, context: Handle, work: Work) -> &mut Sampler {
        if self.0.len() >= MAX_CACHED_KERNELS {
            self.0.clear();
        }
        let class = work.class();
        let fresh = || Sampler::new(session, context, class);
        let sampler = self.0.entry((context, class)).or_insert_with(fresh);
        if sampler.kernel.stale.load(Relaxed) {
            *sampler = fresh();
        }
        sampler
    }
}

#[derive(Default)]
pub struct Local {
    pub queues: Queues,
    pub kernels: Kernels,
}

/// A thread whose destructors have begun gets an empty memory each time.
pub fn with<T>(mut body: impl FnMut(&mut Local) -> T) -> T {
    thread_local!(static LOCAL: RefCell<Local> = RefCell::default());
    LOCAL.try_with(|local| body(&mut local.borrow_mut())).unwrap_or_else(|_| body(&mut Local::default()))
}
