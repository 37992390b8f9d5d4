//! One entry of a stream or node of a graph: its time on the GPU, and what it does when it ends.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use cugate_sim_gpu::{Nanos, Occupancy, Op};

use crate::engine::Point;
use crate::table::Handle;
use crate::transfer::{Copy, Fill};

#[derive(Clone)]
pub struct Command {
    /// For the log, like `name` and `argument`. A command with an empty kind is not logged.
    pub kind: &'static str,
    pub name: Option<Arc<str>>,
    pub argument: u64,
    pub op: Op,
    pub effect: Effect,
    /// It is a programmatic dependent launch.
    pub chained: bool,
    /// It takes no room in the stream beyond that of the command before it.
    pub shares_entry: bool,
}

impl Command {
    pub fn new(kind: &'static str, op: Op, effect: Effect) -> Self {
        Self { kind, name: None, argument: 0, op, effect, chained: false, shares_entry: false }
    }

    /// A copy or memset, which runs beside kernels.
    pub fn transfer(kind: &'static str, bytes: usize, bytes_per_nanosecond: u64, effect: Effect) -> Self {
        let duration: Nanos = 1500 + bytes as u64 / bytes_per_nanosecond;
        Self { argument: bytes as u64, ..Self::new(kind, Op::Run { duration, occupancy: Occupancy::NONE }, effect) }
    }

    pub fn host(function: HostFunction) -> Self {
        Self::new("host", Op::Pause, Effect::Host(function))
    }
}

/// `Await`, `Foreign` and `Host` go with [`Op::Pause`].
#[derive(Clone)]
pub enum Effect {
    None,
    Trap,
    Store(Word, u64),
    /// Folds a value into a word so that the order of the folds shows in the result.
    Mix(Word, u64),
    Copy(Arc<Copy>),
    Fill(Arc<Fill>),
    Free(usize),
    Record {
        event: Handle,
        serial: u64,
    },
    Await(Word, Comparison, u64),
    /// Waits for another GPU.
    Foreign(Point),
    Host(HostFunction),
    /// In a graph: becomes a recording of the event, or a wait for it, at each launch.
    RecordNode(Handle),
    WaitNode(Handle),
}

#[derive(Clone, Copy)]
pub enum HostFunction {
    Plain(extern "C" fn(*mut c_void), usize),
    /// From `cuStreamAddCallback`. It also receives the stream and a status.
    Legacy(extern "C" fn(Handle, i32, *mut c_void), Handle, usize),
}

impl HostFunction {
    pub fn call(self) {
        match self {
            Self::Plain(function, data) => function(data as _),
            Self::Legacy(function, stream, data) => function(stream, 0, data as _),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Comparison {
    /// Cyclic, so that a counter may wrap.
    AtLeast,
    Equal,
    And,
    Nor,
}

/// Four or eight bytes that another thread or process may be using.
#[derive(Clone, Copy)]
pub struct Word {
    pub address: usize,
    pub size: usize,
}

impl Word {
    /// # Safety
    /// The word must be mapped and aligned.
    pub unsafe fn load(self) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.size {
                4 => AtomicU32::from_ptr(self.address as _).load(SeqCst).into(),
                _ => AtomicU64::from_ptr(self.address as _).load(SeqCst),
            }
        }
    }

    /// # Safety
    /// The word must be mapped for writing, and aligned.
    pub unsafe fn store(self, value: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.size {
                4 => AtomicU32::from_ptr(self.address as _).store(value as u32, SeqCst),
                _ => AtomicU64::from_ptr(self.address as _).store(value, SeqCst),
            }
        }
    }

    pub fn satisfies(self, found: u64, comparison: Comparison, value: u64) -> bool {
        let unused = 64 - 8 * self.size;
        match comparison {
            Comparison::AtLeast => (found.wrapping_sub(value) << unused) as i64 >= 0,
            Comparison::Equal => found == value,
            Comparison::And => found & value != 0,
            Comparison::Nor => !(found | value) << unused != 0,
        }
    }
}
