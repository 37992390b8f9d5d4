//! Memsets. Those without a stream go to the default one, and do not wait for it.

use super::*;
use crate::transfer::{Fill, Region};

fn fill<T: Into<u32>>(
    d: &mut Call,
    address: usize,
    pitch: usize,
    value: T,
    size: [usize; 2],
    stream: Handle,
) -> Result {
    let stream = d.stream(stream)?;
    let command =
        Fill::command(Region { pitch, ..Region::device(address) }, value.into(), size_of::<T>(), size, &d.allocations)?;
    command.map_or(Ok(()), |command| d.submit(stream, [command]))
}

api! {
    fn cuMemsetD8_v2 @3020, cuMemsetD8_v2_ptds @7000: (to: usize, value: u8, count: usize) { |d|
        fill(d, to, 0, value, [count, 1], 0)
    }
    fn cuMemsetD8Async @3020, cuMemsetD8Async_ptsz @7000: (to: usize, value: u8, count: usize, stream: Handle) { |d|
        fill(d, to, 0, value, [count, 1], stream)
    }
    fn cuMemsetD2D8_v2 @3020, cuMemsetD2D8_v2_ptds @7000:
        (to: usize, pitch: usize, value: u8, width: usize, height: usize) { |d|
        fill(d, to, pitch, value, [width, height], 0)
    }
    fn cuMemsetD2D8Async @3020, cuMemsetD2D8Async_ptsz @7000:
        (to: usize, pitch: usize, value: u8, width: usize, height: usize, stream: Handle) { |d|
        fill(d, to, pitch, value, [width, height], stream)
    }
    fn cuMemsetD16_v2 @3020, cuMemsetD16_v2_ptds @7000: (to: usize, value: u16, count: usize) { |d|
        fill(d, to, 0, value, [count, 1], 0)
    }
    fn cuMemsetD16Async @3020, cuMemsetD16Async_ptsz @7000: (to: usize, value: u16, count: usize, stream: Handle) { |d|
        fill(d, to, 0, value, [count, 1], stream)
    }
    fn cuMemsetD2D16_v2 @3020, cuMemsetD2D16_v2_ptds @7000:
        (to: usize, pitch: usize, value: u16, width: usize, height: usize) { |d|
        fill(d, to, pitch, value, [width, height], 0)
    }
    fn cuMemsetD2D16Async @3020, cuMemsetD2D16Async_ptsz @7000:
        (to: usize, pitch: usize, value: u16, width: usize, height: usize, stream: Handle) { |d|
        fill(d, to, pitch, value, [width, height], stream)
    }
    fn cuMemsetD32_v2 @3020, cuMemsetD32_v2_ptds @7000: (to: usize, value: u32, count: usize) { |d|
        fill(d, to, 0, value, [count, 1], 0)
    }
    fn cuMemsetD32Async @3020, cuMemsetD32Async_ptsz @7000: (to: usize, value: u32, count: usize, stream: Handle) { |d|
        fill(d, to, 0, value, [count, 1], stream)
    }
    fn cuMemsetD2D32_v2 @3020, cuMemsetD2D32_v2_ptds @7000:
        (to: usize, pitch: usize, value: u32, width: usize, height: usize) { |d|
        fill(d, to, pitch, value, [width, height], 0)
    }
    fn cuMemsetD2D32Async @3020, cuMemsetD2D32Async_ptsz @7000:
        (to: usize, pitch: usize, value: u32, width: usize, height: usize, stream: Handle) { |d|
        fill(d, to, pitch, value, [width, height], stream)
    }
}
