//! Every function of NVML that we hook: those that say how much memory a GPU has.

use std::ffi::{CStr, c_char};

use cugate_core::cap::View;
use cugate_cuda::nvml::{Attributes, LIBRARY, Memory, MemoryV2, Nvml, UNINITIALIZED};
use cugate_cuda::{Handle, SUCCESS, Status};

use super::symbol::Library;
use crate::process::job::Job;

static NVML: Library = Library::new(LIBRARY, "nvml", UNINITIALIZED).needing_no_session();

hooks! { NVML, |call, call_with, name| {}
    nvmlDeviceGetMemoryInfo | nvmlDeviceGetConfComputeProtectedMemoryUsage: (device: Handle, it: *mut Memory)
        => show(device, call, |view| {
            let View { total, used, free } = view((*it).total, (*it).free);
            *it = Memory { total, used, free };
        });
    nvmlDeviceGetMemoryInfo_v2: (device: Handle, it: *mut MemoryV2)
        => show(device, call, |view| {
            let (View { total, used, free }, it) = (view((*it).total, (*it).free), &mut *it);
            (it.total, it.reserved, it.used, it.free) = (total, 0, used, free);
        });
    nvmlDeviceGetAttributes | nvmlDeviceGetAttributes_v2: (device: Handle, it: *mut Attributes)
        => show(device, call, |view| (*it).mebibytes = view((*it).mebibytes << 20, 0).total >> 20);
    nvmlDeviceGetConfComputeMemSizeInfo: (device: Handle, kibibytes: *mut [u64; 2])
        => show(device, call, |view| *kibibytes = (*kibibytes).map(|size| view(size << 10, 0).total >> 10));
}

/// The GPU's UUID and size, as CUDA gives them.
fn identify(device: Handle) -> Option<([u8; 16], u64)> {
    let (nvml, mut text) = (Nvml::load()?, [0u8; 96]);
    let (mut memory, mut older) = (MemoryV2::default(), Memory::default());
    // SAFETY: the application has just used the handle, and the calls only fill their outputs.
    let size = unsafe {
        nvml.device_uuid(device, text.as_mut_ptr().cast::<c_char>(), text.len() as u32 - 1);
        match nvml.memory_v2(device, &mut memory) {
            SUCCESS => memory.total.saturating_sub(memory.reserved),
            _ => (nvml.memory(device, &mut older) == SUCCESS).then_some(older.total)?,
        }
    };
    let digits = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.split_once('-')?.1.replace('-', "");
    Some((u128::from_str_radix(&digits, 16).ok()?.to_be_bytes(), size))
}

/// Under a cap, and if the call succeeds, `rewrite` is given what turns a real total and free amount into the job's.
fn show(device: Handle, call: &dyn Fn() -> Status, rewrite: impl FnOnce(&dyn Fn(u64, u64) -> View)) -> Status {
    let status = call();
    if let Some(ledger) = (status == SUCCESS).then(Job::glance).flatten()
        && let Some(account) = identify(device).map(|(uuid, size)| ledger.account(uuid, size))
        && let Some(cap) = account.cap()
    {
        rewrite(&|total, free| View::new(cap, account.job(), total, free));
    }
    status
}
