"""Allocates until the framework refuses: fill_memory.py torch|jax|cupy.

Reports, keeps the memory until a line arrives, then frees it and allocates again.
"""

import json
import sys

BLOCK = 128 << 20
MOST_BLOCKS = 32


def with_torch():
    import torch

    return torch.cuda.mem_get_info()[1], lambda: torch.ones(BLOCK // 4, device="cuda")


def with_jax():
    import jax
    import jax.numpy as jnp

    return jax.devices("gpu")[0].memory_stats()["bytes_limit"], lambda: jnp.ones(BLOCK // 4).block_until_ready()


def with_cupy():
    import cupy

    return cupy.cuda.runtime.memGetInfo()[1], lambda: cupy.ones(BLOCK // 4, cupy.float32)


def main():
    total, allocate = globals()[f"with_{sys.argv[1]}"]()
    blocks, refusal = [], ""
    try:
        while len(blocks) < MOST_BLOCKS:
            blocks.append(allocate())
    except Exception as error:  # noqa: BLE001
        refusal = f"{type(error).__name__}: {error}"[:200]
    print(json.dumps({"total": total, "allocated": len(blocks) * BLOCK, "refusal": refusal}), flush=True)
    sys.stdin.readline()
    blocks.clear()
    print(json.dumps({"recovered": float(allocate()[0]) == 1}), flush=True)


if __name__ == "__main__":
    main()
