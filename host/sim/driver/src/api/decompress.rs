//! Hardware decompression. It takes the time of a copy, but decodes nothing and reports no bytes of output.

use super::*;
use crate::command::{Command, Effect, Word};
use crate::transfer::DEVICE_RATE;

/// `CUmemDecompressParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Decompression {
    input_size: usize,
    output_size: usize,
    /// The address of the 32-bit count of bytes written.
    written: usize,
    input: usize,
    output: usize,
    algorithm: u32,
    _reserved: [u8; 20],
}

impl Decompression {
    fn command(self, d: &Call) -> Result<Command> {
        let (memory, written) = (&d.allocations, Word { address: self.written, size: 4 });
        ensure([1, 2, 4].contains(&self.algorithm) && memory.has(written), INVALID_VALUE)?;
        ensure(
            memory.covers(self.input, self.input_size) && memory.covers(self.output, self.output_size),
            INVALID_VALUE,
        )?;
        Ok(Command::transfer("copy", self.output_size, DEVICE_RATE, Effect::Store(written, 0)))
    }
}

api! {
    fn cuMemBatchDecompressAsync @12060, cuMemBatchDecompressAsync_ptsz @12060:
        (batch: In<Decompression>, count: usize, flags: u32, failed: Out<usize>, stream: Handle) { |d|
        failed.set_optional(usize::MAX)?;
        ensure(count > 0 && flags == 0, INVALID_VALUE)?;
        let command = |index| batch.at(index)?.command(d).inspect_err(|_| _ = failed.set_optional(index));
        let commands = (0..count).map(command).collect::<Result<Vec<_>>>()?;
        d.submit(stream, commands)
    }
}
