//! Turns on one GPU among processes: a ticket queue in a mapped file, changed only by
//! compare-and-swap. A turn expires, so a process that is killed or stopped blocks nobody.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use cugate_sim_gpu::Nanos;
use memmap2::MmapMut;
use rustix::thread::futex;

use crate::driver::SPEC;

/// A turn that has not been passed on this long after its start may be taken away.
const EXPIRY: Nanos = SPEC.slice + 3_000_000;
/// A holder that releases late sets the start of the next turn back by at most this much.
const BACKDATING: Nanos = 1_000_000;
/// How often a process far back in the queue looks for an expired turn.
const RECHECK: Nanos = 25_000_000;
const TICKETS: u64 = 1 << 12;
const MICROS: u64 = 1 << 40;

#[repr(C)]
struct Page {
    queue: AtomicU64,
    last_holder: AtomicU64,
    bells: [AtomicU32; TICKETS as usize],
}

/// The GPU is free when `serving == next`.
#[derive(Clone, Copy)]
struct Queue {
    serving: u64,
    next: u64,
    start: Nanos,
}

impl Queue {
    /// The word has only the low bits of the start. One that seems to lie ahead, as in a file from
    /// before a reboot, counts as long past.
    fn unpack(word: u64, now: Nanos) -> Self {
        let horizon = (now + EXPIRY) / 1000;
        let start = horizon.saturating_sub(horizon.wrapping_sub(word) % MICROS) * 1000;
        Self { serving: word >> 52, next: (word >> 40) % TICKETS, start }
    }

    fn pack(self) -> u64 {
        (self.serving % TICKETS) << 52 | (self.next % TICKETS) << 40 | (self.start.div_ceil(1000) % MICROS)
    }

    fn ahead_of(self, ticket: u64) -> u64 {
        ticket.wrapping_sub(self.serving) % TICKETS
    }
}

/// A futex and a value read from it earlier, so that a ring since then ends a wait at once.
#[derive(Clone, Copy)]
pub struct Bell {
    pub word: &'static AtomicU32,
    pub seen: u32,
}

impl Bell {
    pub fn of(word: &'static AtomicU32) -> Self {
        Self { word, seen: word.load(SeqCst) }
    }

    pub fn ring(self) {
        self.word.fetch_add(1, SeqCst);
        _ = futex::wake(self.word, futex::Flags::empty(), i32::MAX as u32);
    }

    /// May return early.
    pub fn wait(self, timeout: Option<Nanos>) {
        let timeout = timeout.and_then(|nanos| std::time::Duration::from_nanos(nanos).try_into().ok());
        _ = futex::wait(self.word, futex::Flags::empty(), self.seen, timeout.as_ref());
    }
}

#[derive(Clone, Copy)]
pub enum Turn {
    None,
    Waiting { ticket: u64, bell: Bell, recheck: Nanos },
    Held { ticket: u64, start: Nanos, end: Nanos },
}

pub struct Lease {
    page: &'static Page,
    identity: u64,
    pub turn: Turn,
}

impl Lease {
    /// Without a folder the queue is private to this process.
    pub fn open(folder: Option<&Path>, gpu: usize, now: Nanos) -> io::Result<Self> {
        let map = match folder {
            None => MmapMut::map_anon(size_of::<Page>())?,
            Some(folder) => {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                let path = folder.join(format!("simulated-gpu-{gpu}.v1"));
                let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
                // The folder's permissions decide who shares the GPU. This fails if another user made the file,
                // who has then set the mode already.
                _ = file.set_permissions(Permissions::from_mode(0o666));
                cugate_quiet::without_signals(|| file.set_len(size_of::<Page>() as u64))?;
                // SAFETY: the contents are only ever used as atomics, for which any bytes are valid.
                unsafe { MmapMut::map_mut(&file)? }
            }
        };
        // SAFETY: the mapping is page-aligned, as large as a `Page`, and never unmapped.
        let page = unsafe { &*std::mem::ManuallyDrop::new(map).as_mut_ptr().cast::<Page>() };
        Ok(Self { page, identity: now ^ u64::from(std::process::id()) << 40, turn: Turn::None })
    }

    fn read(&self, now: Nanos) -> (u64, Queue) {
        let word = self.page.queue.load(SeqCst);
        (word, Queue::unpack(word, now))
    }

    fn swap(&self, word: u64, queue: Queue) -> bool {
        self.page.queue.compare_exchange(word, queue.pack(), SeqCst, SeqCst).is_ok()
    }

    fn bell(&self, ticket: u64) -> Bell {
        Bell::of(&self.page.bells[(ticket % TICKETS) as usize])
    }

    /// Queues for the GPU, with work that has been ready `since`. Returns the turn, once it is ours.
    pub fn claim(&mut self, since: Nanos, now: Nanos) -> Option<(Nanos, Nanos)> {
        let mut ticket = match self.turn {
            Turn::Held { start, end, .. } => return Some((start, end)),
            Turn::Waiting { ticket, .. } => Some(ticket),
            Turn::None => None,
        };
        loop {
            let bell = self.bell(ticket.unwrap_or(0));
            let (word, queue) = self.read(now);
            let Some(mine) = ticket.filter(|&ticket| queue.ahead_of(ticket) < queue.ahead_of(queue.next)) else {
                let start = if queue.serving == queue.next { queue.start.max(since) } else { queue.start };
                ticket = self.swap(word, Queue { next: queue.next + 1, start, ..queue }).then_some(queue.next);
                continue;
            };
            let ahead = queue.ahead_of(mine);
            let expired = (now.saturating_sub(queue.start) / EXPIRY).min(ahead);
            if ahead == 0 {
                let switches = ![0, self.identity].contains(&self.page.last_holder.load(SeqCst));
                let start = queue.start.max(since) + if switches { SPEC.switch } else { 0 };
                if self.swap(word, Queue { start, ..queue }) {
                    self.page.last_holder.store(self.identity, SeqCst);
                    self.turn = Turn::Held { ticket: mine, start, end: start + SPEC.slice };
                    return Some((start, start + SPEC.slice));
                }
            } else if expired == 0 {
                self.turn =
                    Turn::Waiting { ticket: mine, bell, recheck: (queue.start + ahead * EXPIRY).min(now + RECHECK) };
                return None;
            } else if self.swap(word, Queue { serving: queue.serving + expired, start: now, ..queue }) {
                self.bell(queue.serving + expired).ring();
            }
        }
    }

    /// Ends our turn as of `at`, and wakes the next in line. A ticket still waiting is left to expire.
    pub fn release(&mut self, at: Nanos, now: Nanos) {
        let Turn::Held { ticket, .. } = std::mem::replace(&mut self.turn, Turn::None) else { return };
        loop {
            let (word, queue) = self.read(now);
            let others = queue.ahead_of(queue.next) > 1;
            let start = if others { at.max(now.saturating_sub(BACKDATING)) } else { at };
            if queue.serving != ticket || queue.serving == queue.next {
                return;
            }
            if self.swap(word, Queue { serving: ticket + 1, start, ..queue }) {
                if others {
                    self.bell(ticket + 1).ring();
                }
                return;
            }
        }
    }
}
