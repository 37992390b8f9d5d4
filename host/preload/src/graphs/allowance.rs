//! Bounds the GPU memory that twins take, which the application does not know of and may need.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cugate_cuda::{Driver, SUCCESS};

use crate::link::line::Line;

/// In all twins of the process. Each twin counts for at least [`LEAST_NODES`].
const MOST_NODES: usize = 50_000;
const LEAST_NODES: usize = 20;
const LEAST_FREE: usize = 256 << 20;
const NODE_BYTES: u64 = 4 << 10;

static NODES: AtomicUsize = AtomicUsize::new(0);

/// Leave to have one twin, until it is dropped.
pub struct Allowance(usize);

impl Allowance {
    /// For the GPU of the current context.
    pub fn ask(driver: &Driver, line: &Line, nodes: usize) -> Option<Self> {
        let (allowance, mut free) = (Self(nodes.max(LEAST_NODES)), 0);
        let fits = NODES.fetch_add(allowance.0, Relaxed) + allowance.0 <= MOST_NODES
            && (!line.process.ledger.is_strict() || line.account.has_room(allowance.0 as u64 * NODE_BYTES));
        // SAFETY: it only fills the two sizes.
        (fits && unsafe { driver.memory_info(&mut free, &mut 0) } == SUCCESS && free >= LEAST_FREE).then_some(allowance)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        NODES.fetch_sub(self.0, Relaxed);
    }
}
