//! CUDA arrays. They take memory, but nothing can be copied to or from them.

use super::*;
use crate::driver::Array;
use crate::usage::in_pages;

const LAYERED_OR_CUBE: u32 = 0x01 | 0x04;
const SPARSE_OR_DEFERRED: u32 = 0x40 | 0x80;

/// `CUDA_ARRAY3D_DESCRIPTOR` with three sizes, and the start of `CUDA_ARRAY_DESCRIPTOR` with two.
#[repr(C)]
#[derive(Clone, Copy)]
struct Shape<const N: usize, Flags> {
    extent: [usize; N],
    format: u32,
    channels: u32,
    flags: Flags,
}

fn create(
    d: &mut Call,
    out: Out<Handle>,
    Shape { extent, format, channels, flags }: Shape<3, u32>,
    levels: u32,
) -> Result {
    let context = d.current()?;
    d.forbid_unsafe_call()?;
    let element = match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => return Err(INVALID_VALUE),
    };
    let ([width, height, depth], layered) = (extent, flags & LAYERED_OR_CUBE != 0);
    ensure(
        [1, 2, 4].contains(&channels) && (1..=131_072).contains(&width) && height <= 65_536 && depth <= 16_384,
        INVALID_VALUE,
    )?;
    out.check()?;
    let level = |level: u32| {
        let shrunk = |size: usize| (size >> level).max(1);
        (shrunk(width) * element * channels as usize).next_multiple_of(64)
            * shrunk(height)
            * if layered { depth.max(1) } else { shrunk(depth) }
    };
    let size = (0..levels.clamp(1, width.max(height).max(depth).ilog2() + 1)).map(level).sum();
    let bytes = if flags & SPARSE_OR_DEFERRED == 0 { in_pages(size) } else { 0 };
    d.charge_context(context, bytes)?;
    out.set(d.arrays.insert(Array { context, bytes }))
}

api! {
    fn cuArrayCreate_v2 @3020: (out: Out<Handle>, shape: In<Shape<2, ()>>) { |d|
        let Shape { extent: [width, height], format, channels, .. } = shape.get()?;
        create(d, out, Shape { extent: [width, height, 0], format, channels, flags: 0 }, 1)
    }
    fn cuArray3DCreate_v2 @3020: (out: Out<Handle>, shape: In<Shape<3, u32>>) { |d| create(d, out, shape.get()?, 1) }
    fn cuMipmappedArrayCreate @5000: (out: Out<Handle>, shape: In<Shape<3, u32>>, levels: u32) { |d| create(d, out, shape.get()?, levels) }
    fn cuArrayDestroy @2000, cuMipmappedArrayDestroy @5000: (array: Handle) { |d|
        d.forbid_unsafe_call()?;
        let context = d.arrays.get(array)?.context;
        d.drain(context)?;
        let bytes = d.arrays.remove(array)?.bytes;
        d.refund_context(context, bytes)
    }
}
