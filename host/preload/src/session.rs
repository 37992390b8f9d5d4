//! Wires the layers together at the process's first use of CUDA, and takes them through its exit and forks.

use cugate_core::{MILLISECOND, text};
use cugate_cuda::{Driver, SUCCESS};

use crate::device::{capture, driver};
use crate::graphs::table::Graphs;
use crate::link::client::Link;
use crate::link::gpus::Links;
use crate::memory::allocations::Allocations;
use crate::memory::budgets::Budgets;
use crate::memory::graphs::GraphMemory;
use crate::memory::kernels::Kernels;
use crate::memory::pools::Pools;
use crate::process::guard::{self, Inside};
use crate::process::once::Once;
use crate::process::say::say;
use crate::process::settings::Settings;
use crate::process::state::Process;
use crate::process::{flusher, threads};
use crate::queues::cupti::Profiler;
use crate::queues::registry::Registry;
use crate::queues::waits::Waits;
use crate::swap::residents::Residents;

static SESSION: Once<Option<Session>> = Once::new();

pub struct Session {
    pub process: &'static Process,
    pub driver: &'static Driver,
    pub links: &'static Links,
    pub registry: &'static Registry,
    pub waits: Waits,
    pub budgets: &'static Budgets,
    pub allocations: Allocations,
    pub pools: Pools,
    pub graph_memory: GraphMemory,
    pub kernels: Kernels,
    pub graphs: Graphs,
    /// Present if the process is swappable.
    pub residents: Option<&'static Residents>,
}

/// The parts last as long as the process, since hooks run until its very end.
fn keep<T>(part: T) -> &'static T {
    Box::leak(Box::new(part))
}

impl Session {
    pub fn get() -> Option<&'static Self> {
        SESSION.get()?.as_ref()
    }

    pub fn running() -> Option<&'static Self> {
        Self::get().filter(|session| !session.process.is_exiting())
    }

    /// Starts it if the driver is initialised. Before that the process may still fork and use CUDA in the child.
    #[inline]
    pub fn start() -> Option<&'static Self> {
        SESSION.get().map_or_else(Self::start_now, Option::as_ref)
    }

    #[cold]
    fn start_now() -> Option<&'static Self> {
        let driver = driver::loaded()?;
        // SAFETY: it only fills the size, and fails before `cuInit`.
        if unsafe { driver.device_memory(&mut 0, 0) } != SUCCESS {
            return None;
        }
        let create = || threads::on_large_stack(|| Self::create(driver)).map_err(|error| error.to_string())?;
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
        let process = keep(Process::new(Settings::from_environment())?);
        // SAFETY: as for the fork handler. Registered after the driver's own, it runs before them.
        unsafe { libc::atexit(at_exit) };
        if process.settings.cupti {
            Profiler::start(process);
        }
        // Loading a policy may write to the cache.
        let links = keep(cugate_quiet::without_signals(|| Links::new(process, driver)));
        let registry = keep(Registry::new(process, driver, links));
        let budgets = keep(Budgets::new(process, driver, links));

        let no_thread = |error| format!("cannot start a thread: {error}");
        threads::spawn("cugate-monitor", || registry.monitor.run(links, || budgets.keep_measuring()))
            .map_err(no_thread)?;
        if process.trace.is_some() {
            let flush = || {
                threads::sleep(200 * MILLISECOND);
                process.flush_trace()
            };
            flusher::start("cugate-trace", flush).map_err(no_thread)?;
        }
        if let Some(courier) = &process.courier {
            let flush = || {
                courier.recorder.wait();
                process.flush_recording()
            };
            flusher::start("cugate-record", flush).map_err(no_thread)?;
        }
        let (waits, allocations) = (Waits::new(registry), Allocations::new(process));
        let (pools, graph_memory, kernels, graphs) = Default::default();
        let residents = process.settings.swappable.then(|| keep(Residents::new(registry, budgets)));
        Ok(Self {
            process,
            driver,
            links,
            registry,
            waits,
            budgets,
            allocations,
            pools,
            graph_memory,
            kernels,
            graphs,
            residents,
        })
    }

    /// If `interrupted`, a signal handler is exiting from the middle of a hook, whose locks we must not want.
    fn exit(&self, interrupted: bool) {
        self.process.begin_exit();
        self.links.all().for_each(|link| link.line.page.force_gate(true));
        self.links.all().for_each(|link| link.line.page.terms.bell.ring());
        self.residents.into_iter().for_each(Residents::finish);
        if interrupted {
            self.links.all().for_each(|link| link.line.disconnect());
            return capture::end_observing();
        }
        self.registry.monitor.look_at_all();
        capture::end_observing();
        if let Some(profiler) = Profiler::get() {
            profiler.finish(self.links.all().find(|link| link.reaches_a_trace()));
        }
        self.links.all().for_each(Link::close);
        [self.process.flush_trace(), self.process.flush_recording()].into_iter().flatten().for_each(say);
        self.process.ledger.leave();
    }
}

extern "C" fn at_exit() {
    let inside = Inside::enter();
    guard::shield(|| Session::get().map(|session| threads::on_large_stack(|| session.exit(inside.is_none()))));
}

/// CUDA is unusable in the child, our threads are not there, and our shared memory is not mapped.
extern "C" fn after_fork() {
    guard::bypass();
    Session::get().into_iter().flat_map(|session| session.links.all()).for_each(Link::leave_to_parent);
}
