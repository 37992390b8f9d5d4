//! A launch as its call describes it. Launches with one signature are expected to take the same time.

use std::ffi::CStr;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cugate_core::{LaunchKind, Shape, name_hash, text};
use cugate_cuda::{Driver, Handle, Ordinal, SUCCESS, function_attribute};

#[derive(Clone, Copy, Default, Eq)]
pub struct Signature {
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

/// Equal handles imply equal kinds and labels.
impl PartialEq for Signature {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let shape = |of: &Self| (of.handle, of.grid, of.block, of.shared_memory, of.bytes);
        shape(self) == shape(other)
    }
}

impl Hash for Signature {
    /// Only what usually differs, since this runs at every launch.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_usize(self.handle);
        hasher.write_u64(
            u64::from(self.grid[0]) << 32 ^ u64::from(self.grid[1]) << 16 ^ u64::from(self.grid[2]) ^ self.bytes,
        );
    }
}

impl Signature {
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
    #[inline]
    pub fn class(self) -> Self {
        let coarse = self.bytes.max(1).ilog2().saturating_sub(3);
        Self { bytes: self.bytes >> coarse << coarse, ..self }
    }

    /// Asks the driver for what only a policy or a trace needs. Call it while the application is launching this.
    pub fn shape(self, driver: &Driver, device: Ordinal) -> Shape {
        let Self { kind, handle, label, grid, block, shared_memory, bytes } = self;
        let function = (kind == LaunchKind::Kernel).then(|| function(driver, device, handle));
        let (name, static_shared, registers) = function.unwrap_or((label.into(), 0, 0));
        let shared_memory = shared_memory.saturating_add(static_shared);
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
