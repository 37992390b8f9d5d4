//! What the layers above do with a scheduler, the same in both placements.

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cugate_core::Ticket;
use cugate_core::pacer::Awaited;
use cugate_ipc::ledger::Counter;
use cugate_ipc::message::Report;
use cugate_ipc::now;
use cugate_ipc::page::Flag;
use cugate_trace::{Record, Refuser};
use rustix::mm::{MapFlags, ProtFlags, mmap};

use super::channel::Channel;
use super::line::{GRACE, Generation, Line};
use crate::process::guard::{self, lock};
use crate::process::{requests, threads};

/// The most records of a burst that are sent at once.
const BATCH: usize = 256;

/// This process as a client of one GPU's scheduler.
pub struct Link {
    pub line: &'static Line,
    channel: &'static dyn Channel,
    embedded: bool,
    waiting_threads: AtomicU32,
    last_ticket: AtomicU64,
    /// One allocation is asked about at a time.
    allocating: Mutex<()>,
    /// The memory and the refusals. Locked until they are sent, so that the latest arrive last.
    reported: Mutex<[u64; 2]>,
}

impl Link {
    pub(super) fn new(line: &'static Line, channel: &'static dyn Channel) -> &'static Self {
        let (waiting_threads, last_ticket, allocating, reported) = Default::default();
        let embedded = line.process.settings.policy.is_some();
        guard::on_panic(|| {
            line.disconnect();
            channel.hang_up();
        });
        let link = Self { line, channel, embedded, waiting_threads, last_ticket, allocating, reported };
        Box::leak(Box::new(link))
    }

    /// Never waits for the arbiter. Gives the connection that the reports went to.
    pub fn send(&self, reports: impl IntoIterator<Item = Report>) -> Generation {
        let (generation, tracer) = (self.line.generation(), &self.line.tracer);
        match (generation, tracer.is_on()) {
            (0, false) => {}
            (0, true) => tracer.along(reports.into_iter()).for_each(drop),
            (_, false) => self.channel.send(generation, &mut reports.into_iter()),
            (_, true) => self.channel.send(generation, &mut tracer.along(reports.into_iter())),
        }
        generation
    }

    /// Tells of the open requests, once. Call it when the program's later ones are sure to be sent here.
    #[inline]
    pub(super) fn follow_requests(&self) {
        if !self.line.follows_requests.load(Relaxed) {
            let requests = requests::locked();
            self.line.follows_requests.store(true, SeqCst);
            self.send(requests.reports());
        }
    }

    /// Gives the queue's number, or nothing if the link has all the queues that it can hold.
    pub fn open_queue(&self, cuda_priority: i32) -> Option<u32> {
        let tracer = &self.line.tracer;
        self.line.with_roster(|roster| {
            let entry = roster.add(threads::id(), cuda_priority)?;
            self.send(entry.announcement(tracer.for_both(entry.record(tracer.client))));
            Some(entry.number)
        })
    }

    pub fn close_queue(&self, queue: u32) {
        self.line.with_roster(|roster| {
            roster.remove(queue);
            self.send([Report::QueueClosed(queue)]);
        });
        // A thread that is held on it has no more to wait for.
        self.line.page.bell.ring();
    }

    pub fn report_busy(&self, queue: u32) {
        self.line.with_roster(|roster| {
            roster.set_busy(queue, true);
            self.send([Report::Busy(queue)]);
        });
    }

    /// The reports that come `first` go in the same write.
    pub fn report_idle(&self, queue: u32, first: impl Iterator<Item = Report>) {
        self.line.with_roster(|roster| {
            roster.set_busy(queue, false);
            self.send(first.chain([Report::Idle(queue)]));
        });
    }

    /// Does what was put off from the application's threads, and says whether some of it remains.
    pub fn catch_up(&self) -> bool {
        let is_allocating = self.line.memory_changed.swap(false, SeqCst);
        self.report_account() || self.channel.flush() || is_allocating
    }

    /// Says whether there was news.
    pub fn report_account(&self) -> bool {
        let news = |last: &mut u64, now| (std::mem::replace(last, now) != now).then_some(now);
        let [memory, refusals] = &mut *lock(&self.reported);
        let memory = news(memory, self.line.account.own()).map(Report::Memory);
        let refusals = news(refusals, self.line.account.refusals()).map(Report::Refusals);
        let changed = memory.is_some() || refusals.is_some();
        if changed {
            self.send(memory.into_iter().chain(refusals));
        }
        changed
    }

    pub fn count_ungated_graph(&self) {
        self.line.process.count(Counter::UngatedGraphs, 1);
        self.send([Report::UngatedGraphs(self.line.ungated_graphs.fetch_add(1, Relaxed).wrapping_add(1))]);
    }

    pub fn next_ticket(&self) -> Ticket {
        self.last_ticket.fetch_add(1, Relaxed) + 1
    }

    /// Waits for the answer to what was sent on a connection, but never much longer than `max_hold`.
    pub fn await_answer(&self, generation: Generation, answered: impl Fn() -> bool) {
        let line = self.line;
        let over = || answered() || generation == 0 || line.generation() != generation;
        if !over() {
            if self.waiting_threads.fetch_add(1, SeqCst) == 0 && self.embedded {
                line.process.wakeup.hurried.raise();
            }
            let deadline = now().saturating_add(line.max_hold()).saturating_add(GRACE);
            if !line.page.bell.wait(Some(deadline), over) {
                self.channel.hang_up();
            }
            self.waiting_threads.fetch_sub(1, SeqCst);
        }
        if line.page.held.load(Relaxed) != 0 {
            line.process.count(Counter::Held, line.page.held.swap(0, SeqCst).into());
        }
    }

    #[inline]
    pub fn awaited(&self) -> Awaited {
        match self.waiting_threads.load(Relaxed) {
            _ if !self.embedded => Awaited::IfAsked,
            0 => Awaited::No,
            _ => Awaited::Yes,
        }
    }

    #[inline]
    pub fn may_allocate(&self, bytes: u64) -> bool {
        let Line { page, account, .. } = self.line;
        if !page.has(Flag::AskAllocations) {
            return true;
        }
        let _alone = lock(&self.allocating);
        let ticket = self.next_ticket();
        let generation = self.send([Report::Memory(account.own()), Report::Allocate { ticket, bytes }]);
        self.await_answer(generation, || page.allocation_answer(ticket).is_some());
        let is_refused = page.allocation_answer(ticket) == Some(false);
        if is_refused {
            self.trace_refusal(bytes, Refuser::Policy);
        }
        !is_refused
    }

    #[cold]
    pub fn trace_refusal(&self, bytes: u64, by: Refuser) {
        let tracer = &self.line.tracer;
        if let Some(report) = tracer.for_both(Record::Refused { client: tracer.client, at: now(), bytes, by }) {
            self.send([report]);
        }
    }

    /// A new mapping of the gate's word that is never unmapped, and its length. Between the streams of one process a
    /// gate can block work that is meant to run, so embedded it gives nothing.
    pub fn map_gate(&self) -> Option<(*mut c_void, usize)> {
        let file = self.line.page_file.get().filter(|_| !self.embedded)?;
        let bytes = rustix::param::page_size();
        // SAFETY: a new mapping, at an address of the kernel's choosing, disturbs nothing.
        let mapped =
            unsafe { mmap(std::ptr::null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, file, 0) };
        Some((mapped.ok()?, bytes))
    }

    fn reaches_arbiter_trace(&self) -> bool {
        self.line.tracer.arbiter_traces() && self.line.generation() != 0
    }

    /// Whether a record made now would reach a trace.
    pub fn reaches_a_trace(&self) -> bool {
        self.line.process.trace.is_some() || self.reaches_arbiter_trace()
    }

    /// Writes CUPTI's records to both traces. They come in bursts, so they wait for the socket or are dropped:
    /// a backlog would hold up the reports that scheduling needs.
    pub fn trace_burst(&self, records: Vec<Record>) {
        if self.reaches_arbiter_trace() {
            for batch in records.chunks(BATCH) {
                let dropped = [Record::Dropped { at: now(), count: batch.len() as u64 }];
                let sent = if self.channel.keeps_up() { batch } else { &dropped };
                self.send(sent.iter().filter_map(|record| self.line.tracer.for_arbiter(record)));
            }
        }
        records.into_iter().for_each(|record| self.line.tracer.for_job(record));
    }

    /// At exit.
    pub fn close(&self) {
        self.catch_up();
        self.channel.finish();
    }

    /// In a forked child, which must not keep the parent's connection alive.
    pub fn leave_to_parent(&self) {
        self.line.page_file.close();
        self.channel.leave_to_parent();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixListener;

    use cugate_core::{Attributes, Device, MILLISECOND, SECOND};
    use cugate_ipc::frame;
    use cugate_ipc::message::{Hello, Reply};
    use cugate_ipc::runtime::Runtime;

    use super::super::remote::Remote;
    use super::*;
    use crate::device::gpu::Gpu;
    use crate::process::settings::Settings;
    use crate::process::state::Process;

    fn link_thread_runs() -> bool {
        let names = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("comm"));
        names.filter_map(|name| std::fs::read_to_string(name).ok()).any(|name| name == "cugate-link\n")
    }

    #[test]
    fn after_a_panic_a_busy_client_leaves_and_does_not_rejoin() {
        let _turn = guard::exclusively();
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("arbiter.sock")).unwrap();
        let runtime = Runtime::at(folder.path());
        let client = std::thread::spawn(|| {
            let process = Box::leak(Box::new(Process::new(Settings::from_environment()).unwrap()));
            let gpu = Gpu { ordinal: 0, device: Device::default(), uuid: [0; 16], under_mps: false };
            let line = &*Box::leak(Box::new(Line::new(process, gpu).unwrap()));
            let link = Link::new(line, Remote::start(line, runtime).unwrap());
            link.report_busy(link.open_queue(0).unwrap());
        });

        let (mut socket, _) = listener.accept().unwrap();
        frame::read::<Hello>(&mut socket).unwrap();
        let mut welcome = Vec::new();
        frame::encode(
            &Reply::Welcome {
                attributes: Attributes::default(),
                max_hold: SECOND,
                cap: Default::default(),
                automatic: false,
                policy: String::new(),
            },
            &mut welcome,
        );
        socket.write_all(&welcome).unwrap();
        client.join().unwrap();
        while frame::read::<Report>(&mut socket).unwrap() != Report::Busy(1) {}

        assert_eq!(guard::shield(|| panic!("on purpose")), None::<()>);
        socket.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        std::io::copy(&mut socket, &mut std::io::sink()).expect("the client hangs up");
        listener.set_nonblocking(true).unwrap();
        loop {
            let may_yet_rejoin = link_thread_runs();
            assert!(listener.accept().is_err(), "the client rejoined");
            if !may_yet_rejoin {
                break;
            }
            threads::sleep(MILLISECOND);
        }
    }
}
