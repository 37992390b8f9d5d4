//! Events.

use cugate_sim_gpu::Op;

use super::*;
use crate::capture::Target;
use crate::command::{Command, Effect};
use crate::driver::{Driver, Event, Recording};
use crate::streams::NON_BLOCKING;

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// In a capture, makes a node of the recording or the wait.
const EXTERNAL: u32 = 1;

pub fn record_command(event: Handle) -> Command {
    Command::new("event", Op::Mark, Effect::RecordNode(event))
}

pub fn wait_command(event: Handle) -> Command {
    Command::new("", Op::Mark, Effect::WaitNode(event))
}

fn record(d: &mut Call, event: Handle, stream: Handle, flags: u32) -> Result {
    ensure(flags <= EXTERNAL, INVALID_VALUE)?;
    let stream = d.stream(stream)?;
    ensure(d.events.get(event)?.context == d.streams.get(stream)?.context, INVALID_HANDLE)?;
    match d.streams.get(stream)?.capture {
        Some((capture, _)) if flags != EXTERNAL => {
            if let Target::CommandList(_) = d.capture(capture)?.target {
                d.capture_command(stream, vec![record_command(event)])?;
            }
            d.events.get_mut(event)?.recording = Recording::Captured { capture, nodes: d.frontier(stream)?.1.clone() };
            Ok(())
        }
        None if flags == EXTERNAL => Err(ILLEGAL_STATE),
        _ => d.submit(stream, [record_command(event)]),
    }
}

/// Records the event behind all the work of a context, on a temporary stream that waits for every other.
pub fn record_context(d: &mut Call, handle: Handle, event: Handle) -> Result {
    let (context, gpu) = (d.context_or_current(handle)?, d.usable(handle)?.gpu);
    ensure(handle != 0 && d.events.get(event)?.context == context, INVALID_HANDLE)?;
    d.invalidate(|capture| capture.context == context, STREAM_CAPTURE_UNSUPPORTED)?;
    let stream = d.create_stream(handle, NON_BLOCKING, 0, false)?;
    let mut tails = d.tails(handle)?;
    tails.retain(|&tail| !d.reached(tail));
    let waits = tails.into_iter().map(|tail| Driver::wait_command(gpu, tail));
    d.submit(stream, waits.chain([record_command(event)])).and(d.destroy_stream(stream))
}

/// Waits for the event, or with `block` false only asks whether it has happened.
fn synchronize(d: &mut Call, event: Handle, block: bool) -> Result {
    let &Event { context, ref recording, .. } = d.events.get(event)?;
    let point = match *recording {
        Recording::Never => None,
        Recording::Queued { point, .. } => Some(point),
        Recording::Captured { capture, .. } => {
            return d.invalidate(|other| other.id == capture, CAPTURED_EVENT).and(Err(INVALID_VALUE));
        }
    };
    d.forbid_unsafe_call()?;
    d.finish_points(context, point.as_slice(), block)
}

fn timestamp(d: &mut Call, handle: Handle) -> Result<u64> {
    let &Event { context, timed: true, recording: Recording::Queued { point, .. } } = d.events.get(handle)? else {
        return Err(INVALID_HANDLE);
    };
    d.finish_points(context, &[point], false)?;
    match d.events.get(handle)?.recording {
        Recording::Queued { time, .. } => Ok(time),
        _ => Err(INVALID_HANDLE),
    }
}

api! {
    fn cuEventCreate @2000: (out: Out<Handle>, flags: u32) { |d|
        let context = d.current()?;
        let timed = flags & DISABLE_TIMING == 0;
        out.check()?;
        ensure(flags < 8 && !(timed && flags & INTERPROCESS != 0), INVALID_VALUE)?;
        out.set(d.events.insert(Event { context, timed, recording: Recording::Never }))
    }
    fn cuEventDestroy @2000, cuEventDestroy_v2 @4000: (event: Handle) { |d|
        let context = d.events.remove(event)?.context;
        d.usable(context).map(drop)
    }
    fn cuEventRecord @2000, cuEventRecord_ptsz @7000: (event: Handle, stream: Handle) { |d| record(d, event, stream, 0) }
    fn cuEventRecordWithFlags @11010, cuEventRecordWithFlags_ptsz @11010: (event: Handle, stream: Handle, flags: u32) { |d|
        record(d, event, stream, flags)
    }
    fn cuCtxRecordEvent @12050: (context: Handle, event: Handle) { |d| record_context(d, context, event) }
    fn cuEventQuery @2000: (event: Handle) { |d| synchronize(d, event, false) }
    fn cuEventSynchronize @2000: (event: Handle) { |d| synchronize(d, event, true) }
    fn cuEventElapsedTime @2000, cuEventElapsedTime_v2 @12080: (out: Out<f32>, start: Handle, end: Handle) { |d|
        ensure(d.events.get(start)?.context == d.events.get(end)?.context, INVALID_HANDLE)?;
        let (start, end) = (timestamp(d, start), timestamp(d, end));
        ensure(![start, end].contains(&Err(INVALID_HANDLE)), INVALID_HANDLE)?;
        out.set((end?.wrapping_sub(start?) as i64 as f64 / 1e6) as f32)
    }
    fn cuStreamWaitEvent @3020, cuStreamWaitEvent_ptsz @7000: (stream: Handle, event: Handle, flags: u32) { |d|
        ensure(flags <= EXTERNAL, INVALID_VALUE)?;
        let stream = d.stream(stream)?;
        let capture = d.streams.get(stream)?.capture.as_ref().map(|capture| capture.0).filter(|_| flags != EXTERNAL);
        match (d.events.get(event)?.recording.clone(), capture) {
            (Recording::Captured { capture, nodes }, _) if flags != EXTERNAL => d.join_capture(stream, capture, nodes),
            (Recording::Queued { point, .. }, Some(capture)) if !d.reached(point) => {
                d.invalidate(|other| other.id == capture, STREAM_CAPTURE_ISOLATION)
            }
            (_, Some(_)) => Ok(()),
            (_, None) => d.submit(stream, [wait_command(event)]),
        }
    }
}
