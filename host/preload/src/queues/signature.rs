//! A launch as its call describes it. Launches with one signature are expected to take the same time.

use std::ffi::CStr;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cugate_core::{LaunchKind, Shape, name_hash, text};
use cugate_cuda::{Driver, Handle, LaunchConfig, Ordinal, SUCCESS, function_attribute};

/// It is built, hashed and compared at every launch, so it is laid out in whole words and never copied there.
#[derive(Clone, Copy, Default, Eq)]
pub struct Signature {
    pub kind: LaunchKind,
    /// The function or graph, or else the address of the label.
    pub handle: Handle,
    /// Zero until the launch's queue is known.
    pub context: Handle,
    /// The grid's size above the block's, in each dimension.
    dimensions: [u64; 3],
    /// A kernel's dynamic shared memory, or else the bytes, rounded down by up to an eighth.
    size: u64,
    /// Exact, and no part of its identity.
    pub bytes: u64,
    /// It may start before its predecessor ends. No part of its identity either.
    pub chained: bool,
    /// The name, unless the driver knows it.
    label: &'static str,
}

/// Equal handles imply equal kinds and labels.
impl PartialEq for Signature {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let ([x, y, z], [other_x, other_y, other_z]) = (self.dimensions, other.dimensions);
        self.handle == other.handle
            && x == other_x
            && self.size == other.size
            && y == other_y
            && self.context == other.context
            && z == other_z
    }
}

impl Hash for Signature {
    /// Only what usually differs.
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let [x, y, z] = self.dimensions;
        hasher.write_usize(self.handle);
        hasher.write_u64(x ^ y >> 16 ^ z >> 24 ^ self.size);
    }
}

impl Signature {
    #[inline]
    pub fn kernel(handle: Handle, grid: [u32; 3], block: [u32; 3], shared_memory: u32) -> Self {
        let dimensions = [0, 1, 2].map(|axis| u64::from(grid[axis]) << 32 | u64::from(block[axis]));
        Self { kind: LaunchKind::Kernel, handle, dimensions, size: shared_memory.into(), ..Self::default() }
    }

    /// # Safety
    /// The configuration is one that the application is passing to the driver.
    #[inline]
    pub unsafe fn configured(handle: Handle, config: &LaunchConfig) -> Self {
        // SAFETY: passed on to the caller.
        let chained = unsafe { config.is_chained() };
        Self { chained, ..Self::kernel(handle, config.grid, config.block, config.shared_memory) }
    }

    pub fn graph(handle: Handle) -> Self {
        Self { kind: LaunchKind::Graph, handle, label: "graph", ..Self::default() }
    }

    pub fn copy(label: &'static str, bytes: usize) -> Self {
        let (bytes, coarse) = (bytes as u64, bytes.max(1).ilog2().saturating_sub(3));
        let (handle, size) = (label.as_ptr() as Handle, bytes >> coarse << coarse);
        Self { kind: LaunchKind::Copy, handle, label, size, bytes, ..Self::default() }
    }

    pub fn memset(element: usize, width: usize, height: usize) -> Self {
        Self { kind: LaunchKind::Memset, ..Self::copy("memset", element.saturating_mul(width).saturating_mul(height)) }
    }

    /// Asks the driver for what only a policy or a trace needs. Call it while the application is launching this.
    pub fn shape(&self, driver: &Driver, device: Ordinal) -> Shape {
        let &Self { kind, handle, label, dimensions, size, bytes, .. } = self;
        let (name, shared_memory, registers) = if kind == LaunchKind::Kernel {
            let (name, static_shared, registers) = function(driver, device, handle);
            (name, static_shared.saturating_add(size as u32), registers)
        } else {
            (label.into(), 0, 0)
        };
        let (grid, block) = (dimensions.map(|both| (both >> 32) as u32), dimensions.map(|both| both as u32));
        Shape { kind, name_hash: name_hash(&name), name, grid, block, shared_memory, registers, bytes }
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
