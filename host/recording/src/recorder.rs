//! Gathers the steps of any number of policies in memory. It does no I/O.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use cugate_core::Policy;

use crate::frame::{Block, StretchId};
use crate::lock;
use crate::tape::Recorded;

/// The most bytes that wait to be written.
const CAPACITY: usize = 32 << 20;
/// A block ends once it is this long, which is about the most that a cut in the file takes with it.
const BLOCK: usize = 4 << 10;
/// How many of the last blocks are searched for one to add to.
const SEARCH: usize = 64;
const FLUSH_PERIOD: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Batch {
    pub blocks: Vec<Block>,
    /// Inputs for which there was no room.
    pub dropped: u64,
    has_fault: bool,
}

#[derive(Default)]
struct Shared {
    batch: Mutex<Batch>,
    faulted: Condvar,
    waiting: AtomicUsize,
    instances: AtomicU64,
    breaks: AtomicU64,
}

#[derive(Clone)]
pub struct Recorder {
    source: u64,
    /// The bytes after which a stretch ends.
    pub(crate) stretch: u64,
    pub(crate) is_patient: bool,
    shared: Arc<Shared>,
}

impl Recorder {
    /// `size` is the bound on the file.
    pub(crate) fn new(source: u64, size: u64) -> Self {
        Self { source, stretch: (size / 64).min(1 << 20), is_patient: false, shared: Arc::default() }
    }

    /// The same recorder, for policies in virtual time. They wait for the disk, where others would lose steps.
    pub fn patient(self) -> Self {
        Self { is_patient: true, ..self }
    }

    /// The same policy, with each of its instances recorded.
    pub fn wrap(&self, policy: Box<dyn Policy>) -> Box<dyn Policy> {
        Box::new(Recorded::new(policy, self.clone()))
    }

    /// Returns when it is time to flush. A fault makes that now, since the process may not outlive it for long.
    pub fn wait(&self) {
        drop(self.shared.faulted.wait_timeout_while(lock(&self.shared.batch), FLUSH_PERIOD, |batch| !batch.has_fault));
    }

    fn blocks<'a>(&self, batch: &'a mut Batch, faulted: bool) -> &'a mut Vec<Block> {
        if faulted {
            batch.has_fault = true;
            self.shared.faulted.notify_all();
        }
        &mut batch.blocks
    }

    pub(crate) fn first_stretch(&self) -> StretchId {
        StretchId { source: self.source, serial: self.shared.instances.fetch_add(1, Relaxed), before: 0 }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.shared.waiting.load(Relaxed) >= CAPACITY
    }

    /// Makes every instance begin a new stretch, because its present one may have lost a block.
    pub(crate) fn break_off(&self) {
        self.shared.breaks.fetch_add(1, Relaxed);
    }

    pub(crate) fn breaks(&self) -> u64 {
        self.shared.breaks.load(Relaxed)
    }

    #[inline]
    pub(crate) fn add_step(&self, stretch: StretchId, offset: u64, bytes: &[u8], faulted: bool) {
        let batch = &mut lock(&self.shared.batch);
        let blocks = self.blocks(batch, faulted);
        self.shared.waiting.fetch_add(bytes.len(), Relaxed);
        let last = blocks.iter_mut().rev().take(SEARCH).find(|block| block.stretch == stretch);
        match last.filter(|block| block.bytes.len() < BLOCK) {
            Some(block) => {
                block.bytes.extend_from_slice(bytes);
                (block.inputs, block.faulted) = (block.inputs + 1, faulted);
            }
            None => blocks.push(Block { stretch, offset, inputs: 1, faulted, bytes: bytes.into() }),
        }
    }

    pub(crate) fn add_block(&self, block: Block) {
        if self.is_full() {
            return self.drop_inputs(block.inputs);
        }
        let batch = &mut lock(&self.shared.batch);
        self.shared.waiting.fetch_add(block.bytes.len(), Relaxed);
        self.blocks(batch, block.faulted).push(block);
    }

    pub(crate) fn drop_inputs(&self, count: u64) {
        lock(&self.shared.batch).dropped += count;
    }

    pub(crate) fn take(&self) -> Batch {
        let batch = &mut *lock(&self.shared.batch);
        self.shared.waiting.store(0, Relaxed);
        mem::take(batch)
    }
}
