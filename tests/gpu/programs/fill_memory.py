"""Allocates until the framework refuses: fill_memory.py torch|jax|cupy|cupy_async.

It waits for a line before it uses the GPU. It reports in MiB, keeps the memory until the next line, then frees it and
multiplies two matrices.
"""

import importlib
import json
import subprocess
import sys

import pynvml

BLOCK = 128
SHAPE = BLOCK << 8, 1024
MOST_BLOCKS = 64


def with_torch(torch):
    return torch.cuda.get_device_properties(0).total_memory, lambda: torch.ones(SHAPE, device="cuda")


def with_jax(jax):
    return jax.devices("gpu")[0].memory_stats()["bytes_limit"], lambda: jax.numpy.ones(SHAPE).block_until_ready()


def with_cupy(cupy):
    return cupy.cuda.runtime.memGetInfo()[1], lambda: cupy.ones(SHAPE, cupy.float32)


def with_cupy_async(cupy):
    cupy.cuda.set_allocator(cupy.cuda.malloc_async)
    return with_cupy(cupy)


def views():
    """What is used, and the total, by pynvml and by nvidia-smi."""
    pynvml.nvmlInit()
    memory = pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0))
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used,memory.total", "--format=csv,noheader,nounits"]
    listed = [int(number) for number in subprocess.check_output(query).split(b",")]
    return {"nvml": [memory.used >> 20, memory.total >> 20], "nvidia-smi": listed}


def answer(**figures):
    print(json.dumps(figures), flush=True)
    sys.stdin.readline()


def main():
    module = importlib.import_module(sys.argv[1].partition("_")[0])
    answer(ready=True)
    total, allocate = globals()[f"with_{sys.argv[1]}"](module)

    def multiply():
        block = allocate()
        return float((block[:512] @ block[:512].T)[0, 0]) == SHAPE[1]

    assert multiply()
    blocks, refusal = [], ""
    try:
        while len(blocks) < MOST_BLOCKS:
            blocks.append(allocate())
    except Exception as error:  # noqa: BLE001
        refusal = f"{type(error).__name__}: {error}"[:200]
    answer(total=total >> 20, allocated=len(blocks) * BLOCK, refusal=refusal, **views())
    blocks.clear()
    answer(recovered=multiply())


if __name__ == "__main__":
    main()
