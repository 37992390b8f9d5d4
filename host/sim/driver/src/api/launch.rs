//! Kernel and host function launches, and the few kernels whose names give them a meaning.

use std::ffi::c_void;

use cugate_sim_gpu::Op;

use super::device::{MAX_BLOCK, MAX_GRID, MAX_THREADS};
use super::module::{LOCAL_MEMORY, MAX_DYNAMIC_SHARED, REGISTERS};
use super::*;
use crate::command::{Command, Comparison, Effect, HostFunction, Word};
use crate::driver::SPEC;

pub type PlainFunction = Option<extern "C" fn(*mut c_void)>;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
}

impl Shape {
    fn blocks(self) -> u64 {
        self.grid.iter().map(|&size| u64::from(size)).product()
    }

    fn threads(self) -> u32 {
        self.block.iter().product()
    }

    /// How many of its blocks the device holds at once.
    fn wave(self) -> u64 {
        u64::from(SPEC.resident_blocks(self.threads(), self.shared, REGISTERS).max(1) * SPEC.multiprocessors)
    }
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`, which is also all that a launch says of its kernel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Kernel {
    pub function: Handle,
    shape: Shape,
    parameters: In<In<u64>>,
    extra: In<usize>,
}

impl Kernel {
    /// The arguments of the kernels that we read are all eight bytes long.
    fn argument(self, index: usize) -> Result<u64> {
        const BUFFER_POINTER: usize = 1;
        if self.extra.is_null() {
            return self.parameters.at(index)?.get();
        }
        let mut key = 0;
        while self.extra.at(key)? != BUFFER_POINTER {
            ensure(self.extra.at(key)? != 0, INVALID_VALUE)?;
            key += 2;
        }
        self.extra.cast::<In<u64>>().at(key + 1)?.at(index)
    }

    pub fn command(self, d: &Call) -> Result<Command> {
        let (function, shape) = (d.functions.get(self.function)?, self.shape);
        let within =
            |sizes: [u32; 3], most: [u32; 3]| sizes.iter().zip(most).all(|(size, most)| (1..=most).contains(size));
        ensure(within(shape.grid, MAX_GRID) && within(shape.block, MAX_BLOCK), INVALID_VALUE)?;
        ensure(shape.threads() <= MAX_THREADS, INVALID_VALUE)?;
        ensure(shape.shared <= function.attributes[MAX_DYNAMIC_SHARED] as u32, INVALID_VALUE)?;
        ensure(self.parameters.is_null() || self.extra.is_null(), INVALID_VALUE)?;
        let occupancy = SPEC.occupancy(shape.blocks(), shape.threads(), shape.shared, REGISTERS);
        let run = |duration| Op::Run { duration, occupancy };
        let by_shape = run(shape.blocks().div_ceil(shape.wave()).saturating_add(1).saturating_mul(1500));
        let word = || self.argument(0).map(|address| Word { address: address as usize, size: 8 });
        let (op, effect, argument) = match &*function.name {
            "spin" => (run(self.argument(0)?), Effect::None, self.argument(0)?),
            "trap" | "cugate_trap" => (by_shape, Effect::Trap, 0),
            "cugate_mix" => (run(self.argument(2)?), Effect::Mix(word()?, self.argument(1)?), self.argument(1)?),
            "cugate_await" => (Op::Pause, Effect::Await(word()?, Comparison::And, u64::MAX), 0),
            "cugate_raise" => (by_shape, Effect::Store(word()?, 1), 0),
            _ => (by_shape, Effect::None, 0),
        };
        Ok(Command { name: Some(function.name.clone()), argument, ..Command::new("kernel", op, effect) })
    }

    fn launch(self, d: &mut Call, stream: Handle, manner: Manner) -> Result {
        let stream = d.stream(stream)?;
        if let Some(context) = d.functions.get(self.function)?.context {
            d.context_or_current(0)?;
            ensure(context == d.streams.get(stream)?.context, INVALID_HANDLE)?;
        }
        let command = Command { chained: manner == Manner::Chained, ..self.command(d)? };
        ensure(
            manner != Manner::Cooperative || self.shape.blocks() <= self.shape.wave(),
            COOPERATIVE_LAUNCH_TOO_LARGE,
        )?;
        let (context, stack) =
            (d.streams.get(stream)?.context, d.functions.get(self.function)?.attributes[LOCAL_MEMORY] as usize);
        if stack > d.contexts.get(context)?.limits[0] {
            d.resize_stacks(context, stack)?;
        }
        d.submit(stream, [command])
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Plain,
    Cooperative,
    Chained,
}

/// `CUlaunchConfig`. Of its attributes, only that for programmatic dependent launch has an effect.
#[repr(C)]
#[derive(Clone, Copy)]
struct Config {
    shape: Shape,
    stream: Handle,
    /// Each is an id, padding and a value.
    attributes: In<[u32; 18]>,
    count: u32,
}

pub fn host_command(function: PlainFunction, data: usize) -> Result<Command> {
    Ok(Command::host(HostFunction::Plain(function.ok_or(INVALID_VALUE)?, data)))
}

api! {
    fn cuLaunchKernel @4000, cuLaunchKernel_ptsz @7000: (
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32,
        stream: Handle, parameters: In<In<u64>>, extra: In<usize>,
    ) { |d|
        let shape = Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared };
        Kernel { function, shape, parameters, extra }.launch(d, stream, Manner::Plain)
    }
    fn cuLaunchKernelEx @11060, cuLaunchKernelEx_ptsz @11060:
        (config: In<Config>, function: Handle, parameters: In<In<u64>>, extra: In<usize>) { |d|
        const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
        let Config { shape, stream, attributes, count } = config.get()?;
        let chained = attributes.list(count as usize)?.iter().any(|it| it[0] == PROGRAMMATIC_STREAM_SERIALIZATION && it[2] != 0);
        Kernel { function, shape, parameters, extra }.launch(d, stream, if chained { Manner::Chained } else { Manner::Plain })
    }
    fn cuLaunchCooperativeKernel @9000, cuLaunchCooperativeKernel_ptsz @9000: (
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared: u32,
        stream: Handle, parameters: In<In<u64>>,
    ) { |d|
        let shape = Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared };
        Kernel { function, shape, parameters, extra: In::NULL }.launch(d, stream, Manner::Cooperative)
    }
    fn cuLaunchHostFunc @10000, cuLaunchHostFunc_ptsz @10000: (stream: Handle, function: PlainFunction, data: usize) { |d|
        d.submit(stream, [host_command(function, data)?])
    }
    fn cuLaunchHostFunc_v2 @13010, cuLaunchHostFunc_v2_ptsz @13010:
        (stream: Handle, function: PlainFunction, data: usize, mode: u32) { |d|
        ensure(mode <= 1, INVALID_VALUE)?;
        d.submit(stream, [host_command(function, data)?])
    }
    fn cuStreamAddCallback @5000, cuStreamAddCallback_ptsz @7000:
        (stream: Handle, function: Option<extern "C" fn(Handle, i32, *mut c_void)>, data: usize, flags: u32) { |d|
        let function = function.filter(|_| flags == 0).ok_or(INVALID_VALUE)?;
        let own = d.stream(stream)?;
        d.forbid_capture(own)?;
        d.submit(own, [Command::host(HostFunction::Legacy(function, stream, data))])
    }
}
