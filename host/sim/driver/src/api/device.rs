//! Devices and their attributes.

use std::ffi::c_char;

use cugate_sim_card::{NAME, uuid};

use super::*;
use crate::driver::SPEC;

pub const MAX_THREADS: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub const SHARED_MEMORY: u32 = 49_152;
pub const SHARED_MEMORY_OPT_IN: u32 = 232_448;

/// Under MIG the device is an instance, which has a UUID apart from its GPU's.
fn instance_uuid(index: usize) -> Result<[u8; 16]> {
    Ok(uuid(index, super::init::number("CUGATE_SIM_MIG", 0..=1, 0)? == 1))
}

fn bus_id(index: usize) -> String {
    format!("0000:{:02X}:00.0", index + 1)
}

fn index(d: &Call, device: i32) -> Result<usize> {
    Ok(d.gpus[d.ordinal(device)?].index)
}

/// By `CUdevice_attribute`.
fn attribute(which: usize, index: usize) -> Result<u32> {
    Ok(match which {
        1 => MAX_THREADS,
        2..=4 => MAX_BLOCK[which - 2],
        5..=7 => MAX_GRID[which - 5],
        8 => SHARED_MEMORY,
        9 => 65_536,           // constant memory
        10 => 32,              // warp size
        11 => i32::MAX as u32, // pitch
        12 | 82 => SPEC.registers_per_multiprocessor,
        13 => 1_980_000, // clock in kHz
        14 => 512,       // texture alignment
        16 => SPEC.multiprocessors,
        33 => index as u32 + 1, // PCI bus
        36 => 2_619_000,        // memory clock in kHz
        37 => 5120,             // memory bus width
        38 => 50 << 20,         // L2 cache
        39 => SPEC.threads_per_multiprocessor,
        40 => 3, // copy engines
        75 => 9, // major compute capability
        81 => SPEC.shared_memory_per_multiprocessor,
        97 => SHARED_MEMORY_OPT_IN,
        106 => SPEC.blocks_per_multiprocessor,
        111 => 1024, // reserved shared memory
        133 if super::init::version()? < 12030 => return Err(INVALID_VALUE),
        133 => super::init::under_mps()?.into(),
        // Overlap, mapped, registered, managed and virtual memory, pools, priorities, preemption,
        // cooperative launch and stream memory operations.
        15 | 19 | 31 | 32 | 41 | 78..=80 | 83 | 89..=91 | 95 | 99 | 102 | 113 | 115 | 122 | 123 | 141 | 145 => 1,
        _ if (1..=147).contains(&which) => 0,
        _ => return Err(INVALID_VALUE),
    })
}

api! {
    fn cuDeviceGetCount @2000: (out: Out<i32>) { |d| out.set(d.gpus.len() as i32) }
    fn cuDeviceGet @2000: (out: Out<i32>, ordinal: i32) { |d| out.set(d.ordinal(ordinal)? as i32) }
    fn cuDeviceGetName @2000: (out: Out<u8>, capacity: i32, device: i32) { |d|
        d.ordinal(device)?;
        out.set_text(NAME, capacity)
    }
    fn cuDeviceGetUuid @9020: (out: Out<[u8; 16]>, device: i32) { |d| out.set(uuid(index(d, device)?, false)) }
    fn cuDeviceGetUuid_v2 @11040: (out: Out<[u8; 16]>, device: i32) { |d| out.set(instance_uuid(index(d, device)?)?) }
    fn cuDeviceTotalMem @2000: (out: Out<u32>, device: i32) { |d| d.ordinal(device).and_then(|_| out.set(u32::MAX)) }
    fn cuDeviceTotalMem_v2 @3020: (out: Out<u64>, device: i32) { |d| out.set(d.gpus[d.ordinal(device)?].usage.size) }
    fn cuDeviceGetAttribute @2000: (out: Out<u32>, which: u32, device: i32) { |d|
        out.set(attribute(which as usize, index(d, device)?)?)
    }
    fn cuDeviceComputeCapability @2000: (major: Out<u32>, minor: Out<u32>, device: i32) { |d|
        major.set(attribute(75, index(d, device)?)?)?;
        minor.set(attribute(76, index(d, device)?)?)
    }
    fn cuDeviceGetPCIBusId @4010: (out: Out<u8>, capacity: i32, device: i32) { |d|
        out.set_text(&bus_id(index(d, device)?), capacity)
    }
    fn cuDeviceGetByPCIBusId @4010: (out: Out<i32>, id: In<c_char>) { |d|
        let id = id.text()?.to_string_lossy();
        out.set(d.gpus.iter().position(|gpu| bus_id(gpu.index).eq_ignore_ascii_case(&id)).ok_or(INVALID_DEVICE)? as i32)
    }
    fn cuDeviceCanAccessPeer @4000: (out: Out<i32>, device: i32, peer: i32) { |d|
        out.set((d.ordinal(device)? != d.ordinal(peer)?).into())
    }
}
