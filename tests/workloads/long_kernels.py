"""Kernels of about 5 ms that draw little power, so that their rate measures their GPU time.

That of large matrix products does not. They run a quarter faster between pauses than at full load.
"""

import torch
import triton
import triton.language as tl

BLOCKS, ROUNDS, PER_STEP = 128, 1_000_000, 8


@triton.jit
def chain(values, rounds):
    places = values + tl.program_id(0) * 128 + tl.arange(0, 128)
    value = tl.load(places)
    for _ in range(rounds):
        value = value * value * 0.25 + 0.5
    tl.store(places, value)


def build():
    values = torch.zeros(BLOCKS * 128, device="cuda")

    def step():
        for _ in range(PER_STEP):
            chain[(BLOCKS,)](values, ROUNDS)

    return step
