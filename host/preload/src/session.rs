//! The library's state in one process, from its first use of CUDA to its exit.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cugate_core::{Attributes, MILLISECOND, text};
use cugate_cuda::{Driver, Handle, Ordinal, SUCCESS};
use cugate_ipc::ledger::{Counter, Ledger};
use cugate_trace::Writer;

use crate::guard::{self, Inside, say};
use crate::link::Link;
use crate::memory::Allocations;
use crate::monitor::Monitor;
use crate::once::Once;
use crate::policy::EmbeddedPolicy;
use crate::profile::Profile;
use crate::registry::Registry;
use crate::settings::Settings;
use crate::streams::RecordedEvents;
use crate::{capture, intercept};

const MAX_GPUS: usize = 64;

static SESSION: Once<Option<Session>> = Once::new();

pub struct Session {
    pub driver: &'static Driver,
    pub settings: Settings,
    /// As last changed through the arbiter.
    pub attributes: Mutex<Attributes>,
    pub ledger: Ledger,
    pub trace: Option<Writer>,
    pub profile: Option<Profile>,
    pub policy: Option<EmbeddedPolicy>,
    pub registry: Registry,
    pub events: RecordedEvents,
    pub allocations: Allocations,
    pub monitor: Monitor,
    links: [Once<Option<&'static Link>>; MAX_GPUS],
    exiting: AtomicBool,
}

/// The calling thread's context, or zero.
pub fn current_context(driver: &Driver) -> Handle {
    let mut context = 0;
    // SAFETY: it only fills the handle, and is legal before `cuInit`.
    if unsafe { driver.current_context(&mut context) } == SUCCESS { context } else { 0 }
}

impl Session {
    pub fn get() -> Option<&'static Self> {
        SESSION.get()?.as_ref()
    }

    pub fn running() -> Option<&'static Self> {
        Self::get().filter(|session| !session.is_exiting())
    }

    /// Starts it if the driver is initialised. Before that the process may still fork and use CUDA in the child.
    #[inline]
    pub fn start() -> Option<&'static Self> {
        SESSION.get().map_or_else(Self::start_now, Option::as_ref)
    }

    #[cold]
    fn start_now() -> Option<&'static Self> {
        let driver = intercept::driver()?;
        // SAFETY: it only fills the size, and fails before `cuInit`.
        if unsafe { driver.device_memory(&mut 0, 0) } != SUCCESS {
            return None;
        }
        let create = || guard::roomy(|| Self::create(driver)).map_err(|error| error.to_string())?;
        let complain = |error| say(format_args!("{error}; this process runs unscheduled"));
        SESSION.get_or_set_up(|| create().map_err(complain).ok())?.as_ref()
    }

    fn create(driver: &'static Driver) -> Result<Self, String> {
        // SAFETY: the handler is a function of this library, which is never unloaded. It comes first, so
        // that no child goes on with a start that is half done.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        std::panic::set_hook(Box::new(|panic| {
            say(format_args!("internal error, please report it: {}", text::block(&panic.to_string())));
        }));
        let settings = Settings::from_environment()?;
        let joined = settings.ledger.as_ref().map(|path| Ledger::join(&settings.job, path));
        if let (Some(Err(error)), Some(_)) = (&joined, settings.memory) {
            say(format_args!("cannot reach `cugate run` ({error}), so the memory cap covers this process alone"));
        }
        let ledger = joined.and_then(Result::ok).map_or_else(|| Ledger::create("own").map(|(ledger, _)| ledger), Ok);
        let ledger = ledger.map_err(|error| format!("cannot make shared memory: {error}"))?;
        ledger.add(0, Counter::Processes, 1);
        let trace = settings.trace.as_ref().and_then(|path| {
            Writer::append(path).map_err(|error| say(format_args!("this process is not traced: {error}"))).ok()
        });

        let helper = |name, body: fn(&'static Self)| {
            let started = guard::spawn(name, move || SESSION.wait().iter().for_each(body));
            started.map_err(|error| format!("cannot start a thread: {error}"))
        };
        helper("cugate-monitor", Monitor::run)?;
        if trace.is_some() {
            helper("cugate-trace", Self::keep_flushing)?;
        }
        // SAFETY: as for the fork handler. Registered after the driver's own, it runs before them.
        unsafe { libc::atexit(at_exit) };
        Ok(Self {
            driver,
            attributes: Mutex::new(settings.attributes.clone()),
            profile: settings.cupti.then(|| Profile::start(&ledger)).flatten(),
            ledger,
            trace,
            policy: settings.policy.as_ref().map(|source| EmbeddedPolicy::load(source, &settings)),
            settings,
            registry: Registry::default(),
            events: RecordedEvents::default(),
            allocations: Allocations::default(),
            monitor: Monitor::default(),
            links: [const { Once::new() }; MAX_GPUS],
            exiting: AtomicBool::new(false),
        })
    }

    /// The link to a GPU's scheduler, made on first use.
    pub fn link(&'static self, device: Ordinal) -> Option<&'static Link> {
        let open = || guard::roomy(|| Link::open(self, device)).flatten();
        let complain = |error| say(format_args!("GPU {device} is not scheduled: {error}"));
        *self.links.get(usize::try_from(device).ok()?)?.get_or_set_up(|| open().map_err(complain).ok().flatten())?
    }

    pub fn links(&self) -> impl Iterator<Item = &'static Link> {
        self.links.iter().filter_map(|link| *link.get()?)
    }

    /// Once it is, launches are only counted.
    pub fn is_exiting(&self) -> bool {
        self.exiting.load(SeqCst)
    }

    fn keep_flushing(&'static self) {
        loop {
            guard::sleep(200 * MILLISECOND);
            self.flush_trace();
        }
    }

    pub fn flush_trace(&self) {
        // What cannot be written counts as dropped in the next flush.
        let _ = self.trace.as_ref().map(Writer::flush);
    }

    /// If `interrupted`, a signal handler is exiting from the middle of a hook, whose locks we must not want.
    fn exit(&'static self, interrupted: bool) {
        self.exiting.store(true, SeqCst);
        self.links().for_each(|link| link.page.force_gate(true));
        if interrupted {
            self.links().for_each(Link::abandon);
            return capture::end_observing();
        }
        self.monitor.look_once();
        capture::end_observing();
        self.profile.iter().for_each(|profile| profile.finish(self));
        self.links().for_each(Link::close);
        self.flush_trace();
    }
}

extern "C" fn at_exit() {
    let inside = Inside::enter();
    guard::shield(|| Session::get().map(|session| guard::roomy(|| session.exit(inside.is_none()))));
}

/// CUDA is unusable in the child, our threads are not there, and our shared memory is not mapped.
extern "C" fn after_fork() {
    guard::bypass();
    Session::get().into_iter().flat_map(Session::links).for_each(Link::leave_to_parent);
}
