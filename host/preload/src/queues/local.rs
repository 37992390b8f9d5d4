//! What each thread remembers of the registry, so that a launch takes no lock that other threads want.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cugate_cuda::{Handle, STREAM_PER_THREAD};
use rustc_hash::FxHashMap;

use super::estimator::Sampler;
use super::queue::Queue;
use super::registry::{Registry, StreamKey};
use super::signature::Signature;
use crate::process::guard::{Inside, shield};

const MAX_SAMPLERS: usize = 1 << 13;

#[derive(Default)]
pub struct Queues {
    last: Option<(StreamKey, Arc<Queue>)>,
    all: FxHashMap<StreamKey, Arc<Queue>>,
    /// Where they came from.
    registry: Option<&'static Registry>,
}

impl Queues {
    /// Opens the stream's queue if it has none.
    #[inline]
    pub fn find(&mut self, registry: &'static Registry, stream: Handle) -> Option<&Arc<Queue>> {
        self.lookup(registry, stream, Registry::queue)
    }

    /// Only a queue that is already open.
    pub fn known(&mut self, registry: &'static Registry, stream: Handle) -> Option<&Arc<Queue>> {
        self.lookup(registry, stream, Registry::known_queue)
    }

    #[inline]
    fn lookup(&mut self, registry: &'static Registry, stream: Handle, find: Find) -> Option<&Arc<Queue>> {
        let key = StreamKey::new(registry.driver, stream);
        if self.last.as_ref().is_none_or(|(last, queue)| *last != key || queue.is_retired()) {
            self.last = Some((key, self.lookup_all(registry, key, find)?));
        }
        self.last.as_ref().map(|(_, queue)| queue)
    }

    #[inline(never)]
    fn lookup_all(&mut self, registry: &'static Registry, key: StreamKey, find: Find) -> Option<Arc<Queue>> {
        if self.all.get(&key).is_none_or(|queue| queue.is_retired()) {
            let queue = find(registry, key)?;
            self.all.retain(|_, queue| !queue.is_retired());
            self.all.insert(key, queue);
            self.registry = Some(registry);
        }
        self.all.get(&key).cloned()
    }

    /// A per-thread stream ends with its thread.
    fn retire_own(&self) {
        let own = self.all.keys().filter(|key| key.stream == STREAM_PER_THREAD);
        own.for_each(|key| self.registry.iter().for_each(|registry| registry.retire(*key)));
    }
}

type Find = fn(&Registry, StreamKey) -> Option<Arc<Queue>>;

impl Drop for Queues {
    fn drop(&mut self) {
        // A signal handler that exits from the middle of a hook must not want the hook's locks.
        if let Some(_inside) = Inside::enter() {
            shield(|| self.retire_own());
        }
    }
}

/// By context and signature.
#[derive(Default)]
pub struct Samplers(FxHashMap<(Handle, Signature), Sampler>);

impl Samplers {
    #[inline]
    pub fn find(&mut self, registry: &Registry, context: Handle, signature: Signature) -> &mut Sampler {
        if self.0.len() >= MAX_SAMPLERS {
            self.0.clear();
        }
        let class = signature.class();
        let sampler = self.0.entry((context, class)).or_insert_with(|| fresh(registry, context, class));
        if sampler.estimator.stale.load(Relaxed) {
            *sampler = fresh(registry, context, class);
        }
        sampler
    }
}

#[cold]
fn fresh(registry: &Registry, context: Handle, class: Signature) -> Sampler {
    Sampler::new(registry.estimator(context, class))
}

#[derive(Default)]
pub struct Local {
    pub queues: Queues,
    pub samplers: Samplers,
}

/// Once a thread's destructors have dropped its own, each call gets a temporary one.
#[inline]
pub fn with<T>(mut body: impl FnMut(&mut Local) -> T) -> T {
    thread_local!(static LOCAL: RefCell<Local> = RefCell::default());
    LOCAL.try_with(|local| body(&mut local.borrow_mut())).unwrap_or_else(|_| afresh(&mut body))
}

#[cold]
fn afresh<T>(body: &mut dyn FnMut(&mut Local) -> T) -> T {
    let mut local = Local::default();
    let result = body(&mut local);
    local.queues.retire_own();
    result
}
