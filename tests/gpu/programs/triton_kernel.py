"""The Triton kernel of frameworks.py, apart because Triton resolves its names at module level."""

import triton
import triton.language as tl


@triton.jit
def scale_and_shift(values, BLOCK: tl.constexpr):
    cells = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(cells, tl.load(cells) * 2 + 1)
