//! `--cupti`: exact device times for the trace, and a table of runtime API calls. Scheduling never uses it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex, OnceLock};

use cugate_core::units::show_duration;
use cugate_core::{LaunchKind, MILLISECOND, Nanos, Shape, name_hash, text};
use cugate_cuda::cupti::{Activity, Cupti, Timed};
use cugate_cuda::{Handle, STREAM_PER_THREAD, SUCCESS};
use cugate_ipc::ledger::Counter;
use cugate_trace::{Record, Timing};
use rustc_hash::FxHashMap;

use crate::link::client::Link;
use crate::process::guard::{lock, shield};
use crate::process::say::say;
use crate::process::state::Process;
use crate::process::threads;

/// CUPTI's callbacks carry no data, so they find it here.
static PROFILER: OnceLock<Profiler> = OnceLock::new();

/// In words, since CUPTI wants its buffers aligned. It hands over only full ones until it is flushed, so a small
/// one, of about 250 launches, keeps the trace close behind the program.
type Buffer = [u64; 1 << 13];
/// How many calls are remembered, to tell when work was issued.
const RECENT_CALLS: usize = 1 << 16;
/// Each thread has its own buffers, and a call's record follows those of its work. So work waits this long for its
/// call, and for earlier work of other threads, but no more than so much of it waits.
const HOLD_BACK: Nanos = 200 * MILLISECOND;
const MOST_WAITING: usize = 1 << 14;

/// A kernel, copy or memset, as CUPTI measured it.
struct Measured {
    link: &'static Link,
    queue: u32,
    thread: u32,
    correlation: u32,
    shape: Arc<Shape>,
    issued: Option<Nanos>,
    start: Nanos,
    duration: Nanos,
}

impl Measured {
    fn record(&self) -> Record {
        let &Self { link, queue, thread, ref shape, issued, start, duration, .. } = self;
        let (client, issued) = (link.line.tracer.client, issued.map_or(start, |issued| start.min(issued)));
        Record::Work { client, queue, thread, shape: shape.clone(), issued, start, duration, timing: Timing::Exact }
    }
}

#[derive(Default)]
struct Seen {
    /// The link and queue of each of CUPTI's stream ids, and the thread that opened it, which stands for its launches'.
    streams: FxHashMap<u32, (&'static Link, u32, u32)>,
    /// The link of each of CUPTI's device ids.
    devices: FxHashMap<u32, &'static Link>,
    /// The start of each recent call, by correlation.
    issued: BTreeMap<u32, Nanos>,
    waiting: Vec<Measured>,
    /// Count and time by function of the runtime API.
    calls: BTreeMap<String, (u64, Nanos)>,
}

impl Seen {
    fn note_call(&mut self, correlation: u32, start: Nanos) {
        self.issued.entry(correlation).and_modify(|first| *first = start.min(*first)).or_insert(start);
        if self.issued.len() > RECENT_CALLS {
            self.issued.pop_first();
        }
    }
}

pub struct Profiler {
    process: &'static Process,
    cupti: Cupti,
    /// Added to CUPTI's clock, gives ours.
    offset: u64,
    seen: Mutex<Seen>,
}

impl Profiler {
    /// Present under `--cupti`, if CUPTI could be had.
    pub fn get() -> Option<&'static Self> {
        PROFILER.get()
    }

    pub fn start(process: &'static Process) {
        let started =
            Cupti::load().ok_or("it is not installed; put the folder of libcupti.so in LD_LIBRARY_PATH".into());
        let started = started.and_then(|cupti| {
            // SAFETY: the one callback allocates what the other frees.
            let recording = unsafe { cupti.record(give_buffer, take_buffer) };
            recording
                .map(|()| cupti)
                .map_err(|code| format!("another profiler has it, or it does not match the driver (error {code})"))
        });
        let complain = |why: String| {
            if process.ledger.is_first(Counter::CuptiFailures) {
                say(format_args!("carrying on without CUPTI, so times are estimated: {why}"));
            }
        };
        let (Ok(cupti), mut then) = (started.map_err(complain), 0) else { return };
        // SAFETY: it only fills the time.
        unsafe { cupti.timestamp(&mut then) };
        let offset = cugate_ipc::now().wrapping_sub(then);
        let _ = PROFILER.set(Self { process, cupti, offset, seen: Mutex::default() });
    }

    /// Call on the thread that opens the queue.
    pub(super) fn follow(&self, link: &'static Link, context: Handle, stream: Handle, queue: u32) {
        let (mut device, mut id) = (0, 0);
        let (named, per_thread) = (if stream > STREAM_PER_THREAD { stream } else { 0 }, stream == STREAM_PER_THREAD);
        // SAFETY: the application is using the context.
        if unsafe { self.cupti.device_id(context, &mut device) } == SUCCESS {
            lock(&self.seen).devices.insert(device, link);
        }
        // SAFETY: it is using the stream too.
        if unsafe { self.cupti.stream_id(context, named, per_thread.into(), &mut id) } == SUCCESS {
            lock(&self.seen).streams.insert(id, (link, queue, threads::id()));
        }
    }

    pub fn flush(&self) {
        // SAFETY: it calls `take_buffer`, for which we hold no lock.
        unsafe { self.cupti.flush_all(1) };
        self.pass_on(0);
    }

    /// Puts the table of calls in the trace of a link, or without one on standard error.
    pub fn finish(&self, traced: Option<&Link>) {
        self.flush();
        let mut calls: Vec<_> = std::mem::take(&mut lock(&self.seen).calls).into_iter().collect();
        calls.sort_by_key(|(_, (_, time))| std::cmp::Reverse(*time));
        match traced {
            Some(link) => {
                let record = |(name, (calls, time))| Record::Api { client: link.line.tracer.client, name, calls, time };
                link.trace_burst(calls.into_iter().map(record).collect());
            }
            None => say(calls.iter().fold(
                format!("{:<40} {:>10} {:>10}", "runtime API", "calls", "time"),
                |mut table, (name, (calls, time))| {
                    let _ =
                        write!(table, "\n        {:<40} {calls:>10} {:>10}", text::line(name), show_duration(*time));
                    table
                },
            )),
        }
    }

    fn note(&self, seen: &mut Seen, Timed { start, end, correlation, activity }: Timed<'_>) {
        // A forced flush hands over work that has not run, with no times.
        let Some(duration) = end.checked_sub(start).filter(|_| start != 0) else { return };
        let start = start.wrapping_add(self.offset);
        let named =
            |kind, name: &str| Shape { kind, name_hash: name_hash(name), name: name.into(), ..Shape::default() };
        let (place, shape) = match activity {
            Activity::RuntimeCall { name } => {
                let name = name.to_string_lossy();
                let total =
                    seen.calls.entry(name.rsplit_once("_v").map_or(&*name, |(name, _)| name).into()).or_default();
                *total = (total.0 + 1, total.1 + duration);
                return seen.note_call(correlation, start);
            }
            Activity::DriverCall => return seen.note_call(correlation, start),
            Activity::Kernel { place, name, grid, block, shared_memory, registers } => {
                let kernel = named(LaunchKind::Kernel, text::clip(&name.to_string_lossy(), Shape::MAX_NAME));
                (place, Shape { grid, block, shared_memory, registers: registers.into(), ..kernel })
            }
            Activity::Copy { place, bytes } => (place, Shape { bytes, ..named(LaunchKind::Copy, "copy") }),
            Activity::Memset { place, bytes } => (place, Shape { bytes, ..named(LaunchKind::Memset, "memset") }),
        };
        // A graph's kernels may run on streams of the driver's own.
        let elsewhere = || seen.devices.get(&place.device).map(|link| (*link, u32::MAX - place.stream, 0));
        if let Some((link, queue, thread)) = seen.streams.get(&place.stream).copied().or_else(elsewhere) {
            seen.waiting.push(Measured {
                link,
                queue,
                thread,
                correlation,
                shape: Arc::new(shape),
                issued: None,
                start,
                duration,
            });
        }
    }

    /// Traces the work that has waited, in order, except what started within `hold_back` of the latest.
    fn pass_on(&self, hold_back: Nanos) {
        let mut seen = lock(&self.seen);
        let Seen { issued, waiting, .. } = &mut *seen;
        for work in waiting.iter_mut().filter(|work| work.issued.is_none()) {
            work.issued = issued.get(&work.correlation).copied();
        }
        waiting.sort_by_key(|work| work.start);
        let latest = waiting.last().map_or(0, |work| work.start);
        let due = waiting.partition_point(|work| latest - work.start >= hold_back);
        let ready: Vec<_> = waiting.drain(..due.max(waiting.len().saturating_sub(MOST_WAITING))).collect();
        drop(seen);
        for burst in ready.chunk_by(|one, next| std::ptr::eq(one.link, next.link)) {
            burst[0].link.trace_burst(burst.iter().map(Measured::record).collect());
        }
    }
}

unsafe extern "C" fn give_buffer(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    // SAFETY: CUPTI gives three outputs.
    unsafe {
        (*buffer, *size, *most_records) = (Box::into_raw(Box::<Buffer>::new_uninit()).cast(), size_of::<Buffer>(), 0)
    };
}

unsafe extern "C" fn take_buffer(_: usize, _: u32, buffer: *mut u8, size: usize, used: usize) {
    // A profiler that came before us may have left buffers of its own.
    if buffer.is_null() || size != size_of::<Buffer>() {
        return;
    }
    shield(|| {
        let profiler = Profiler::get()?;
        let mut seen = lock(&profiler.seen);
        // SAFETY: CUPTI has completed this buffer, and it is freed only below.
        unsafe { profiler.cupti.activities(buffer, used) }.for_each(|timed| profiler.note(&mut seen, timed));
        drop(seen);
        profiler.pass_on(HOLD_BACK);
        profiler.process.flush_trace().into_iter().for_each(say);
        Some(())
    });
    // SAFETY: `give_buffer` made it.
    drop(unsafe { Box::<std::mem::MaybeUninit<Buffer>>::from_raw(buffer.cast()) });
}
