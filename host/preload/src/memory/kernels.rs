//! Under a strict cap: the first launch of a kernel, at which the driver loads its code and may enlarge every stack.

use std::sync::Mutex;

use cugate_cuda::function_attribute::LOCAL_MEMORY;
use cugate_cuda::memory::limit;
use cugate_cuda::{Driver, Handle, SUCCESS, Status};
use rustc_hash::FxHashSet;

use super::budget::Budget;
use crate::device::capture::relaxed;
use crate::process::guard::lock;

/// Those that have been launched, with their contexts.
#[derive(Default)]
pub struct Kernels(Mutex<FxHashSet<(Handle, Handle)>>);

/// How far `wanted` is above a limit of the current context.
pub fn above_limit(driver: &Driver, which: i32, wanted: usize) -> i64 {
    let mut value = 0;
    // SAFETY: it only fills the value.
    let status = relaxed(driver, || unsafe { driver.context_limit(&mut value, which) });
    if status == SUCCESS { wanted.checked_signed_diff(value).unwrap_or(isize::MAX) as i64 } else { 0 }
}

/// Loads a function or a library's kernel, and gives the stack that it needs.
fn load(driver: &Driver, kernel: Handle) -> usize {
    let (mut function, mut bytes) = (kernel, 0);
    // SAFETY: the application is launching it. Each call refuses a handle of the other kind, and only fills its output.
    relaxed(driver, || unsafe {
        if driver.function_attribute(&mut bytes, LOCAL_MEMORY, function) != SUCCESS
            && driver.kernel_function(&mut function, kernel) == SUCCESS
        {
            driver.function_attribute(&mut bytes, LOCAL_MEMORY, function);
        }
    });
    bytes.max(0) as usize
}

impl Kernels {
    pub fn has_launched(&self, context: Handle, kernel: Handle) -> bool {
        lock(&self.0).contains(&(context, kernel))
    }

    /// After which their handles may be others', or their stacks gone.
    pub fn forget_all(&self) {
        lock(&self.0).clear();
    }

    /// `context` is the current one, and `owner` has its memory.
    pub fn launch_first(
        &self,
        budget: &Budget,
        [context, owner]: [Handle; 2],
        kernel: Handle,
        call: &dyn Fn() -> Status,
    ) -> Status {
        if !budget.tolerates_more() {
            return budget.refuse(0);
        }
        let mut stack = 0;
        let loaded = budget.watch(owner, 0, || {
            stack = load(budget.driver, kernel);
            SUCCESS
        });
        if let Some(code) = loaded.ok().filter(|_| !budget.tolerates_more()) {
            return budget.refuse(code);
        }
        // A policy may hold the launch for long, while other jobs change what is free.
        let status = match above_limit(budget.driver, limit::STACK, stack) {
            ..=0 => call(),
            growth => budget.watch(owner, budget.stacks(growth), call).err().unwrap_or(SUCCESS),
        };
        lock(&self.0).extend((status == SUCCESS).then_some((context, kernel)));
        status
    }
}
