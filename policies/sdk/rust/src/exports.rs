//! Turns the component's exports into calls on one instance of a [`Policy`].

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use crate::bindings::cugate::scheduler::types::Description;
use crate::bindings::exports::cugate::scheduler::{hooks, memory, state};
use crate::*;

thread_local! {
    static INSTANCE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub struct Exports<P>(PhantomData<P>);

impl<P: Policy> Exports<P> {
    fn with<R>(hook: impl FnOnce(&mut P) -> R) -> R {
        host::NOW.set(None);
        INSTANCE.with_borrow_mut(|instance| {
            hook(instance.as_mut().and_then(|policy| policy.downcast_mut()).expect("the host configures first"))
        })
    }
}

/// Exports that call the method of the same name. The arguments follow the `=>`.
macro_rules! forward {
    ($($hook:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? => ($($argument:expr),*);)*) => {$(
        fn $hook($($parameter: $type),*) $(-> $result)? {
            Self::with(|policy| policy.$hook($($argument),*))
        }
    )*};
}

impl<P: Policy> hooks::Guest for Exports<P> {
    fn describe() -> Description {
        Description {
            name: P::NAME.into(),
            about: P::ABOUT.into(),
            settings: P::SETTINGS.iter().map(Setting::declare).collect(),
            state_version: P::STATE_VERSION,
        }
    }

    fn configure(setup: Setup) -> Result<(), String> {
        // A trap alone would not say why.
        std::panic::set_hook(Box::new(|panic| log!("{panic}")));
        INSTANCE.set(Some(Box::new(P::new(&setup)?)));
        Ok(())
    }

    forward! {
        job_joined(job: Job) => (&job);
        job_changed(job: Job) => (&job);
        job_left(job: JobId) => (job);
        client_joined(client: Client) => (&client);
        client_left(job: JobId, client: ClientId) => (job, client);
        queue_opened(queue: Queue) => (&queue);
        queue_closed(job: JobId, queue: QueueId) => (job, queue);
        job_busy(job: JobId) => (job);
        job_idle(job: JobId) => (job);
        queue_busy(job: JobId, queue: QueueId) => (job, queue);
        queue_idle(job: JobId, queue: QueueId) => (job, queue);
        queue_waits(job: JobId, queue: QueueId, other: QueueId) => (job, queue, other);
        synchronized(job: JobId, client: ClientId, thread: u32) => (job, client, thread);
        launch(launch: Launch) -> Verdict => (&launch);
        launch_started(launch: Launch) => (&launch);
        completed(work: Work) => (&work);
        timer(token: u32) => (token);
        hint(job: JobId, key: String, value: String) => (job, &key, &value);
    }
}

impl<P: Policy> state::Guest for Exports<P> {
    forward! {
        save() -> Vec<u8> => ();
        restore(version: u32, saved: Vec<u8>) => (version, &saved);
    }
}

impl<P: Policy> memory::Guest for Exports<P> {
    forward! {
        memory_changed(job: JobId, bytes: u64) => (job, bytes);
        allow_allocation(job: JobId, bytes: u64) -> bool => (job, bytes);
    }
}
