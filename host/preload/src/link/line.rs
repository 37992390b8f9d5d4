//! The client's end of a link: its page, its gate, and what its scheduler has to know. Both placements share it.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use cugate_core::residency::{Footprint, Lodging};
use cugate_core::{MILLISECOND, Mode, Nanos, Notice};
use cugate_ipc::descriptor::Descriptor;
use cugate_ipc::futex::Bell;
use cugate_ipc::ledger::{Account, Counter};
use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_ipc::page::SharedPage;
use cugate_trace::Record;
use rustc_hash::FxHashMap;

use super::roster::Roster;
use super::tracer::Tracer;
use crate::device::gpu::Gpu;
use crate::process::guard::lock;
use crate::process::state::Process;
use crate::process::{hints, requests};

/// Numbers the connections to a scheduler. Zero is none, and then everything runs.
pub type Generation = u32;

/// How long past `max_hold` we leave the scheduler's watchdog to act, before we do.
pub(super) const GRACE: Nanos = 100 * MILLISECOND;

/// What the scheduler is told about swapping.
#[derive(Default)]
pub(super) struct Lodger {
    pub footprint: Option<Footprint>,
    pub returning: bool,
    /// For each waiting thread, what it is to allocate, and how many refusals there had been when it asked.
    pub wants: FxHashMap<u64, (u64, u32)>,
}

impl Lodger {
    pub fn lodging(&self, line: &Line) -> Lodging {
        let refusals = line.page.terms.get().refusals;
        let unanswered = self.wants.values().filter(|(_, then)| *then == refusals).map(|(bytes, _)| *bytes);
        Lodging { footprint: self.footprint, wants: unanswered.max(), refusals, returning: self.returning, free: None }
    }
}

pub struct Line {
    pub process: &'static Process,
    pub gpu: Gpu,
    pub account: Account<'static>,
    pub page: Arc<SharedPage>,
    pub tracer: Tracer,
    pub(super) page_file: Descriptor,
    pub(super) max_hold: AtomicU64,
    pub(super) ungated_graphs: AtomicU32,
    /// Even if it has changed back. The monitor then plans another round, so that allocations need not wake it.
    pub(super) memory_changed: AtomicBool,
    /// Whether it hears of requests. One that it was told of earlier might have ended unheard.
    pub(super) follows_requests: AtomicBool,
    /// Locked while it is reported, like the roster.
    pub(super) lodger: Mutex<Lodger>,
    generation: AtomicU32,
    /// Locked while a change to it is reported, so that a new scheduler hears of each queue exactly once.
    roster: Mutex<Roster>,
    /// Whether any queue is busy, for the watchdog, which takes no lock.
    busy: AtomicBool,
    /// How many threads are moving memory or waiting for room, which counts as work too.
    engaged: AtomicU32,
    became_busy: Bell,
    /// How many threads need the gate open, whatever the scheduler wants.
    openers: AtomicU32,
    /// Swaps, faults and watchdog hits heard of.
    heard: [AtomicU64; 3],
}

impl Line {
    pub(super) fn new(process: &'static Process, gpu: Gpu) -> io::Result<Self> {
        let (page, page_file) = SharedPage::create("cugate-page")?;
        page.set_mode(Mode::Open, false);
        let page = Arc::new(page);
        Ok(Self {
            process,
            account: process.ledger.account(gpu.uuid, gpu.device.memory),
            tracer: Tracer::new(process, &gpu, page.clone()),
            gpu,
            page,
            page_file: Descriptor::adopt(page_file.into())?,
            max_hold: process.settings.rules.max_hold.into(),
            ungated_graphs: 0.into(),
            memory_changed: false.into(),
            follows_requests: false.into(),
            lodger: Mutex::default(),
            generation: 0.into(),
            roster: Mutex::default(),
            busy: false.into(),
            engaged: 0.into(),
            became_busy: Bell::new(),
            openers: 0.into(),
            heard: Default::default(),
        })
    }

    /// Call after the account has changed.
    #[inline]
    pub fn note_memory_change(&self) {
        if !self.memory_changed.load(SeqCst) {
            self.memory_changed.store(true, SeqCst);
            self.process.wakeup.needed.raise();
        }
    }

    #[inline]
    pub fn generation(&self) -> Generation {
        self.generation.load(SeqCst)
    }

    pub fn max_hold(&self) -> Nanos {
        self.max_hold.load(Relaxed)
    }

    /// A queue's mode, and whether the whole client is stopped.
    #[inline]
    pub fn mode(&self, queue: u32) -> (Mode, bool) {
        if self.generation() == 0 { (Mode::Open, false) } else { self.page.mode(queue) }
    }

    /// Tells a new scheduler all that there is, and from then on obeys it.
    pub(super) fn connect(&self, generation: Generation, send: impl Fn(&mut dyn Iterator<Item = Report>)) {
        let send = |reports: &mut dyn Iterator<Item = Report>| send(&mut self.tracer.along(reports));
        // Each thread that waits for room asks this scheduler afresh.
        lock(&self.lodger).wants.clear();
        let roster = lock(&self.roster);
        for entry in roster.entries() {
            send(&mut entry.announcement(self.tracer.for_arbiter(&entry.record(self.tracer.client))));
        }
        self.generation.store(generation, SeqCst);
        let idle = !roster.any_busy();
        drop(roster);
        let totals = [
            Report::Memory(self.account.own()),
            Report::Refusals(self.account.refusals()),
            Report::UngatedGraphs(self.ungated_graphs.load(Relaxed)),
        ];
        send(&mut hints::latest().into_iter().chain(totals));
        let requests = requests::locked();
        if self.follows_requests.load(SeqCst) {
            send(&mut requests.reports());
        }
        drop(requests);
        let lodger = lock(&self.lodger);
        if lodger.footprint.is_some() {
            send(&mut [Report::Lodging(lodger.lodging(self))].into_iter());
        }
        drop(lodger);
        self.page.terms.bell.ring();
        if idle {
            self.let_gate_close();
        }
        self.became_busy.ring();
    }

    /// Changes the roster. `change` reports that too.
    pub(super) fn with_roster<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> T {
        let mut roster = lock(&self.roster);
        let result = change(&mut roster);
        let busy = roster.any_busy();
        if self.busy.swap(busy, SeqCst) != busy {
            self.page.set_idle(!busy);
            if busy {
                self.became_busy.ring();
            }
        }
        result
    }

    /// Whether there is work that a scheduler knows of.
    pub(super) fn has_work(&self) -> bool {
        (self.busy.load(SeqCst) || self.engaged.load(SeqCst) > 0) && self.generation() != 0
    }

    /// The two sides watch each other's pulse until the result is dropped.
    pub fn engage(&self) -> Engaged<'_> {
        self.engaged.fetch_add(1, SeqCst);
        self.became_busy.ring();
        Engaged(self)
    }

    pub(super) fn wait_for_work(&self) {
        self.became_busy.wait(None, || self.has_work());
    }

    /// Lets all work run, now and until the next connection. It takes no lock and makes no CUDA call.
    pub fn disconnect(&self) {
        self.generation.store(0, SeqCst);
        self.page.force_gate(true);
        self.page.bell.ring();
        self.page.terms.bell.ring();
    }

    /// Keeps the gate open until the result is dropped.
    pub fn keep_gate_open(&self) -> GateOpen<'_> {
        self.openers.fetch_add(1, SeqCst);
        self.page.force_gate(true);
        GateOpen(self)
    }

    /// Hands a gate that we forced open back to the scheduler. The GPU can miss a brief opening, so after a lost
    /// connection this is called only once work has finished.
    pub fn let_gate_close(&self) {
        let may = || self.generation() != 0 && self.process.is_scheduled() && self.openers.load(SeqCst) == 0;
        if self.page.gate_is_forced() && may() {
            self.page.force_gate(false);
            // Another thread may have forced it since we looked.
            if !may() {
                self.page.force_gate(true);
            }
        }
    }

    /// Counts and traces a notice. The job's processes hear the same ones, and each counts once.
    pub(super) fn hear(&self, notice: &Notice) {
        self.tracer.for_job(Record::of_notice(now(), notice));
        let (index, counter) = match notice {
            Notice::Installed { swap: true, .. } => (0, Counter::Reloads),
            Notice::Faulted(_) => (1, Counter::PolicyFaults),
            Notice::Exempted { .. } => (2, Counter::WatchdogHits),
            _ => return,
        };
        self.process.ledger.raise(counter, self.heard[index].fetch_add(1, Relaxed) + 1);
    }
}

pub struct Engaged<'a>(&'a Line);

impl Drop for Engaged<'_> {
    fn drop(&mut self) {
        self.0.engaged.fetch_sub(1, SeqCst);
    }
}

pub struct GateOpen<'a>(&'a Line);

impl Drop for GateOpen<'_> {
    fn drop(&mut self) {
        self.0.openers.fetch_sub(1, SeqCst);
        self.0.let_gate_close();
    }
}
