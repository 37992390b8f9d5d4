//! Runs wasmtime on an application's thread, without using its stack or changing its signal and float state.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use corosensei::stack::{DefaultStack, Stack as _};
use wasmtime::{Engine, Result, format_err};

/// Room below the guest's deepest frame, for wasmtime, our host functions and signal handlers.
const HOST_FRAMES: usize = 1 << 20;

/// A stack of our own: wasmtime's limit ignores how small the calling thread's is.
pub struct Stack(DefaultStack);

impl Stack {
    pub fn new(guest_bytes: u64) -> Result<Self> {
        Ok(Self(DefaultStack::new(guest_bytes as usize + HOST_FRAMES)?))
    }

    /// A panic in `body` comes back as an error.
    #[inline]
    pub fn run<T>(&mut self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let _float = float::Defaults::enter();
        self.prepare_thread();
        corosensei::on_stack(&mut self.0, || catch_unwind(AssertUnwindSafe(body))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(format_err!("internal error: {}", message.unwrap_or("a panic")))
        })
    }

    /// On a thread's first call wasmtime replaces its alternate signal stack, even with signal-based
    /// traps off, unless it finds a large one. So we register this stack as one for that moment.
    #[inline]
    fn prepare_thread(&mut self) {
        thread_local!(static PREPARED: Cell<bool> = const { Cell::new(false) });
        if !PREPARED.replace(true) {
            let lent =
                libc::stack_t { ss_sp: (self.0.base().get() - HOST_FRAMES) as _, ss_flags: 0, ss_size: HOST_FRAMES };
            let mut own = MaybeUninit::uninit();
            // SAFETY: nothing is running on the stack, and `own` is used only once it has been filled.
            unsafe {
                if libc::sigaltstack(&lent, own.as_mut_ptr()) == 0 {
                    Engine::tls_eager_initialize();
                    libc::sigaltstack(own.as_ptr(), ptr::null_mut());
                }
            }
        }
    }
}

/// An application may unmask floating-point exceptions, and a guest's `0.0 / 0.0` would then kill it.
mod float {
    use std::arch::asm;

    /// The MXCSR register with every exception masked, and rounding to nearest.
    const DEFAULT: u32 = 0x1f80;
    /// Its bits that only record past exceptions.
    const FLAGS: u32 = 0x3f;

    /// While it lives the thread has the default floating-point environment.
    pub struct Defaults(u32);

    impl Defaults {
        #[inline]
        pub fn enter() -> Self {
            let own = read();
            if own & !FLAGS != DEFAULT {
                write(DEFAULT);
            }
            Self(own)
        }
    }

    impl Drop for Defaults {
        #[inline]
        fn drop(&mut self) {
            if read() != self.0 {
                write(self.0);
            }
        }
    }

    #[inline]
    fn read() -> u32 {
        let mut control = 0;
        // SAFETY: stores four bytes into `control`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut control, options(nostack)) };
        control
    }

    #[inline]
    fn write(control: u32) {
        // SAFETY: the value is the default, or one that this thread had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &control, options(nostack, readonly)) };
    }
}
