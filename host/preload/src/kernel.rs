//! One kind of work at one launch shape, and what we have learned of it.

use std::ffi::CStr;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use cugate_core::{LaunchKind, Nanos, Shape, name_hash, text};
use cugate_cuda::{Driver, Handle, Ordinal, SUCCESS, function_attribute};

use crate::durations::Durations;
use crate::guard::lock;

/// Until an interval has come back.
const UNTIMED_AT_FIRST: u32 = 8;

/// A launch, as its call describes it.
#[derive(Clone, Copy, Default, Eq)]
pub struct Work {
    pub kind: LaunchKind,
    /// The function or graph, or else the address of the label.
    pub handle: Handle,
    /// The name, unless the driver knows it.
    label: &'static str,
    grid: [u32; 3],
    block: [u32; 3],
    shared_memory: u32,
    pub bytes: u64,
}

/// The handle stands for the kind and the label.
impl PartialEq for Work {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let shape = |work: &Self| (work.handle, work.grid, work.block, work.shared_memory, work.bytes);
        shape(self) == shape(other)
    }
}

impl Hash for Work {
    /// Only what usually differs, since this runs at every launch.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_usize(self.handle);
        hasher.write_u64(
            u64::from(self.grid[0]) << 32 ^ u64::from(self.grid[1]) << 16 ^ u64::from(self.grid[2]) ^ self.bytes,
        );
    }
}

impl Work {
    pub fn kernel(handle: Handle, grid: [u32; 3], block: [u32; 3], shared_memory: u32) -> Self {
        Self { kind: LaunchKind::Kernel, handle, grid, block, shared_memory, ..Self::default() }
    }

    pub fn graph(handle: Handle) -> Self {
        Self { kind: LaunchKind::Graph, handle, label: "graph", ..Self::default() }
    }

    pub fn copy(label: &'static str, bytes: usize) -> Self {
        Self { kind: LaunchKind::Copy, handle: label.as_ptr() as Handle, label, bytes: bytes as u64, ..Self::default() }
    }

    pub fn memset(element: usize, width: usize, height: usize) -> Self {
        Self { kind: LaunchKind::Memset, ..Self::copy("memset", element.saturating_mul(width).saturating_mul(height)) }
    }

    /// Sizes within an eighth of each other share what is learned.
    pub fn class(self) -> Self {
        let coarse = self.bytes.max(1).ilog2().saturating_sub(3);
        Self { bytes: self.bytes >> coarse << coarse, ..self }
    }
}

pub struct Kernel {
    work: Work,
    /// Its handle may now mean something else.
    pub stale: AtomicBool,
    estimate: AtomicU64,
    untimed: AtomicU32,
    durations: Mutex<Durations>,
    shape: OnceLock<Arc<Shape>>,
}

impl Kernel {
    pub fn new(work: Work) -> Self {
        Self {
            work,
            stale: false.into(),
            estimate: 0.into(),
            untimed: UNTIMED_AT_FIRST.into(),
            durations: Mutex::default(),
            shape: OnceLock::new(),
        }
    }

    pub fn kind(&self) -> LaunchKind {
        self.work.kind
    }

    /// Zero until it has been measured.
    pub fn estimate(&self) -> Nanos {
        self.estimate.load(Relaxed)
    }

    /// Gives the GPU time in the interval.
    pub fn measured(&self, interval: Nanos, peers: u32) -> Nanos {
        let learned = lock(&self.durations).add(interval, peers);
        self.estimate.store(learned.estimate, Relaxed);
        self.untimed.store(learned.untimed, Relaxed);
        learned.own
    }

    /// About how many of its launches can go untimed in a row.
    pub fn untimed(&self) -> u32 {
        self.untimed.load(Relaxed)
    }

    /// Asks the driver, once, for what only a policy or a trace needs. Call it where the work is launched.
    pub fn describe(&self, driver: &Driver, device: Ordinal) {
        self.shape.get_or_init(|| {
            let Work { kind, handle, label, grid, block, shared_memory, bytes } = self.work;
            let function = (kind == LaunchKind::Kernel).then(|| function(driver, device, handle));
            let (name, static_shared, registers) = function.unwrap_or((label.into(), 0, 0));
            let shared_memory = shared_memory.saturating_add(static_shared);
            Arc::new(Shape { kind, name_hash: name_hash(&name), name, grid, block, shared_memory, registers, bytes })
        });
    }

    /// The shape of one launch, once described.
    pub fn shape(&self, bytes: u64) -> Option<Arc<Shape>> {
        let shape = self.shape.get()?;
        Some(if shape.bytes == bytes { shape.clone() } else { Arc::new(Shape { bytes, ..Shape::clone(shape) }) })
    }
}

/// The name, static shared memory and registers of a `CUfunction` or a `CUkernel`; a launch takes either.
fn function(driver: &Driver, device: Ordinal, handle: Handle) -> (Arc<str>, u32, u32) {
    let mut name = std::ptr::null();
    // SAFETY: the application is launching this handle, each call refuses the other kind of handle, and
    // a name that the driver returns is terminated.
    unsafe {
        let named =
            driver.function_name(&mut name, handle) == SUCCESS || driver.kernel_name(&mut name, handle) == SUCCESS;
        let name = if named && !name.is_null() { CStr::from_ptr(name).to_string_lossy() } else { "kernel".into() };
        let attribute = |which| {
            let mut value = 0;
            if driver.function_attribute(&mut value, which, handle) != SUCCESS {
                driver.kernel_attribute(&mut value, which, handle, device);
            }
            value as u32
        };
        let shared_memory = attribute(function_attribute::STATIC_SHARED_MEMORY);
        (text::clip(&name, Shape::MAX_NAME).into(), shared_memory, attribute(function_attribute::REGISTERS))
    }
}
