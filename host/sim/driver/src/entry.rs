//! How a call enters the driver, takes its lock, and gives it up to wait.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::driver::Driver;
use crate::engine::Point;
use crate::error::*;
use crate::threads;

pub static DRIVER: OnceLock<Result<Mutex<Driver>>> = OnceLock::new();
/// Set in a child that was forked after `cuInit`, where the lock may be held for ever.
pub static FORKED: AtomicBool = AtomicBool::new(false);
/// Signalled when a point that some thread waits for is reached.
pub static PROGRESS: Condvar = Condvar::new();

/// An exported function, the CUDA version that introduced it, and its address.
pub type Export = (&'static str, i32, *const c_void);

/// Exports each body under all of its names, and lists them in `EXPORTS` for the resolver. A body
/// that opens with `|d|` needs `cuInit` and gets a [`Call`]; one that opens with `||` does not.
macro_rules! api {
    (@run $name:expr, || $($body:tt)+) => {{
        let body = |_: &str| -> $crate::error::Result { $($body)+ };
        body($name)
    }};
    (@run $name:expr, |$call:pat_param| $($body:tt)+) => {
        $crate::entry::call($name, |$call| { $($body)+ })
    };
    ($(fn $($name:ident @ $since:literal),+ : $parameters:tt $body:tt)+) => {
        $($(api! { @export $name $parameters $body })+)+

        pub const EXPORTS: &[$crate::entry::Export] = &[$($((stringify!($name), $since, $name as *const _),)+)+];
    };
    (@export $name:ident $parameters:tt { $($body:tt)+ }) => {
        #[unsafe(no_mangle)]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name $parameters -> i32 {
            // The name keeps the compiler from folding twins into one address.
            api!(@run std::hint::black_box(stringify!($name)), $($body)+).err().map_or(0, |error| error.0)
        }
    };
}

pub fn call(name: &str, body: impl FnOnce(&mut Call) -> Result) -> Result {
    if threads::IN_CALLBACK.get() {
        return Err(NOT_PERMITTED);
    }
    let mut call = Call::enter()?;
    call.per_thread = name.ends_with("_ptsz") || name.ends_with("_ptds");
    body(&mut call)
}

/// The locked driver.
pub struct Call {
    guard: Option<MutexGuard<'static, Driver>>,
    /// Stream 0 means the thread's own default stream.
    pub per_thread: bool,
}

impl Call {
    pub fn enter() -> Result<Self> {
        match DRIVER.get() {
            Some(Ok(driver)) if !FORKED.load(Ordering::Relaxed) => {
                Ok(Self { guard: Some(driver.lock().unwrap_or_else(PoisonError::into_inner)), per_thread: false })
            }
            _ => Err(NOT_INITIALIZED),
        }
    }

    /// Other threads use the driver meanwhile, so handles must be looked up again afterwards.
    pub fn wait(&mut self, point: Point) {
        while !self.reached(point) {
            self.awaited.push(point);
            self.guard = self.guard.take().map(|guard| PROGRESS.wait(guard).unwrap_or_else(PoisonError::into_inner));
        }
    }
}

impl Deref for Call {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.guard.as_ref().expect("the guard is absent only inside `wait`")
    }
}

impl DerefMut for Call {
    fn deref_mut(&mut self) -> &mut Driver {
        self.guard.as_mut().expect("the guard is absent only inside `wait`")
    }
}
