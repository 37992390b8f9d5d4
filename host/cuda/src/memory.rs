//! The driver's types and constants for memory, as `cuda.h` lays them out.

use std::ffi::{c_int, c_uint};

use crate::types::{DevicePointer, Ordinal};

pub const GRAPHS_RESERVED_NOW: c_int = 2;

/// `CUmemPool_attribute`.
pub mod pool_attribute {
    pub const RELEASE_THRESHOLD: i32 = 4;
    pub const RESERVED_NOW: i32 = 5;
    /// What is reserved, now and at the most, and the same for what is used.
    pub const FIGURES: [i32; 4] = [RESERVED_NOW, 6, 7, 8];
}

/// `CUpointer_attribute`.
pub mod pointer_attribute {
    pub const CONTEXT: i32 = 1;
    pub const MEMORY_TYPE: i32 = 2;
    pub const DEVICE_POINTER: i32 = 3;
    pub const HOST_POINTER: i32 = 4;
    pub const SYNC_MEMOPS: i32 = 6;
    pub const BUFFER_ID: i32 = 7;
    pub const DEVICE_ORDINAL: i32 = 9;
    pub const RANGE_START: i32 = 11;
    pub const RANGE_SIZE: i32 = 12;
    pub const POOL: i32 = 17;
    pub const MAPPING_SIZE: i32 = 18;
    pub const MAPPING_START: i32 = 19;
    /// A value of [`MEMORY_TYPE`].
    pub const DEVICE_MEMORY: u32 = 2;
}

/// Of `CUmemLocationType`.
const DEVICE: c_int = 1;
const HOST: c_int = 2;
const HOST_NUMA: c_int = 3;
/// Of `CUmemAllocationType`.
const PINNED: c_int = 1;

/// `CUlimit`.
pub mod limit {
    pub const STACK: i32 = 0;
    pub const PRINTF_BUFFER: i32 = 1;
    pub const HEAP: i32 = 2;
}

/// `CUmemLocation`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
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
#[derive(Clone, Copy)]
pub struct AllocationProperties {
    kind: c_int,
    handle_types: c_int,
    location: Location,
}

impl AllocationProperties {
    pub fn place(&self) -> Place {
        self.location.place(self.kind)
    }

    /// The GPU, if it is ordinary memory of a whole one.
    fn ordinary_on(&self) -> Option<Ordinal> {
        (self.kind == PINNED && self.location.kind == DEVICE).then_some(self.location.id)
    }
}

/// `CUmemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PhysicalProperties {
    pub common: AllocationProperties,
    windows: usize,
    compression: u8,
    for_rdma: u8,
    usage: u16,
    reserved: [u8; 4],
}

impl PhysicalProperties {
    pub const ON_HOST: Self = Self::at(HOST, 0);

    const fn at(kind: c_int, id: c_int) -> Self {
        let common = AllocationProperties { kind: PINNED, handle_types: 0, location: Location { kind, id } };
        Self { common, windows: 0, compression: 0, for_rdma: 0, usage: 0, reserved: [0; 4] }
    }

    pub fn on_device(device: Ordinal) -> Self {
        Self::at(DEVICE, device)
    }

    pub fn on_node(node: c_int) -> Self {
        Self::at(HOST_NUMA, node)
    }

    /// The GPU, if host memory could stand in for this.
    pub fn movable_on(&self) -> Option<Ordinal> {
        self.common.ordinary_on().filter(|_| self.compression == 0 && self.usage == 0)
    }
}

/// The leading fields of `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    pub common: AllocationProperties,
    windows: usize,
    max_size: usize,
    usage: u16,
}

impl PoolProperties {
    /// Whether it is a pool like a GPU's default one: not for other processes, and without a size of its own.
    pub fn is_ordinary(&self) -> bool {
        self.common.ordinary_on().is_some() && self.common.handle_types == 0 && self.max_size == 0 && self.usage == 0
    }
}

/// `CUmemAccessDesc`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct Access {
    pub location: Location,
    /// Zero is no access.
    pub flags: c_int,
}

impl Access {
    pub fn full(device: Ordinal) -> Self {
        Self { location: Location { kind: DEVICE, id: device }, flags: 3 }
    }

    /// The GPU that it gives some access.
    pub fn user(&self) -> Option<Ordinal> {
        (self.location.kind == DEVICE && self.flags != 0).then_some(self.location.id)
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

const _: () =
    assert!(size_of::<AllocationNode>() == 120 && size_of::<Array>() == 40 && size_of::<PhysicalProperties>() == 32);
