//! What NVML says that this process takes on a GPU, and what is free there.

use std::ffi::CString;
use std::sync::Mutex;

use cugate_cuda::nvml::{INSUFFICIENT_SIZE, Memory, Nvml, ProcessInfo, UNINITIALIZED};
use cugate_cuda::{Handle, SUCCESS, Status};

use crate::process::guard::{self, lock};
use crate::process::once::Once;
use crate::process::threads;

static NVML: Once<Option<Nvml>> = Once::new();
/// Held during a reading. False once the process is exiting.
static USABLE: Mutex<bool> = Mutex::new(true);

/// Registered after NVML's own handlers, it runs before them.
extern "C" fn at_exit() {
    guard::shield(|| threads::briefly(|| USABLE.try_lock().map(|mut usable| *usable = false).ok()));
}

/// Call before taking any lock: it needs the dynamic loader's, which a constructor that uses CUDA holds.
pub fn prepare() {
    // SAFETY: `init` takes nothing, and the handler is in this library, which is never unloaded.
    let start = || Nvml::load().filter(|nvml| unsafe { nvml.init() == SUCCESS && libc::atexit(at_exit) == 0 });
    NVML.get_or_set_up(|| threads::on_large_stack(start).ok()?);
}

fn own_entry(list: impl Fn(&mut u32, *mut ProcessInfo) -> Status) -> Option<u64> {
    let mut entries = vec![ProcessInfo::default(); 64];
    let mut count = entries.len() as u32;
    let mut status = list(&mut count, entries.as_mut_ptr());
    if status == INSUFFICIENT_SIZE {
        count = count.checked_mul(2)?;
        entries.resize(count as usize, ProcessInfo::default());
        status = list(&mut count, entries.as_mut_ptr());
    }
    let mut own = entries.iter().take(count as usize).filter(|entry| entry.pid == std::process::id());
    let only = own.next().filter(|_| status == SUCCESS && own.next().is_none());
    only.map(|entry| entry.bytes).filter(|bytes| *bytes != u64::MAX)
}

fn read<T>(uuid: &str, reading: impl FnOnce(&Nvml, Handle) -> Option<T>) -> Option<T> {
    let (nvml, uuid, mut device) = (NVML.get()?.as_ref()?, CString::new(uuid).ok()?, 0);
    let _usable = Some(lock(&USABLE)).filter(|usable| **usable)?;
    // SAFETY: the name is terminated.
    let read = || unsafe {
        // The application may have shut it down more often than it started it.
        if nvml.device_by_uuid(uuid.as_ptr(), &mut device) == UNINITIALIZED && nvml.init() == SUCCESS {
            nvml.device_by_uuid(uuid.as_ptr(), &mut device);
        }
        (device != 0).then(|| reading(nvml, device))?
    };
    threads::on_large_stack(read).ok()?
}

/// Nothing while the process has no context there, or if the driver knows it by the id of another PID namespace.
pub fn own_use(uuid: &str) -> Option<u64> {
    // SAFETY: each list is as long as its count.
    read(uuid, |nvml, device| unsafe {
        own_entry(|count, list| nvml.processes(device, count, list))
            .or_else(|| own_entry(|count, list| nvml.mps_processes(device, count, list)))
    })
}

/// For a process that has no context to ask with.
pub fn free(uuid: &str) -> Option<u64> {
    prepare();
    let mut memory = Memory::default();
    // SAFETY: it only fills the sizes.
    read(uuid, |nvml, device| (unsafe { nvml.memory(device, &mut memory) } == SUCCESS).then_some(memory.free))
}
