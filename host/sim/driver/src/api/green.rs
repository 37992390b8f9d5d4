//! Green contexts, and the resources that they are made from. A share of multiprocessors is not enforced.

use super::*;
use crate::driver::SPEC;
use crate::streams::NON_BLOCKING;

const MULTIPROCESSORS: u32 = 1;
/// A group of multiprocessors is a multiple of this.
const ALIGNMENT: u32 = 8;

/// `CUdevResource`. The GPU is kept in the part that is private to the driver.
#[repr(C)]
#[derive(Clone, Copy)]
struct Resource {
    kind: u32,
    gpu: u32,
    _private: [u32; 22],
    count: u32,
    _smallest_group: u32,
    _alignment: u32,
    _rest: [u32; 9],
}

impl Resource {
    fn new(gpu: u32, count: u32) -> Self {
        let (_smallest_group, _alignment) = (ALIGNMENT, ALIGNMENT);
        Self { kind: MULTIPROCESSORS, gpu, _private: [0; 22], count, _smallest_group, _alignment, _rest: [0; 9] }
    }
}

api! {
    fn cuDeviceGetDevResource @12040: (device: i32, out: Out<Resource>, kind: u32) { |d|
        let gpu = d.ordinal(device)?;
        ensure(kind == MULTIPROCESSORS, INVALID_RESOURCE_TYPE)?;
        out.set(Resource::new(gpu as u32, SPEC.multiprocessors))
    }
    // With null `groups` it only counts them.
    fn cuDevSmResourceSplitByCount @12040:
        (groups: Out<Resource>, count: Out<u32>, whole: In<Resource>, rest: Out<Resource>, _flags: u32, least: u32) { |_|
        let whole = whole.get()?;
        ensure(whole.kind == MULTIPROCESSORS, INVALID_RESOURCE_TYPE)?;
        ensure(least <= whole.count, INVALID_RESOURCE_CONFIGURATION)?;
        let size = least.max(1).next_multiple_of(ALIGNMENT);
        if groups.is_null() {
            return count.set(whole.count / size);
        }
        let made = count.get()?.min(whole.count / size);
        groups.set_list(&vec![Resource::new(whole.gpu, size); made as usize])?;
        rest.set_optional(Resource::new(whole.gpu, whole.count - made * size))?;
        count.set(made)
    }
    fn cuDevResourceGenerateDesc @12040: (out: Out<Handle>, resources: In<Resource>, count: u32) { |d|
        out.check()?;
        let resources = resources.list(count as usize)?;
        let gpu = resources.first().ok_or(INVALID_VALUE)?.gpu;
        ensure(resources.iter().all(|resource| resource.kind == MULTIPROCESSORS), INVALID_RESOURCE_TYPE)?;
        ensure(resources.iter().all(|resource| resource.gpu == gpu), INVALID_RESOURCE_CONFIGURATION)?;
        out.set(d.descriptors.insert(gpu as usize))
    }
    fn cuGreenCtxCreate @12040: (out: Out<Handle>, descriptor: Handle, device: i32, flags: u32) { |d|
        const DEFAULT_STREAM: u32 = 1;
        let gpu = d.ordinal(device)?;
        out.check()?;
        ensure(flags == DEFAULT_STREAM && *d.descriptors.get(descriptor)? == gpu, INVALID_VALUE)?;
        out.set(d.create_green(gpu)?)
    }
    fn cuGreenCtxDestroy @12040: (green: Handle) { |d| d.destroy_green(green) }
    fn cuCtxFromGreenCtx @12040: (out: Out<Handle>, green: Handle) { |d| out.set(d.greens.get(green)?.converted) }
    fn cuGreenCtxStreamCreate @12050: (out: Out<Handle>, green: Handle, flags: u32, priority: i32) { |d|
        let context = d.greens.get(green)?.converted;
        ensure(flags == NON_BLOCKING, INVALID_VALUE)?;
        stream::create(d, out, context, flags, priority)
    }
    fn cuGreenCtxRecordEvent @12040: (green: Handle, event: Handle) { |d|
        let context = d.greens.get(green)?.converted;
        event::record_context(d, context, event)
    }
}
