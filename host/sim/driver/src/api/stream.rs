//! Streams and stream memory operations.

use std::sync::LazyLock;

use cugate_sim_gpu::Op;

use super::context::GREATEST_PRIORITY;
use super::*;
use crate::command::{Command, Comparison, Effect, Word};
use crate::streams::{NON_BLOCKING, Stream};

/// A null `context` stands for the current one.
pub fn create(d: &mut Call, out: Out<Handle>, context: Handle, flags: u32, priority: i32) -> Result {
    d.usable(context)?;
    out.check()?;
    ensure(flags <= NON_BLOCKING, INVALID_VALUE)?;
    out.set(d.create_stream(context, flags, priority.clamp(GREATEST_PRIORITY, 0), false)?)
}

fn named(d: &mut Call, stream: Handle) -> Result<&Stream> {
    let stream = d.stream(stream)?;
    d.streams.get(stream)
}

fn word(d: &Call, address: usize, size: usize) -> Result<Word> {
    Some(Word { address, size }).filter(|&word| d.allocations.has(word)).ok_or(INVALID_VALUE)
}

fn wait(d: &Call, address: usize, size: usize, value: u64, flags: u32) -> Result<Command> {
    const FLUSH: u32 = 1 << 30;
    static SUPPORTED: LazyLock<Result<i32>> = LazyLock::new(|| super::init::number("CUGATE_SIM_WAITS", 0..=1, 1));
    ensure((*SUPPORTED)? == 1 && flags & FLUSH == 0, NOT_SUPPORTED)?;
    let comparisons = [Comparison::AtLeast, Comparison::Equal, Comparison::And, Comparison::Nor];
    let comparison = *comparisons.get(flags as usize).ok_or(INVALID_VALUE)?;
    Ok(Command {
        argument: value,
        ..Command::new("wait", Op::Pause, Effect::Await(word(d, address, size)?, comparison, value))
    })
}

fn write(d: &Call, address: usize, size: usize, value: u64, flags: u32) -> Result<Command> {
    ensure(flags == 0, INVALID_VALUE)?;
    Ok(Command { argument: value, ..Command::new("write", Op::Mark, Effect::Store(word(d, address, size)?, value)) })
}

/// `CUstreamBatchMemOpParams`, as its waits and writes lay it out.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Operation {
    kind: u32,
    address: usize,
    value: u64,
    flags: u32,
    _rest: [u64; 2],
}

impl Operation {
    pub fn command(self, d: &Call) -> Result<Command> {
        let narrow = u64::from(self.value as u32);
        match self.kind {
            1 => wait(d, self.address, 4, narrow, self.flags),
            2 => write(d, self.address, 4, narrow, self.flags),
            4 => wait(d, self.address, 8, self.value, self.flags),
            5 => write(d, self.address, 8, self.value, self.flags),
            _ => Err(NOT_SUPPORTED),
        }
    }
}

api! {
    fn cuStreamCreate @2000: (out: Out<Handle>, flags: u32) { |d| create(d, out, 0, flags, 0) }
    fn cuStreamCreateWithPriority @5050: (out: Out<Handle>, flags: u32, priority: i32) { |d| create(d, out, 0, flags, priority) }
    fn cuStreamDestroy @2000, cuStreamDestroy_v2 @4000: (handle: Handle) { |d|
        if d.captures.iter().any(|capture| capture.origin == handle) {
            _ = d.end_capture(handle).and_then(|graph| d.destroy_graph(graph));
        }
        d.destroy_stream(handle)
    }
    fn cuStreamQuery @2000, cuStreamQuery_ptsz @7000: (stream: Handle) { |d| d.synchronize(stream, false) }
    fn cuStreamSynchronize @2000, cuStreamSynchronize_ptsz @7000: (stream: Handle) { |d| d.synchronize(stream, true) }
    fn cuStreamGetCtx @9020, cuStreamGetCtx_ptsz @9020: (stream: Handle, out: Out<Handle>) { |d|
        let &Stream { context, green, .. } = named(d, stream)?;
        let Some(green) = green else { return out.set(context) };
        ensure(super::init::version()? >= 12080, NOT_SUPPORTED)?;
        out.set(d.greens.get(green)?.converted)
    }
    fn cuStreamGetCtx_v2 @12050, cuStreamGetCtx_v2_ptsz @12050: (stream: Handle, out: Out<Handle>, green: Out<Handle>) { |d|
        out.set_optional(named(d, stream)?.context)?;
        green.set_optional(named(d, stream)?.green.unwrap_or(0))
    }
    fn cuStreamGetGreenCtx @12040: (stream: Handle, out: Out<Handle>) { |d| out.set(named(d, stream)?.green.unwrap_or(0)) }
    fn cuStreamGetDevice @12080, cuStreamGetDevice_ptsz @12080: (stream: Handle, out: Out<i32>) { |d|
        out.set(named(d, stream)?.gpu as i32)
    }
    fn cuStreamGetPriority @5050, cuStreamGetPriority_ptsz @7000: (stream: Handle, out: Out<i32>) { |d|
        out.set(named(d, stream)?.priority)
    }
    fn cuStreamGetFlags @5050, cuStreamGetFlags_ptsz @7000: (stream: Handle, out: Out<u32>) { |d|
        out.set(named(d, stream)?.flags)
    }
    fn cuStreamGetId @12000, cuStreamGetId_ptsz @12000: (stream: Handle, out: Out<u64>) { |d| out.set(named(d, stream)?.id) }
    fn cuStreamWaitValue32 @8000, cuStreamWaitValue32_ptsz @8000, cuStreamWaitValue32_v2 @11070, cuStreamWaitValue32_v2_ptsz @11070:
        (stream: Handle, address: usize, value: u32, flags: u32) { |d|
        wait(d, address, 4, value.into(), flags).and_then(|command| d.submit(stream, [command]))
    }
    fn cuStreamWaitValue64 @9000, cuStreamWaitValue64_ptsz @9000, cuStreamWaitValue64_v2 @11070, cuStreamWaitValue64_v2_ptsz @11070:
        (stream: Handle, address: usize, value: u64, flags: u32) { |d|
        wait(d, address, 8, value, flags).and_then(|command| d.submit(stream, [command]))
    }
    fn cuStreamWriteValue32 @8000, cuStreamWriteValue32_ptsz @8000, cuStreamWriteValue32_v2 @11070, cuStreamWriteValue32_v2_ptsz @11070:
        (stream: Handle, address: usize, value: u32, flags: u32) { |d|
        write(d, address, 4, value.into(), flags).and_then(|command| d.submit(stream, [command]))
    }
    fn cuStreamWriteValue64 @9000, cuStreamWriteValue64_ptsz @9000, cuStreamWriteValue64_v2 @11070, cuStreamWriteValue64_v2_ptsz @11070:
        (stream: Handle, address: usize, value: u64, flags: u32) { |d|
        write(d, address, 8, value, flags).and_then(|command| d.submit(stream, [command]))
    }
    fn cuStreamBatchMemOp @8000, cuStreamBatchMemOp_ptsz @8000, cuStreamBatchMemOp_v2 @11070, cuStreamBatchMemOp_v2_ptsz @11070:
        (stream: Handle, count: u32, operations: In<Operation>, flags: u32) { |d|
        ensure(count < 256 && flags == 0, INVALID_VALUE)?;
        let commands = operations.list(count as usize)?.into_iter().map(|operation| operation.command(d));
        commands.collect::<Result<Vec<_>>>().and_then(|commands| d.submit(stream, commands))
    }
}
