//! The contexts, streams and kernels of the process. Threads cache what they find here.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cugate_cuda::{Handle, STREAM_PER_THREAD, SUCCESS};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::guard::lock;
use crate::kernel::{Kernel, Work};
use crate::queue::Queue;
use crate::session::Session;

/// Past this many shapes we start learning afresh.
const MAX_KERNELS: usize = 1 << 15;

/// A stream, and its context if the handle is one that every context has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamKey {
    pub stream: Handle,
    context: Handle,
}

impl StreamKey {
    pub fn new(stream: Handle, current: Handle) -> Self {
        Self { stream, context: if stream <= STREAM_PER_THREAD { current } else { 0 } }
    }
}

#[derive(Default)]
pub struct Registry {
    contexts: Mutex<FxHashMap<Handle, Arc<Context>>>,
    /// Per-thread streams are not here, but with their threads.
    queues: Mutex<FxHashMap<StreamKey, Arc<Queue>>>,
    kernels: Mutex<FxHashMap<(Handle, Work), Arc<Kernel>>>,
}

impl Registry {
    pub fn context(&self, session: &'static Session, handle: Handle) -> Option<Arc<Context>> {
        if handle == 0 {
            return None;
        }
        let known = lock(&self.contexts).get(&handle).cloned();
        known.or_else(|| {
            let context = Arc::new(Context::new(session, handle)?);
            Some(lock(&self.contexts).entry(handle).or_insert(context).clone())
        })
    }

    pub fn known_queue(&self, key: StreamKey) -> Option<Arc<Queue>> {
        lock(&self.queues).get(&key).cloned()
    }

    /// Opens the stream's queue if it has none.
    pub fn queue(&self, session: &'static Session, key: StreamKey) -> Option<Arc<Queue>> {
        if let Some(queue) = self.known_queue(key) {
            return Some(queue);
        }
        let (mut context, mut priority) = (key.context, 0);
        // SAFETY: the application is using this stream.
        let valid = key.stream <= STREAM_PER_THREAD
            || unsafe {
                session.driver.stream_context(key.stream, &mut context) == SUCCESS
                    && session.driver.stream_priority(key.stream, &mut priority) == SUCCESS
            };
        let queue = Queue::open(self.context(session, valid.then_some(context)?)?, key.stream, priority)?;
        if key.stream == STREAM_PER_THREAD {
            return Some(queue);
        }
        let winner = lock(&self.queues).entry(key).or_insert_with(|| queue.clone()).clone();
        if !Arc::ptr_eq(&winner, &queue) {
            queue.retire(None);
        }
        Some(winner)
    }

    pub fn remove_queue(&self, key: StreamKey) -> Option<Arc<Queue>> {
        lock(&self.queues).remove(&key)
    }

    pub fn kernel(&self, context: Handle, class: Work) -> Arc<Kernel> {
        if lock(&self.kernels).len() >= MAX_KERNELS {
            self.forget_kernels(|_, _| true);
        }
        lock(&self.kernels).entry((context, class)).or_insert_with(|| Arc::new(Kernel::new(class))).clone()
    }

    pub fn forget_kernels(&self, gone: impl Fn(Handle, &Work) -> bool) {
        for (_, kernel) in lock(&self.kernels).extract_if(|(context, work), _| gone(*context, work)) {
            kernel.stale.store(true, Relaxed);
        }
    }

    /// Drops all tracking of some contexts, without waiting for their work. One that lives on is found again.
    pub fn forget_contexts(&self, gone: impl Fn(&Context) -> bool) {
        let contexts: Vec<_> = lock(&self.contexts).extract_if(|_, context| gone(context)).collect();
        for (handle, context) in contexts {
            lock(&self.queues).retain(|_, queue| queue.context.handle != handle);
            self.forget_kernels(|context, _| context == handle);
            context
                .link
                .queues()
                .iter()
                .filter(|queue| queue.context.handle == handle)
                .for_each(|queue| queue.discard());
        }
    }
}
