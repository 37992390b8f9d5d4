//! The driver API as any CUDA program uses it, so that the preloaded library sees these calls like anyone's.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail};
use cugate_core::Nanos;
use cugate_cuda::{Handle, LIBRARY, SUCCESS, Status, device_attribute};
use libloading::Library;

const PTX: &str = concat!(include_str!("spin.ptx"), "\0");
const BLOCK: c_uint = 256;
const STREAM_NON_BLOCKING: c_uint = 1;

/// Calls a driver function. The types are its parameters' in cuda.h.
macro_rules! call {
    ($driver:expr, $name:literal($($argument:expr => $type:ty),*)) => {{
        // SAFETY: the signature is as in cuda.h. Each pointer is to a live local, and each handle came from this
        // driver and is never destroyed.
        let status = unsafe { $driver.0.get::<unsafe extern "C" fn($($type),*) -> Status>($name)?($($argument),*) };
        $driver.check($name, status)
    }};
}

pub struct Driver(&'static Library);

impl Driver {
    pub fn load() -> Result<Self> {
        // SAFETY: the CUDA driver is made to be loaded so, and it is never unloaded.
        let library = unsafe { Library::new(LIBRARY) }.ok().context("libcuda.so.1 cannot be loaded")?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    fn check(&self, function: &str, status: Status) -> Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: as in cuda.h, the function gives a static string, or else null.
        let name = unsafe {
            self.0.get::<unsafe extern "C" fn(Status, &mut *const c_char) -> Status>("cuGetErrorName")?(
                status, &mut name,
            );
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        bail!("{function} failed with {} ({status})", name.to_string_lossy())
    }

    /// The newest CUDA that it supports, as major and minor.
    pub fn version(&self) -> Result<(c_int, c_int)> {
        let mut version = 0;
        call!(self, "cuDriverGetVersion"(&mut version => &mut c_int))?;
        Ok((version / 1000, version % 1000 / 10))
    }

    /// The names of the GPUs. There is at least one.
    pub fn devices(&self) -> Result<Vec<String>> {
        let mut count = 0;
        call!(self, "cuInit"(0 => c_uint))?;
        call!(self, "cuDeviceGetCount"(&mut count => &mut c_int))?;
        let name = |device| {
            let mut name = [0u8; 256];
            call!(self, "cuDeviceGetName"(name.as_mut_ptr() => *mut u8, 255 => c_int, device => c_int))?;
            Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned())
        };
        (0..count.max(1)).map(name).collect()
    }

    /// Loads the kernel on the first GPU.
    pub fn open(self) -> Result<Gpu> {
        let (mut context, mut module, mut spin) = (0, 0, 0);
        call!(self, "cuInit"(0 => c_uint))?;
        call!(self, "cuDevicePrimaryCtxRetain"(&mut context => &mut Handle, 0 => c_int))?;
        call!(self, "cuCtxSetCurrent"(context => Handle))?;
        call!(self, "cuModuleLoadData"(&mut module => &mut Handle, PTX.as_ptr() => *const u8))?;
        call!(self, "cuModuleGetFunction"(
            &mut spin => &mut Handle, module => Handle, c"spin".as_ptr() => *const c_char
        ))?;
        let attribute = |which: c_int| {
            let mut value = 0;
            call!(self, "cuDeviceGetAttribute"(&mut value => &mut c_uint, which => c_int, 0 => c_int)).map(|()| value)
        };
        let each = attribute(device_attribute::THREADS_PER_MULTIPROCESSOR)? / BLOCK;
        let blocks = attribute(device_attribute::MULTIPROCESSORS)? * each;
        Ok(Gpu { driver: self, context, spin, blocks })
    }
}

pub struct Gpu {
    driver: Driver,
    context: Handle,
    spin: Handle,
    /// As many as fill the GPU.
    blocks: c_uint,
}

pub struct Stream(Handle);

impl Gpu {
    /// A stream for the calling thread. As in CUDA, a lower priority goes first.
    pub fn stream(&self, priority: c_int) -> Result<Stream> {
        let mut stream = 0;
        call!(self.driver, "cuCtxSetCurrent"(self.context => Handle))?;
        call!(self.driver, "cuStreamCreateWithPriority"(
            &mut stream => &mut Handle, STREAM_NON_BLOCKING => c_uint, priority => c_int
        ))?;
        Ok(Stream(stream))
    }

    /// Launches kernels that each fill the GPU for this long, and waits for them.
    pub fn run(&self, stream: &Stream, kernels: u32, mut each: Nanos) -> Result<()> {
        let mut arguments = [(&raw mut each).cast::<c_void>()];
        for _ in 0..kernels {
            call!(self.driver, "cuLaunchKernel"(
                self.spin => Handle,
                self.blocks => c_uint, 1 => c_uint, 1 => c_uint,
                BLOCK => c_uint, 1 => c_uint, 1 => c_uint,
                0 => c_uint, stream.0 => Handle,
                arguments.as_mut_ptr() => *mut *mut c_void, null_mut() => *mut *mut c_void
            ))?;
        }
        call!(self.driver, "cuStreamSynchronize"(stream.0 => Handle))
    }
}
