//! This process's link to the scheduler of one GPU, in either placement.

mod descriptor;
mod device;
mod embedded;
mod remote;
mod tracing;
mod watchdog;

use std::ffi::c_void;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use cugate_core::{Device, MILLISECOND, Mode, Nanos, Notice, Ticket};
use cugate_cuda::Ordinal;
use cugate_ipc::futex::Bell;
use cugate_ipc::ledger::{Account, Counter};
use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_ipc::page::{Flag, SLOTS, SharedPage};
use cugate_trace::Record;
use rustc_hash::FxHashMap;
use rustix::mm::{MapFlags, ProtFlags, mmap};

use self::descriptor::Descriptor;
pub use self::embedded::Embedded;
use self::remote::Remote;
use crate::guard::lock;
use crate::queue::Queue;
use crate::session::Session;
use crate::{hints, local};

/// Numbers the connections to a scheduler. Zero is none, and then everything runs.
pub type Generation = u32;

/// How long past `max_hold` we leave the scheduler's watchdog to act, before we do.
const GRACE: Nanos = 100 * MILLISECOND;

enum Scheduler {
    Embedded(Arc<Embedded>),
    Remote(Remote),
}

#[derive(Default)]
struct Queues {
    by_slot: FxHashMap<u32, Arc<Queue>>,
    last_number: u32,
}

pub struct Link {
    pub session: &'static Session,
    pub ordinal: Ordinal,
    device: Device,
    /// Tells this client from the job's others in a trace.
    pub trace_id: u32,
    pub account: Account<'static>,
    pub page: Arc<SharedPage>,
    page_file: Descriptor,
    uses_gates: bool,
    scheduler: Scheduler,
    generation: AtomicU32,
    max_hold: AtomicU64,
    last_ticket: AtomicU64,
    queues: Mutex<Queues>,
    busy_queues: AtomicU32,
    /// Rung when a queue becomes busy.
    woke: Bell,
    waiting_threads: AtomicU32,
    /// One allocation is asked about at a time.
    allocating: Mutex<()>,
    reported_memory: AtomicU64,
    /// Swaps, faults and watchdog hits heard of.
    heard: [AtomicU64; 3],
}

impl Link {
    /// Gives nothing if there is no such GPU.
    pub fn open(session: &'static Session, ordinal: Ordinal) -> io::Result<Option<&'static Self>> {
        let Some(found) = device::query(session.driver, ordinal) else { return Ok(None) };
        let (page, page_file) = SharedPage::create("cugate-page")?;
        page.set_mode(Mode::Open, false);
        let page = Arc::new(page);
        let scheduler = match session.policy {
            Some(_) => Scheduler::Embedded(Arc::new(Embedded::new(session, found.device.clone(), page.clone()))),
            None => Scheduler::Remote(Remote::default()),
        };
        let link = &*Box::leak(Box::new(Self {
            session,
            ordinal,
            device: found.device,
            trace_id: std::process::id() | (ordinal as u32) << 24,
            account: session.ledger.account(found.uuid),
            page,
            page_file: Descriptor::adopt(page_file.into())?,
            // Within one context, which MPS makes of all clients, a gate can block work that it should not.
            uses_gates: session.policy.is_none() && !found.under_mps,
            scheduler,
            generation: 0.into(),
            max_hold: session.settings.rules.max_hold.into(),
            last_ticket: 0.into(),
            queues: Mutex::default(),
            busy_queues: 0.into(),
            woke: Bell::new(),
            waiting_threads: 0.into(),
            allocating: Mutex::new(()),
            reported_memory: 0.into(),
            heard: Default::default(),
        }));
        link.introduce();
        match &link.scheduler {
            Scheduler::Embedded(embedded) => embedded.start(link)?,
            Scheduler::Remote(remote) => remote.start(link)?,
        }
        Ok(Some(link))
    }

    pub fn generation(&self) -> Generation {
        self.generation.load(SeqCst)
    }

    pub fn max_hold(&self) -> Nanos {
        self.max_hold.load(Relaxed)
    }

    /// Tells a new scheduler all that there is.
    fn connected(&self, generation: Generation) {
        self.generation.store(generation, SeqCst);
        self.queues().iter().for_each(|queue| queue.announce());
        self.send(generation, hints::latest().into_iter().chain([Report::Memory(self.account.own())]));
        if self.busy_queues.load(SeqCst) == 0 {
            self.progressed();
        }
        self.woke.ring();
    }

    /// Lets all work run, now and until the next connection. It takes no lock and makes no CUDA call.
    pub fn abandon(&self) {
        self.generation.store(0, SeqCst);
        self.page.force_gate(true);
        self.page.bell.ring();
    }

    /// At exit.
    pub fn close(&'static self) {
        self.catch_up();
        self.tracing_arbiter().map(|remote| remote.drain(self));
        self.abandon();
        if let Scheduler::Embedded(embedded) = &self.scheduler {
            embedded.finish(self);
        }
    }

    /// In a forked child, which must not keep the parent's connection alive.
    pub fn leave_to_parent(&self) {
        self.page_file.close();
        if let Scheduler::Remote(remote) = &self.scheduler {
            remote.close_in_child();
        }
    }

    /// Never waits for the arbiter. Reports for an earlier connection are dropped.
    pub fn send(&self, generation: Generation, reports: impl IntoIterator<Item = Report>) {
        match &self.scheduler {
            _ if generation == 0 => {}
            Scheduler::Embedded(embedded) => embedded.receive(reports),
            Scheduler::Remote(remote) => remote.send(self, generation, reports),
        }
    }

    /// Does what was put off from the application's threads, and says whether some of it remains.
    pub fn catch_up(&self) -> bool {
        let memory = self.account.own();
        let changed = self.reported_memory.swap(memory, Relaxed) != memory;
        if changed {
            self.send(self.generation(), [Report::Memory(memory)]);
        }
        changed || matches!(&self.scheduler, Scheduler::Remote(remote) if remote.flush(self))
    }

    /// A queue's mode, and whether the gate is closed.
    pub fn mode(&self, queue: u32) -> (Mode, bool) {
        if self.generation.load(Relaxed) == 0 { (Mode::Open, false) } else { self.page.mode(queue) }
    }

    pub fn next_ticket(&self) -> Ticket {
        self.last_ticket.fetch_add(1, Relaxed) + 1
    }

    /// Waits for the answer to what was sent on a connection, but never much longer than `max_hold`.
    pub fn await_answer(&self, generation: Generation, answered: impl Fn() -> bool) {
        let over = || answered() || generation == 0 || self.generation() != generation;
        if !over() {
            if self.waiting_threads.fetch_add(1, SeqCst) == 0 && matches!(self.scheduler, Scheduler::Embedded(_)) {
                self.session.monitor.hurry();
            }
            let deadline = now().saturating_add(self.max_hold()).saturating_add(GRACE);
            if let (false, Scheduler::Remote(remote)) = (self.page.bell.wait(Some(deadline), over), &self.scheduler) {
                remote.hang_up(self);
            }
            self.waiting_threads.fetch_sub(1, SeqCst);
        }
        if self.page.held.load(Relaxed) != 0 {
            self.session.ledger.add(local::thread(), Counter::Held, self.page.held.swap(0, SeqCst).into());
        }
    }

    /// Whether somebody may be waiting for a queue's work, given whether the policy was asked about it.
    pub fn is_awaited(&self, asked: bool) -> bool {
        match self.scheduler {
            Scheduler::Embedded(_) => self.waiting_threads.load(Relaxed) > 0,
            Scheduler::Remote(_) => asked,
        }
    }

    pub fn may_allocate(&self, bytes: u64) -> bool {
        if !self.page.has(Flag::AskAllocations) {
            return true;
        }
        let _alone = lock(&self.allocating);
        let (generation, ticket) = (self.generation(), self.next_ticket());
        self.send(generation, [Report::Memory(self.account.own()), Report::Allocate { ticket, bytes }]);
        self.await_answer(generation, || self.page.allocation_answer(ticket).is_some());
        self.page.allocation_answer(ticket) != Some(false)
    }

    pub fn add_queue(&self, make: impl FnOnce(u32) -> Queue) -> Option<Arc<Queue>> {
        let queues = &mut *lock(&self.queues);
        let mut numbers = (1..=SLOTS as u32).map(|step| queues.last_number.wrapping_add(step));
        let number = numbers.find(|number| !queues.by_slot.contains_key(&(number % SLOTS as u32)))?;
        queues.last_number = number;
        Some(queues.by_slot.entry(number % SLOTS as u32).or_insert(Arc::new(make(number))).clone())
    }

    pub fn remove_queue(&self, number: u32) {
        lock(&self.queues).by_slot.remove(&(number % SLOTS as u32));
        self.page.bell.ring();
    }

    pub fn queues(&self) -> Vec<Arc<Queue>> {
        lock(&self.queues).by_slot.values().cloned().collect()
    }

    pub fn queue_became_busy(&self) {
        if self.busy_queues.fetch_add(1, SeqCst) == 0 {
            self.publish_idleness();
            self.woke.ring();
        }
    }

    pub fn queue_became_idle(&self) {
        if self.busy_queues.fetch_sub(1, SeqCst) == 1 {
            self.publish_idleness();
        }
    }

    /// Queues change under locks of their own, so we look again after writing.
    fn publish_idleness(&self) {
        let is_idle = || self.busy_queues.load(SeqCst) == 0;
        loop {
            let idle = is_idle();
            self.page.set_idle(idle);
            if is_idle() == idle {
                return;
            }
        }
    }

    /// The GPU can miss a brief opening, so a gate that we forced stays open until this is called.
    pub fn progressed(&self) {
        let scheduled = || self.generation() != 0 && !self.session.is_exiting() && !crate::teardown::is_under_way();
        if self.page.gate_is_forced() && scheduled() {
            self.page.force_gate(false);
            // Whoever forced it just now must not lose the race.
            if !scheduled() {
                self.page.force_gate(true);
            }
        }
    }

    /// A new mapping of the gate's word for a context to register, and its length.
    pub fn map_gate(&self) -> Option<(*mut c_void, usize)> {
        let (file, bytes) = (self.page_file.get().filter(|_| self.uses_gates)?, rustix::param::page_size());
        // SAFETY: a new mapping, at an address of the kernel's choosing, disturbs nothing.
        let mapped =
            unsafe { mmap(std::ptr::null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, file, 0) };
        Some((mapped.ok()?, bytes))
    }

    /// Counts and traces a notice. The job's processes hear the same ones, and each counts once.
    fn hear(&self, notice: &Notice) {
        self.trace_locally(Record::of_notice(now(), notice));
        let (index, counter) = match notice {
            Notice::Installed { swap: true, .. } => (0, Counter::Reloads),
            Notice::Faulted(_) => (1, Counter::PolicyFaults),
            Notice::Exempted { .. } => (2, Counter::WatchdogHits),
            _ => return,
        };
        self.session.ledger.raise(counter, self.heard[index].fetch_add(1, Relaxed) + 1);
    }
}
