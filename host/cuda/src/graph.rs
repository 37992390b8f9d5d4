//! The driver's types and constants for graphs, as `cuda.h` lays them out.

use std::ffi::{c_int, c_uint};

use crate::types::{DevicePointer, Handle};

/// `CUgraphNodeType`.
pub mod node_type {
    pub const KERNEL: i32 = 0;
    pub const COPY: i32 = 1;
    pub const MEMSET: i32 = 2;
    pub const HOST: i32 = 3;
    pub const CHILD: i32 = 4;
    pub const EMPTY: i32 = 5;
    pub const SEMAPHORE_WAIT: i32 = 9;
    pub const ALLOCATION: i32 = 10;
    pub const MEMORY_OPERATIONS: i32 = 12;
}

/// Of `CUgraphInstantiate_flags`.
pub const INSTANTIATE_AND_UPLOAD: u64 = 2;
pub const INSTANTIATE_FOR_DEVICE: u64 = 4;

/// Of `CUkernelNodeAttrID`.
pub const DEVICE_UPDATABLE: c_int = 13;

/// `CUgraphEdgeData`. Zero is an ordinary edge, which waits for the whole of a node.
pub type EdgeData = u64;

/// `CUgraphNodeParams`, with the first field of a child graph's parameters.
#[repr(C)]
pub struct NodeParameters {
    pub kind: c_int,
    reserved: [c_int; 3],
    pub child: Handle,
    rest: [u64; 29],
}

impl NodeParameters {
    /// The node gets a copy of the graph.
    pub fn of_child(child: Handle) -> Self {
        Self { kind: node_type::CHILD, reserved: [0; 3], child, rest: [0; 29] }
    }
}

/// `CUstreamBatchMemOpParams`, as a wait for a word of 32 bits.
#[repr(C)]
pub struct WaitOperation {
    operation: c_int,
    word: DevicePointer,
    value: u64,
    flags: c_uint,
    rest: [u64; 2],
}

impl WaitOperation {
    pub fn new(word: DevicePointer, value: u32, flags: c_uint) -> Self {
        Self { operation: 1, word, value: value.into(), flags, rest: [0; 2] }
    }
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[repr(C)]
pub struct MemoryOperations<'a> {
    pub context: Handle,
    pub count: c_uint,
    pub operations: &'a WaitOperation,
    pub flags: c_uint,
}

const _: () = assert!(size_of::<NodeParameters>() == 256 && size_of::<WaitOperation>() == 48);
