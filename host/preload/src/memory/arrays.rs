//! The size of a CUDA array. The driver tells it only for one without memory, and destroying that waits for the GPU.

use cugate_cuda::memory::Array;

const LAYERED_OR_CUBE: u32 = 0x01 | 0x04;
/// Its memory comes from `cuMemCreate`.
const SPARSE_OR_DEFERRED: u32 = 0x40 | 0x80;

/// For one element, by `CUarray_format`.
fn bits(format: i32, channels: u64) -> u64 {
    match format {
        0x01 | 0x08 | 0xc0..=0xc2 | 0xc6..=0xc8 => 8 * channels,
        0x02 | 0x09 | 0x10 | 0xc3..=0xc5 | 0xc9..=0xcb => 16 * channels,
        0x03 | 0x0a | 0x20 => 32 * channels,
        // Block-compressed.
        0x91 | 0x92 | 0x97 | 0x98 => 4,
        0x93..=0x9e => 8,
        // Packed and planar.
        0xb0 | 0x53 | 0x59 => 12,
        0xa2 | 0xa5 | 0x51 | 0x55 | 0x5b => 16,
        0x9f | 0xa1 | 0xb2 | 0xb4 | 0x54 | 0x57 | 0x5a | 0x5d => 24,
        0xb3 | 0xb5 | 0x58 | 0x5e => 48,
        0xb1 => 64,
        _ => 32,
    }
}

/// With `padded`, it includes the driver's tiles, which are 64 bytes wide and up to 128 rows high.
pub fn bytes(array: Array, levels: u32, padded: bool) -> u64 {
    if array.flags & SPARSE_OR_DEFERRED != 0 {
        return 0;
    }
    let [width, height, depth] = array.extent.map(|size| size as u64);
    let level = |level: u32| {
        let shrunk = |size: u64| (size >> level).max(1);
        let row = shrunk(width).saturating_mul(bits(array.format, array.channels.into())).div_ceil(8);
        let (rows, layers) = (shrunk(height), if array.flags & LAYERED_OR_CUBE == 0 { shrunk(depth) } else { depth });
        let pad = |size: u64, tile: u64| if padded { size.div_ceil(tile).saturating_mul(tile) } else { size };
        let tile_rows =
            if depth > 0 && array.flags & LAYERED_OR_CUBE == 0 { 8 } else { rows.min(128).next_power_of_two() };
        pad(row, 64).saturating_mul(pad(rows, tile_rows)).saturating_mul(layers.max(1))
    };
    let most_levels = width.max(height).max(depth).max(1).ilog2() + 1;
    (0..levels.clamp(1, most_levels)).map(level).fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_follow_the_format_the_levels_and_the_layers() {
        let floats = |extent, flags| Array { extent, format: 0x20, channels: 4, flags };
        assert_eq!(bytes(floats([1024, 0, 0], 0), 1, false), 16 << 10);
        assert_eq!(bytes(floats([4, 4, 4], 0), 99, false), 16 * (64 + 8 + 1));
        assert_eq!(bytes(floats([4, 4, 6], 0x04), 2, false), 16 * 6 * (16 + 4));
        assert_eq!(bytes(Array { format: 0x91, ..floats([64, 64, 0], 0) }, 1, false), 2048);
        assert_eq!(bytes(floats([4096, 4096, 0], 0x80), 1, true), 0);
        assert_eq!(bytes(floats([usize::MAX; 3], 0), 3, true), u64::MAX);
        // An H100 needs 72.12 and 93.38 MiB.
        assert_eq!([1, 5].map(|levels| bytes(floats([4097, 1025, 0], 0), levels, true) >> 20), [72, 93]);
    }
}
