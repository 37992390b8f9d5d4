//! The memory that all processes of one job share: its counters, its cap, and who holds how much device memory.
//!
//! Any of them may make it, and it lasts while one of them lives. So the cap needs neither an arbiter nor `cugate run`,
//! and the counters outlive a killed process.

mod account;
mod file;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cugate_core::cap::Cap;

pub use self::account::Account;
pub use self::file::Address;
use self::file::{PROCESSES, RUNNER};
use crate::descriptor::Descriptor;
use crate::mapping::{self, Atomics, Mapping};

const SHARDS: usize = 32;
const GPUS: usize = 16;
const REVISIONS: usize = 16;

#[derive(Clone, Copy)]
pub enum Counter {
    Kernels,
    Graphs,
    Copies,
    Memsets,
    Held,
    Gates,
    GpuTime,
    Reloads,
    PolicyFaults,
    WatchdogHits,
    /// Processes that used CUDA.
    Processes,
    CuptiFailures,
    UngatedGraphs,
    /// Times that a strict cap had no measurement to go by.
    Estimates,
    /// Times that a process could not write to the job's trace.
    TraceFailures,
}

/// Threads count in different shards, so that they do not contend.
#[repr(C, align(128))]
struct Shard([AtomicU64; 16]);

#[repr(C)]
struct Gpu {
    /// A hash of its UUID, or zero while the entry is unused.
    identity: AtomicU64,
    refusals: AtomicU64,
    /// What the latest context took, under a strict cap.
    context: AtomicU64,
}

#[repr(C)]
struct Layout {
    shards: [Shard; SHARDS],
    /// Each revision of the cap has its own entry, so that a process which is late with an old one does no harm.
    revision: AtomicU32,
    caps: [[AtomicU64; 2]; REVISIONS],
    gpus: [Gpu; GPUS],
    /// One past the last row ever taken.
    rows_used: AtomicU64,
    /// Bytes by process and GPU.
    rows: [[AtomicU64; GPUS]; PROCESSES],
}

// SAFETY: every field is an atomic integer, or made of them.
unsafe impl Atomics for Layout {}

impl Layout {
    fn write_cap(&self, cap: Cap) {
        let entry = self.caps[cap.revision as usize % REVISIONS].iter();
        entry.zip(cap.to_words()).for_each(|(word, value)| word.store(value, SeqCst));
        self.revision.fetch_max(cap.revision, SeqCst);
    }
}

/// What a process does in its job.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// `cugate run`.
    Runner,
    Client,
}

pub struct Ledger {
    layout: Mapping<Layout>,
    /// A second opening of the file, with no locks, since a forked child inherits it.
    spare: Descriptor,
    address: Option<Address>,
    /// One that this process has locked, or else [`RUNNER`], which has no accounts.
    row: usize,
    /// What this process's own variables ask for.
    own_cap: Cap,
}

impl Ledger {
    /// How the name of each one's file begins.
    pub const NAME: &str = "cugate-job";

    /// Joins the job, which starts with this cap if it has no process yet.
    pub fn join(address: &Address, part: Part, cap: Cap) -> io::Result<Self> {
        let start = |file: &File| Mapping::<Layout>::open_own(file).map(|layout| layout.write_cap(cap));
        let (file, row) = address.enter(part == Part::Runner, size_of::<Layout>(), start)?;
        Ok(Self::map(&file, Some(address), row, cap)?.with_clean_row())
    }

    /// A ledger that others can join only through [`Self::path`], and only if it has an address.
    pub fn unlisted(address: Option<&Address>, part: Part, cap: Cap) -> io::Result<Self> {
        let file = mapping::sealed_file(address.map_or(Self::NAME, Address::name), size_of::<Layout>())?;
        let ledger = Self::map(&file, address, file::take_row(&file, part == Part::Runner)?, cap)?;
        ledger.layout.write_cap(cap);
        Ok(ledger.with_clean_row())
    }

    /// For reading the accounts of a job that has some process, without becoming one of them.
    pub fn watch(address: &Address, cap: Cap) -> Option<Self> {
        Self::map(&address.find()?, Some(address), RUNNER, cap).ok()
    }

    /// The mapping keeps the file's locks, and is not inherited.
    fn map(file: &File, address: Option<&Address>, row: usize, own_cap: Cap) -> io::Result<Self> {
        let spare = Descriptor::adopt(file::reopen(file)?.into())?;
        Ok(Self { layout: Mapping::open_own(file)?, spare, address: address.cloned(), row, own_cap })
    }

    fn with_clean_row(self) -> Self {
        if let Some(row) = self.layout.rows.get(self.row) {
            row.iter().for_each(|bytes| bytes.store(0, SeqCst));
            self.layout.rows_used.fetch_max(self.row as u64 + 1, SeqCst);
        }
        self
    }

    /// Leads to the ledger while this process lives, even once a cleaner has deleted its file.
    pub fn path(&self) -> io::Result<PathBuf> {
        file::path_for_others(&self.spare.get().ok_or(io::ErrorKind::NotFound)?)
    }

    fn reopen(&self) -> Option<File> {
        self.spare.get().and_then(|spare| file::reopen(&spare).ok()).or_else(|| self.address.as_ref()?.find())
    }

    pub fn has_runner(&self) -> bool {
        self.reopen().is_some_and(|file| file::is_taken(&file, RUNNER..RUNNER + 1))
    }

    /// Deletes the file if this is the job's last process.
    pub fn leave(&self) {
        self.address.iter().zip(self.reopen()).for_each(|(address, file)| address.remove_if_last(&file, self.row));
    }

    /// The job's.
    #[inline]
    pub fn cap(&self) -> Cap {
        let revision = self.layout.revision.load(SeqCst);
        let words = self.layout.caps[revision as usize % REVISIONS].each_ref().map(|word| word.load(SeqCst));
        Cap::from_words(words, revision)
    }

    /// Until the job's cap is changed, a process's own variables can tighten it for that process.
    #[inline]
    fn caps_in_force(&self) -> [Cap; 2] {
        let cap = self.cap();
        [cap, if cap.revision == 0 { self.own_cap } else { cap }]
    }

    /// In bytes, on a GPU of this many.
    #[inline]
    pub fn cap_on(&self, gpu: u64) -> Option<u64> {
        self.caps_in_force().into_iter().filter_map(|cap| Some(cap.size?.bytes(gpu))).min()
    }

    /// The job's, or this process's own if the job has never had one.
    pub fn cap_to_claim(&self) -> Cap {
        let [job, own] = self.caps_in_force();
        if job.size.is_some() { job } else { own }
    }

    #[inline]
    pub fn is_strict(&self) -> bool {
        let [job, own] = self.caps_in_force();
        (job.strict || own.strict) && (job.size.is_some() || own.size.is_some())
    }

    /// Takes a cap from the arbiter, if it is newer.
    pub fn take_cap(&self, cap: Cap) {
        if cap.revision > self.cap().revision {
            self.layout.write_cap(cap);
        }
    }

    pub fn add(&self, thread: u32, counter: Counter, amount: u64) {
        self.layout.shards[thread as usize % SHARDS].0[counter as usize].fetch_add(amount, Relaxed);
    }

    /// Counts something, and says whether it is the first time in the job.
    pub fn is_first(&self, counter: Counter) -> bool {
        self.layout.shards[0].0[counter as usize].fetch_add(1, Relaxed) == 0
    }

    /// For something that every process sees, and that should count once.
    pub fn raise(&self, counter: Counter, to: u64) {
        self.layout.shards[0].0[counter as usize].fetch_max(to, Relaxed);
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.layout.shards.iter().fold(0, |sum, shard| sum.saturating_add(shard.0[counter as usize].load(Relaxed)))
    }

    /// This process's account on a GPU of this many bytes. GPUs past the sixteenth share the last.
    pub fn account(&self, uuid: [u8; 16], size: u64) -> Account<'_> {
        let uuid = u128::from_le_bytes(uuid);
        let hash = (uuid as u64 ^ ((uuid >> 64) as u64).rotate_left(29)).max(1);
        let claim =
            |gpu: &Gpu| gpu.identity.compare_exchange(0, hash, SeqCst, SeqCst).err().is_none_or(|had| had == hash);
        Account::new(self, self.layout.gpus.iter().position(claim).unwrap_or(GPUS - 1), size)
    }

    #[inline]
    fn rows(&self) -> &[[AtomicU64; GPUS]] {
        &self.layout.rows[..PROCESSES.min(self.layout.rows_used.load(SeqCst) as usize)]
    }

    /// Clears the rows of processes that have ended.
    fn sweep(&self) {
        let holds = |bytes: &[AtomicU64; GPUS]| bytes.iter().any(|bytes| bytes.load(SeqCst) != 0);
        let mut others =
            self.rows().iter().enumerate().filter(|(row, bytes)| *row != self.row && holds(bytes)).peekable();
        let Some(file) = others.peek().and_then(|_| self.reopen()) else { return };
        for (_, bytes) in others.filter(|(row, _)| file::try_lock(&file, *row..row + 1)) {
            bytes.iter().for_each(|bytes| bytes.store(0, SeqCst));
        }
        file::unlock(&file);
    }
}
