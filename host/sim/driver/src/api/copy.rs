//! Copies.

use super::*;
use crate::transfer::{Copy, Extent, Region};

/// The part of `CUDA_MEMCPY2D` and `CUDA_MEMCPY3D` that says where one end is.
#[repr(C)]
#[derive(Clone, Copy)]
struct Place {
    kind: u32,
    host: usize,
    device: usize,
    _array: usize,
}

impl Place {
    fn region(self, [x, y, z]: Extent, pitch: usize, height: usize) -> Result<Region> {
        let base = match self.kind {
            1 => Region::host(self.host),
            2 => Region::device(self.device),
            4 => Region::host(self.device),
            _ => return Err(INVALID_VALUE),
        };
        let layer = pitch.saturating_mul(height);
        let offset = z.saturating_mul(layer).saturating_add(y.saturating_mul(pitch)).saturating_add(x);
        Ok(Region { address: base.address.saturating_add(offset), pitch, layer, ..base })
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct End2d {
    x: usize,
    y: usize,
    place: Place,
    pitch: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Copy2d {
    ends: [End2d; 2],
    width: usize,
    height: usize,
}

impl Copy2d {
    fn checked(self, d: &Call) -> Result<Option<Copy>> {
        let [from, to] = self.ends.map(|end| end.place.region([end.x, end.y, 0], end.pitch, 0));
        Copy::new(to?, from?, [self.width, self.height, 1], &d.allocations)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct End3d {
    offset: Extent,
    _level: usize,
    place: Place,
    _context: usize,
    pitch: usize,
    height: usize,
}

/// `CUDA_MEMCPY3D`, and `CUDA_MEMCPY3D_PEER` with the same layout.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Copy3d {
    ends: [End3d; 2],
    extent: Extent,
}

impl Copy3d {
    pub fn checked(self, d: &Call) -> Result<Option<Copy>> {
        let [from, to] = self.ends.map(|end| end.place.region(end.offset, end.pitch, end.height));
        Copy::new(to?, from?, self.extent, &d.allocations)
    }
}

/// The kind of a 3D or fabric operand that is a pointer. Arrays and logical endpoints are not simulated.
const POINTER: u32 = 1;

/// `CUmemcpy3DOperand`, as a pointer lays it out.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operand3d {
    kind: u32,
    address: usize,
    /// Zero for the copy's own width, and likewise its height.
    pitch: usize,
    height: usize,
    _location: u64,
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operation3d {
    ends: [Operand3d; 2],
    extent: Extent,
    order: u32,
    _flags: u32,
}

impl Operation3d {
    fn checked(self, d: &Call) -> Result<Option<Copy>> {
        access_order(self.order)?;
        ensure(self.ends.iter().all(|end| end.kind == POINTER), NOT_SUPPORTED)?;
        let [from, to] = self.ends.map(|end| {
            let pitch = if end.pitch == 0 { self.extent[0] } else { end.pitch };
            let height = if end.height == 0 { self.extent[1] } else { end.height };
            Region { pitch, layer: pitch.saturating_mul(height), ..Region::host(end.address) }
        });
        Copy::new(to, from, self.extent, &d.allocations)
    }
}

/// `CUfabricCpyOperand`, as a pointer lays it out.
#[repr(C)]
#[derive(Clone, Copy)]
struct FabricOperand {
    kind: u32,
    address: usize,
    _location: u64,
}

/// `CUDA_FABRIC_COPY_BATCH_OP`.
#[repr(C)]
#[derive(Clone, Copy)]
struct FabricCopy {
    ends: [FabricOperand; 2],
    size: usize,
    _flags: u32,
}

/// `stream` is `None` for a synchronous call. A copy to pageable memory blocks in either case.
fn submit(d: &mut Call, stream: Option<Handle>, copy: impl FnOnce(&Call) -> Result<Option<Copy>>) -> Result {
    let own = d.stream(stream.unwrap_or(0))?;
    let Some(mut copy) = copy(d)? else { return Ok(()) };
    if stream.is_none() {
        d.forbid_capture(own)?;
    }
    let live = d.streams.get(own)?.capture.is_none();
    let blocks = live && (!copy.to.known || stream.is_none() && !copy.on_device);
    if live && !blocks {
        copy.stage();
    }
    d.submit(own, [copy.into_command()])?;
    let stream = d.streams.get(own)?;
    let (context, tail) = (stream.context, d.tail(stream.gpu, stream.lane));
    if blocks { d.finish_points(context, &[tail], true) } else { Ok(()) }
}

fn linear(d: &mut Call, to: Region, from: Region, size: usize, stream: Option<Handle>) -> Result {
    submit(d, stream, |d| Copy::new(to, from, [size, 1, 1], &d.allocations))
}

/// The batch and attribute calls refuse the legacy stream.
fn other_than_legacy(d: &mut Call, stream: Handle) -> Result<Handle> {
    let stream = d.stream(stream)?;
    ensure(!d.streams.get(stream)?.legacy, INVALID_VALUE).map(|()| stream)
}

/// Checks a `CUmemcpySrcAccessOrder`. Each is simulated as stream order, with pageable sources staged.
fn access_order(order: u32) -> Result {
    ensure((1..=3).contains(&order), INVALID_VALUE)
}

fn batch(d: &mut Call, [to, from, sizes]: [In<usize>; 3], count: usize, stream: Handle) -> Result {
    let stream = other_than_legacy(d, stream)?;
    ensure(count > 0, INVALID_VALUE)?;
    (0..count)
        .try_for_each(|i| linear(d, Region::host(to.at(i)?), Region::host(from.at(i)?), sizes.at(i)?, Some(stream)))
}

api! {
    fn cuMemcpy @4000, cuMemcpy_ptds @7000: (to: usize, from: usize, size: usize) { |d|
        linear(d, Region::host(to), Region::host(from), size, None)
    }
    fn cuMemcpyAsync @4000, cuMemcpyAsync_ptsz @7000: (to: usize, from: usize, size: usize, stream: Handle) { |d|
        linear(d, Region::host(to), Region::host(from), size, Some(stream))
    }
    fn cuMemcpyHtoD_v2 @3020, cuMemcpyHtoD_v2_ptds @7000: (to: usize, from: usize, size: usize) { |d|
        linear(d, Region::device(to), Region::host(from), size, None)
    }
    fn cuMemcpyHtoDAsync_v2 @3020, cuMemcpyHtoDAsync_v2_ptsz @7000: (to: usize, from: usize, size: usize, stream: Handle) { |d|
        linear(d, Region::device(to), Region::host(from), size, Some(stream))
    }
    fn cuMemcpyDtoH_v2 @3020, cuMemcpyDtoH_v2_ptds @7000: (to: usize, from: usize, size: usize) { |d|
        linear(d, Region::host(to), Region::device(from), size, None)
    }
    fn cuMemcpyDtoHAsync_v2 @3020, cuMemcpyDtoHAsync_v2_ptsz @7000: (to: usize, from: usize, size: usize, stream: Handle) { |d|
        linear(d, Region::host(to), Region::device(from), size, Some(stream))
    }
    fn cuMemcpyDtoD_v2 @3020, cuMemcpyDtoD_v2_ptds @7000: (to: usize, from: usize, size: usize) { |d|
        linear(d, Region::device(to), Region::device(from), size, None)
    }
    fn cuMemcpyDtoDAsync_v2 @3020, cuMemcpyDtoDAsync_v2_ptsz @7000: (to: usize, from: usize, size: usize, stream: Handle) { |d|
        linear(d, Region::device(to), Region::device(from), size, Some(stream))
    }
    fn cuMemcpyPeer @4000, cuMemcpyPeer_ptds @7000: (to: usize, owner: Handle, from: usize, peer: Handle, size: usize) { |d|
        d.contexts.get(owner).and(d.contexts.get(peer))?;
        linear(d, Region::device(to), Region::device(from), size, None)
    }
    fn cuMemcpyPeerAsync @4000, cuMemcpyPeerAsync_ptsz @7000:
        (to: usize, owner: Handle, from: usize, peer: Handle, size: usize, stream: Handle) { |d|
        d.contexts.get(owner).and(d.contexts.get(peer))?;
        linear(d, Region::device(to), Region::device(from), size, Some(stream))
    }
    fn cuMemcpy2D_v2 @3020, cuMemcpy2D_v2_ptds @7000, cuMemcpy2DUnaligned_v2 @3020, cuMemcpy2DUnaligned_v2_ptds @7000:
        (copy: In<Copy2d>) { |d|
        submit(d, None, |d| copy.get()?.checked(d))
    }
    fn cuMemcpy2DAsync_v2 @3020, cuMemcpy2DAsync_v2_ptsz @7000: (copy: In<Copy2d>, stream: Handle) { |d|
        submit(d, Some(stream), |d| copy.get()?.checked(d))
    }
    fn cuMemcpy3D_v2 @3020, cuMemcpy3D_v2_ptds @7000, cuMemcpy3DPeer @4000, cuMemcpy3DPeer_ptds @7000: (copy: In<Copy3d>) { |d|
        submit(d, None, |d| copy.get()?.checked(d))
    }
    fn cuMemcpy3DAsync_v2 @3020, cuMemcpy3DAsync_v2_ptsz @7000, cuMemcpy3DPeerAsync @4000, cuMemcpy3DPeerAsync_ptsz @7000:
        (copy: In<Copy3d>, stream: Handle) { |d|
        submit(d, Some(stream), |d| copy.get()?.checked(d))
    }
    fn cuMemcpyBatchAsync @12080, cuMemcpyBatchAsync_ptsz @12080: (
        to: In<usize>, from: In<usize>, sizes: In<usize>, count: usize,
        _attributes: usize, _indexes: usize, _attribute_count: usize, failed: Out<usize>, stream: Handle,
    ) { |d|
        failed.set_optional(usize::MAX)?;
        batch(d, [to, from, sizes], count, stream)
    }
    fn cuMemcpyBatchAsync_v2 @13000, cuMemcpyBatchAsync_v2_ptsz @13000: (
        to: In<usize>, from: In<usize>, sizes: In<usize>, count: usize,
        _attributes: usize, _indexes: usize, _attribute_count: usize, stream: Handle,
    ) { |d|
        batch(d, [to, from, sizes], count, stream)
    }
    fn cuMemcpyWithAttributesAsync @13020, cuMemcpyWithAttributesAsync_ptsz @13020:
        (to: usize, from: usize, size: usize, order: In<u32>, stream: Handle) { |d|
        let stream = other_than_legacy(d, stream)?;
        access_order(order.get()?)?;
        linear(d, Region::host(to), Region::host(from), size, Some(stream))
    }
    fn cuMemcpy3DWithAttributesAsync @13020, cuMemcpy3DWithAttributesAsync_ptsz @13020:
        (copy: In<Operation3d>, flags: u64, stream: Handle) { |d|
        let stream = other_than_legacy(d, stream)?;
        ensure(flags == 0, INVALID_VALUE)?;
        submit(d, Some(stream), |d| copy.get()?.checked(d))
    }
    fn cuFabricCpyBatchAsync @13050, cuFabricCpyBatchAsync_ptsz @13050:
        (count: usize, copies: In<FabricCopy>, flags: u64, stream: Handle) { |d|
        let (stream, copies) = (other_than_legacy(d, stream)?, copies.list(count)?);
        ensure(count > 0 && flags == 0, INVALID_VALUE)?;
        ensure(copies.iter().flat_map(|copy| copy.ends).all(|end| end.kind == POINTER), NOT_SUPPORTED)?;
        copies.into_iter().try_for_each(|FabricCopy { ends: [from, to], size, .. }| {
            linear(d, Region::device(to.address), Region::device(from.address), size, Some(stream))
        })
    }
}
