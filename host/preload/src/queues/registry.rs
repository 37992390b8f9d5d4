//! The contexts, queues and estimators of the process. Threads cache what they find here.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};

use cugate_cuda::{Driver, Handle, Ordinal, STREAM_LEGACY, STREAM_PER_THREAD};
use rustc_hash::FxHashMap;

use super::cupti::Profiler;
use super::estimator::Estimator;
use super::monitor::Monitor;
use super::queue::Queue;
use super::signature::Signature;
use crate::device::capture;
use crate::device::context::{Context, Identity, register_gate};
use crate::device::driver::{current_context, describe_stream};
use crate::link::gpus::Links;
use crate::process::guard::lock;
use crate::process::state::Process;
use crate::process::threads;

/// Past this many signatures we start learning afresh.
const MAX_ESTIMATORS: usize = 1 << 15;

/// A stream. The handles of the default streams mean one in each context, and the per-thread one in each thread too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamKey {
    pub stream: Handle,
    context: Handle,
    thread: u32,
}

impl StreamKey {
    /// What the handle means to the calling thread.
    #[inline]
    pub fn new(driver: &Driver, stream: Handle) -> Self {
        let context = if stream <= STREAM_PER_THREAD { current_context(driver) } else { 0 };
        Self { stream, context, thread: if stream == STREAM_PER_THREAD { threads::id() } else { 0 } }
    }
}

pub struct Registry {
    pub process: &'static Process,
    pub driver: &'static Driver,
    pub links: &'static Links,
    pub monitor: Monitor,
    contexts: Mutex<FxHashMap<Handle, Arc<Context>>>,
    /// How often some were forgotten. The driver reuses their handles.
    forgettings: AtomicU64,
    queues: Mutex<FxHashMap<StreamKey, Arc<Queue>>>,
    estimators: Mutex<FxHashMap<Signature, Arc<Estimator>>>,
}

impl Registry {
    pub fn new(process: &'static Process, driver: &'static Driver, links: &'static Links) -> Self {
        let (contexts, forgettings, queues, estimators) = Default::default();
        Self { process, driver, links, monitor: Monitor::new(process), contexts, forgettings, queues, estimators }
    }

    /// The calling thread's context.
    #[inline]
    pub fn current(&self) -> Option<Identity> {
        thread_local!(static LAST: Cell<Option<(Identity, u64)>> = const { Cell::new(None) });
        let (handle, forgettings) = (current_context(self.driver), self.forgettings.load(SeqCst));
        let last = LAST.get().filter(|(last, then)| last.handle == handle && *then == forgettings);
        last.map(|(identity, _)| identity).or_else(|| {
            let identity = self.context(handle, None)?.identity;
            LAST.set(Some((identity, forgettings)));
            Some(identity)
        })
    }

    pub fn current_context(&self) -> Option<Arc<Context>> {
        self.context(current_context(self.driver), None)
    }

    /// Sets the context up on first use, and with it the link to its GPU. `owner` is as for [`Identity::of`].
    fn context(&self, handle: Handle, owner: Option<Handle>) -> Option<Arc<Context>> {
        let known = lock(&self.contexts).get(&handle).cloned();
        if known.is_some() || handle == 0 {
            return known;
        }
        let identity = Identity::of(self.driver, handle, owner)?;
        let link = self.links.to(identity.ordinal)?;
        let gate = if identity.owner == handle {
            // SAFETY: that is what `map_gate` gives.
            link.map_gate().and_then(|(word, bytes)| unsafe { register_gate(self.driver, handle, word, bytes) })
        } else {
            self.context(identity.owner, Some(identity.owner))?.gate
        };
        let context = Arc::new(Context::new(self.driver, identity, gate));
        Some(lock(&self.contexts).entry(handle).or_insert(context).clone())
    }

    /// The contexts that we know, without the green ones that are part of them.
    pub fn owners(&self) -> Vec<Identity> {
        lock(&self.contexts).values().map(|context| context.identity).filter(|it| it.owner == it.handle).collect()
    }

    pub fn owner_on(&self, device: Ordinal) -> Option<Identity> {
        self.owners().into_iter().find(|context| context.ordinal == device)
    }

    pub fn known_context(&self, handle: Handle) -> Option<Identity> {
        lock(&self.contexts).get(&handle).map(|context| context.identity)
    }

    pub(super) fn known_queue(&self, key: StreamKey) -> Option<Arc<Queue>> {
        lock(&self.queues).get(&key).cloned()
    }

    /// Opens the stream's queue if it has none.
    pub(super) fn queue(&self, key: StreamKey) -> Option<Arc<Queue>> {
        if let Some(queue) = self.known_queue(key) {
            return Some(queue);
        }
        let (context, priority) = if key.stream <= STREAM_PER_THREAD {
            (self.context(key.context, None)?, 0)
        } else {
            let stream = describe_stream(self.driver, key.stream)?;
            (self.context(stream.context, Some(stream.owner))?, stream.priority)
        };
        let queue = Queue::open(self.links.to(context.identity.ordinal)?, context, key.stream, priority)?;
        if let Some(profiler) = Profiler::get() {
            profiler.follow(queue.link, queue.context.identity.handle, queue.stream, queue.number);
        }
        let winner = lock(&self.queues).entry(key).or_insert_with(|| queue.clone()).clone();
        if !Arc::ptr_eq(&winner, &queue) {
            queue.retire();
        }
        Some(winner)
    }

    /// Whether a context and its green ones have no work, as far as the calling thread can tell.
    pub(super) fn is_quiet(&self, context: &Context) -> bool {
        let mut queues = self.monitor.watched().into_iter().filter(|queue| queue.is_retired()).collect::<Vec<_>>();
        queues.extend(lock(&self.queues).values().cloned());
        queues.retain(|queue| queue.context.identity.is_part_of(context.identity.owner));
        // These have no queue until their first launch, and may hold a wait before that.
        let is_drained = |&stream: &Handle| {
            capture::observe().filter(|_| !capture::any()).and_then(|_observing| context.is_drained(stream))
        };
        queues.iter().all(|queue| queue.is_empty())
            && [STREAM_LEGACY, STREAM_PER_THREAD].iter().all(|stream| is_drained(stream) == Some(true))
    }

    /// The context that a stream belongs to.
    pub fn context_of(&self, stream: Handle) -> Option<Identity> {
        match stream {
            ..=STREAM_PER_THREAD => self.current(),
            _ => Some(self.queue(StreamKey::new(self.driver, stream))?.context.identity),
        }
    }

    pub fn stream_created(&self, stream: Handle) {
        let key = StreamKey::new(self.driver, stream);
        // If we know the handle, its stream ended in a way that we did not see.
        self.retire(key);
        self.queue(key);
    }

    /// The stream cannot be queried once it is destroyed, so a last marker follows its work.
    pub fn before_destroying(&self, stream: Handle) {
        let key = StreamKey::new(self.driver, stream);
        if let Some(queue) = self.known_queue(key).filter(|queue| queue.outstanding().is_some() && !capture::any()) {
            queue.mark();
        }
        self.retire(key);
    }

    pub(super) fn retire(&self, key: StreamKey) {
        let removed = lock(&self.queues).remove(&key);
        removed.iter().for_each(|queue| queue.retire());
    }

    pub(super) fn estimator(&self, signature: &Signature) -> Arc<Estimator> {
        if lock(&self.estimators).len() >= MAX_ESTIMATORS {
            self.forget_estimates(|_| true);
        }
        lock(&self.estimators).entry(*signature).or_insert_with(|| Arc::new(Estimator::new(*signature))).clone()
    }

    pub fn forget_estimates(&self, gone: impl Fn(&Signature) -> bool) {
        for (_, estimator) in lock(&self.estimators).extract_if(|signature, _| gone(signature)) {
            estimator.stale.store(true, Relaxed);
        }
    }

    /// Drops all tracking of some contexts, without waiting for their work. One that lives on is found again.
    pub fn forget_contexts(&self, gone: impl Fn(Identity) -> bool) -> Vec<Arc<Context>> {
        let contexts: Vec<_> = lock(&self.contexts).extract_if(|_, context| gone(context.identity)).collect();
        self.forgettings.fetch_add(1, SeqCst);
        let open: Vec<_> = lock(&self.queues).extract_if(|_, queue| gone(queue.context.identity)).collect();
        // A retired queue with work in flight is known only to the monitor.
        let retired = self.monitor.watched().into_iter().filter(|queue| gone(queue.context.identity));
        open.into_iter().map(|(_, queue)| queue).chain(retired).for_each(|queue| queue.discard());
        self.forget_estimates(|signature| contexts.iter().any(|(handle, _)| *handle == signature.context));
        contexts.into_iter().map(|(_, context)| context).collect()
    }
}
