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
    #[inline(always)]
    pub fn find(&mut self, registry: &'static Registry, stream: Handle) -> Option<&Arc<Queue>> {
        self.lookup(registry, stream, Registry::queue)
    }

    /// Only a queue that is already open.
    pub fn known(&mut self, registry: &'static Registry, stream: Handle) -> Option<&Arc<Queue>> {
        self.lookup(registry, stream, Registry::known_queue)
    }

    #[inline(always)]
    fn lookup(&mut self, registry: &'static Registry, stream: Handle, find: Find) -> Option<&Arc<Queue>> {
        let key = StreamKey::new(registry.driver, stream);
        if self.last.as_ref().is_none_or(|(last, queue)| *last != key || queue.is_retired()) {
            self.switch_to(registry, key, find)?;
        }
        self.last.as_ref().map(|(_, queue)| queue)
    }

    #[inline(never)]
    fn switch_to(&mut self, registry: &'static Registry, key: StreamKey, find: Find) -> Option<()> {
        if self.all.get(&key).is_none_or(|queue| queue.is_retired()) {
            let queue = find(registry, key)?;
            self.all.retain(|_, queue| !queue.is_retired());
            self.all.insert(key, queue);
            self.registry = Some(registry);
        }
        self.last = Some((key, self.all.get(&key)?.clone()));
        Some(())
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

#[derive(Default)]
pub struct Samplers(FxHashMap<Signature, Sampler>);

impl Samplers {
    #[inline(always)]
    pub fn with<T>(&mut self, registry: &Registry, signature: &Signature, body: impl FnOnce(&mut Sampler) -> T) -> T {
        let known = self.0.get_mut(signature).filter(|sampler| !sampler.estimator.stale.load(Relaxed));
        body(match known {
            Some(sampler) => sampler,
            None => self.renew(registry, signature),
        })
    }

    #[cold]
    fn renew(&mut self, registry: &Registry, signature: &Signature) -> &mut Sampler {
        if self.0.len() >= MAX_SAMPLERS {
            self.0.clear();
        }
        self.0.entry(*signature).insert_entry(Sampler::new(registry.estimator(signature))).into_mut()
    }
}

#[derive(Default)]
pub struct Local {
    pub queues: Queues,
    pub samplers: Samplers,
}

/// Once a thread's destructors have dropped its own, each call gets a temporary one.
#[inline(always)]
pub fn with<T>(body: impl FnOnce(&mut Local) -> T) -> T {
    thread_local!(static LOCAL: RefCell<Local> = RefCell::default());
    let mut temporary = None;
    let local = match LOCAL.try_with(std::ptr::from_ref) {
        // SAFETY: only this thread's end drops it, and `body` has returned before then or never does.
        Ok(own) => unsafe { &*own },
        Err(_) => &**temporary.insert(Box::<RefCell<Local>>::default()),
    };
    let result = body(&mut local.borrow_mut());
    if let Some(temporary) = temporary {
        temporary.borrow().queues.retire_own();
    }
    result
}
