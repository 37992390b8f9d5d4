//! The driver's types and constants for memory, as `cuda.h` lays them out.

use std::ffi::{c_int, c_uint};

use crate::types::{DevicePointer, Ordinal};

pub const POOL_RESERVED_NOW: c_int = 5;
pub const GRAPHS_RESERVED_NOW: c_int = 2;

/// `CUlimit`.
pub mod limit {
    pub const STACK: i32 = 0;
    pub const PRINTF_BUFFER: i32 = 1;
    pub const HEAP: i32 = 2;
}

/// `CUmemLocation`.
#[repr(C)]
pub struct Location {
    kind: c_int,
    id: c_int,
}

/// Whose memory an allocation takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Host,
    Device(Ordinal),
    /// It moves to the GPU that uses it, whatever place it prefers.
    Managed(Option<Ordinal>),
}

impl Location {
    /// For memory of this `CUmemAllocationType`.
    pub fn place(&self, allocation_kind: c_int) -> Place {
        const DEVICE: c_int = 1;
        const LOCALITY_DOMAIN: c_int = 6;
        const MANAGED: c_int = 2;
        let device = match self.kind {
            DEVICE => Some(self.id),
            // Only the first byte is the device's.
            LOCALITY_DOMAIN => Some(self.id & 0xff),
            _ => None,
        };
        if allocation_kind == MANAGED { Place::Managed(device) } else { device.map_or(Place::Host, Place::Device) }
    }
}

/// The leading fields of `CUmemAllocationProp`, and of `CUmemPoolProps`.
#[repr(C)]
pub struct AllocationProperties {
    kind: c_int,
    handle_types: c_int,
    location: Location,
}

impl AllocationProperties {
    pub fn place(&self) -> Place {
        self.location.place(self.kind)
    }
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
pub struct AllocationNode {
    pub properties: AllocationProperties,
    pool_and_access: [u64; 11],
    pub bytes: usize,
    pub address: DevicePointer,
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
pub struct FlatArray {
    width: usize,
    height: usize,
    format: c_int,
    channels: c_uint,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`. A dimension that the array lacks is zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Array {
    pub extent: [usize; 3],
    pub format: c_int,
    pub channels: c_uint,
    pub flags: c_uint,
}

impl From<&FlatArray> for Array {
    fn from(&FlatArray { width, height, format, channels }: &FlatArray) -> Self {
        Self { extent: [width, height, 0], format, channels, flags: 0 }
    }
}

const _: () = assert!(size_of::<AllocationNode>() == 120 && size_of::<Array>() == 40);
