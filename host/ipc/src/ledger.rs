//! The memory that all processes of one job share: its counters, and who holds how much device memory.
//!
//! `cugate run` keeps the file, and its processes open it through `/proc`. So the memory cap needs no
//! arbiter, the counters outlive a killed process, and nothing is left on disk.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::mapping::{Atomics, Mapping};

const SHARDS: usize = 32;
const GPUS: usize = 16;
const PROCESSES: usize = 1024;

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
}

/// Threads count in different shards, so that they do not contend.
#[repr(C, align(128))]
struct Shard([AtomicU64; 16]);

#[repr(C)]
struct Layout {
    shards: [Shard; SHARDS],
    /// A hash of each GPU's UUID, in order of first use.
    gpus: [AtomicU64; GPUS],
    /// One past the last row ever taken.
    rows_used: AtomicU64,
    /// Bytes by process and GPU. A process owns a row by a lock on that byte of the file, which the
    /// kernel drops however the process ends. Nobody ever waits for one.
    rows: [[AtomicU64; GPUS]; PROCESSES],
}

// SAFETY: every field is an atomic integer, or made of them.
unsafe impl Atomics for Layout {}

pub struct Ledger {
    layout: Mapping<Layout>,
    /// The job's key and the ledger's path, unless it is this process's alone.
    origin: Option<(String, PathBuf)>,
    row: usize,
}

fn file_name(job: &str) -> String {
    format!("cugate-job-{job}")
}

fn open(job: &str, path: &Path) -> io::Result<File> {
    // Once `cugate run` has ended, its process id can be anybody's.
    if fs::read_link(path)? != Path::new(&format!("/memfd:{} (deleted)", file_name(job))) {
        return Err(io::ErrorKind::NotFound.into());
    }
    File::options().read(true).write(true).open(path)
}

/// Takes a row unless another open file has it. It is held while this file is open or mapped.
fn try_lock(file: &File, row: usize) -> bool {
    let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
    let lock = libc::flock { l_type, l_whence, l_start: row as i64, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and this command takes a pointer to a `flock`.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) == 0 }
}

impl Ledger {
    /// A new ledger. Others can join it at [`Self::path`] for as long as the file is kept.
    pub fn create(job: &str) -> io::Result<(Self, File)> {
        let (layout, file) = Mapping::<Layout>::create(&file_name(job))?;
        Ok((Self { layout, origin: None, row: 0 }, file))
    }

    pub fn path(file: &File) -> io::Result<PathBuf> {
        // As this `/proc` numbers us, which `getpid` does not in a new PID namespace.
        Ok(fs::canonicalize("/proc/self")?.join(format!("fd/{}", file.as_raw_fd())))
    }

    pub fn join(job: &str, path: &Path) -> io::Result<Self> {
        let file = open(job, path)?;
        let layout = Mapping::<Layout>::open(&file)?;
        let row = (0..PROCESSES).find(|&row| try_lock(&file, row));
        let row = row.ok_or_else(|| io::Error::other(format!("the job has over {PROCESSES} processes on GPUs")))?;
        layout.rows[row].iter().for_each(|bytes| bytes.store(0, SeqCst));
        layout.rows_used.fetch_max(row as u64 + 1, SeqCst);
        Ok(Self { layout, origin: Some((job.into(), path.into())), row })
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

    /// This process's account on a GPU. GPUs past the sixteenth share the last.
    pub fn account(&self, uuid: [u8; 16]) -> Account<'_> {
        let uuid = u128::from_le_bytes(uuid);
        let hash = (uuid as u64 ^ ((uuid >> 64) as u64).rotate_left(29)).max(1);
        let claim = |gpu: &AtomicU64| gpu.compare_exchange(0, hash, SeqCst, SeqCst).err().is_none_or(|had| had == hash);
        Account { ledger: self, gpu: self.layout.gpus.iter().position(claim).unwrap_or(GPUS - 1) }
    }

    fn other_rows(&self) -> impl Iterator<Item = (usize, &[AtomicU64; GPUS])> {
        let used = self.layout.rows_used.load(SeqCst) as usize;
        self.layout.rows.iter().enumerate().take(used).filter(|(row, _)| *row != self.row)
    }

    /// Clears the rows of processes that have ended.
    fn sweep(&self) {
        for (row, bytes) in self.other_rows().filter(|(_, bytes)| bytes.iter().any(|bytes| bytes.load(SeqCst) != 0)) {
            let file = self.origin.as_ref().and_then(|(job, path)| open(job, path).ok());
            if file.as_ref().is_some_and(|file| try_lock(file, row)) {
                bytes.iter().for_each(|bytes| bytes.store(0, SeqCst));
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Account<'a> {
    ledger: &'a Ledger,
    gpu: usize,
}

impl Account<'_> {
    fn cell(&self) -> &AtomicU64 {
        &self.ledger.layout.rows[self.ledger.row][self.gpu]
    }

    pub fn own(&self) -> u64 {
        self.cell().load(SeqCst)
    }

    fn sum(&self) -> u64 {
        self.ledger.other_rows().fold(self.own(), |sum, (_, row)| sum.saturating_add(row[self.gpu].load(SeqCst)))
    }

    /// What the job's living processes hold.
    pub fn job(&self) -> u64 {
        self.ledger.sweep();
        self.sum()
    }

    /// Adds the bytes unless that takes the job past the cap. It checks again after adding, so that
    /// two processes can never both slip under it.
    pub fn charge(&self, bytes: u64, cap: Option<u64>) -> bool {
        let over = |used: u64| cap.is_some_and(|cap| used.saturating_add(bytes) > cap);
        if cap.is_some() && over(self.sum()) && over(self.job()) {
            return false;
        }
        self.cell().fetch_add(bytes, SeqCst);
        let fits = cap.is_none_or(|cap| self.sum() <= cap);
        if !fits {
            self.refund(bytes);
        }
        fits
    }

    pub fn refund(&self, bytes: u64) {
        self.cell().fetch_sub(bytes, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CAP: u64 = 1000;

    /// Each ledger that joins has an open file of its own, and so stands for a process.
    struct Job(File);

    impl Job {
        fn new() -> Self {
            Self(Ledger::create("key").unwrap().1)
        }

        fn process(&self) -> Ledger {
            Ledger::join("key", &Ledger::path(&self.0).unwrap()).unwrap()
        }
    }

    fn gpu(index: usize) -> [u8; 16] {
        (index as u128 + 1).to_le_bytes()
    }

    #[derive(Clone, Debug)]
    enum Step {
        Charge(u64),
        RefundHalf,
        /// The process ends without refunding, and another may start later.
        End,
    }

    fn steps() -> impl Strategy<Value = Vec<(usize, usize, Step)>> {
        let step =
            prop_oneof![4 => (0..CAP / 2).prop_map(Step::Charge), 1 => Just(Step::RefundHalf), 1 => Just(Step::End)];
        prop::collection::vec((0..3usize, 0..2usize, step), 0..60)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_charge_succeeds_just_when_the_living_processes_leave_room(steps in steps()) {
            let (job, mut processes, mut held) = (Job::new(), [const { None }; 3], [[0; 2]; 3]);
            let total = |held: &[[u64; 2]], on: usize| held.iter().map(|bytes| bytes[on]).sum::<u64>();
            for (index, on, step) in steps {
                let account = processes[index].get_or_insert_with(|| job.process()).account(gpu(on));
                prop_assert_eq!(account.own(), held[index][on]);
                match step {
                    Step::Charge(bytes) => {
                        let fits = total(&held, on) + bytes <= CAP;
                        prop_assert_eq!(account.charge(bytes, Some(CAP)), fits);
                        held[index][on] += if fits { bytes } else { 0 };
                    }
                    Step::RefundHalf => {
                        account.refund(held[index][on] / 2);
                        held[index][on] -= held[index][on] / 2;
                        prop_assert_eq!(account.job(), total(&held, on));
                    }
                    Step::End => (processes[index], held[index]) = (None, [0; 2]),
                }
            }
        }
    }

    #[test]
    fn processes_that_charge_at_once_never_pass_the_cap() {
        let (job, granted) = (Job::new(), AtomicU64::new(0));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let ledger = job.process();
                    let account = ledger.account(gpu(0));
                    for _ in (0..2000).filter(|_| account.charge(CAP, Some(CAP))) {
                        assert_eq!(granted.fetch_add(1, SeqCst), 0);
                        granted.fetch_sub(1, SeqCst);
                        account.refund(CAP);
                    }
                    assert_eq!(account.own(), 0);
                });
            }
        });
    }

    #[test]
    fn a_huge_charge_does_not_wrap_around_the_cap() {
        let (ledger, _) = Ledger::create("key").unwrap();
        let account = ledger.account(gpu(0));
        assert!(account.charge(2, Some(CAP)) && !account.charge(u64::MAX, Some(CAP)) && account.charge(CAP, None));
        assert_eq!(account.job(), CAP + 2);
    }

    #[test]
    fn gpus_past_the_last_account_share_it() {
        let (ledger, _) = Ledger::create("key").unwrap();
        assert!((0..GPUS + 2).all(|index| ledger.account(gpu(index)).charge(1, None)));
        assert_eq!([0, GPUS - 2, GPUS - 1, GPUS + 1].map(|index| ledger.account(gpu(index)).own()), [1, 1, 3, 3]);
    }

    #[test]
    fn counters_add_up_over_threads_and_outlive_their_process() {
        let job = Job::new();
        for first in [true, false] {
            let ledger = job.process();
            (0..100).for_each(|thread| ledger.add(thread, Counter::Kernels, 2));
            ledger.raise(Counter::Reloads, if first { 3 } else { 2 });
            assert_eq!(ledger.is_first(Counter::CuptiFailures), first);
        }
        let totals = [Counter::Kernels, Counter::Graphs, Counter::Reloads].map(|counter| job.process().total(counter));
        assert_eq!(totals, [400, 0, 3]);
    }

    #[test]
    fn a_path_that_leads_to_another_jobs_ledger_is_refused() {
        let job = Job::new();
        let joined = Ledger::join("other", &Ledger::path(&job.0).unwrap());
        assert!(joined.is_err_and(|error| error.kind() == io::ErrorKind::NotFound));
    }
}
