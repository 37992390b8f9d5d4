"""Prints hashes of what one framework computes: frameworks.py NAME. Each run gives the same ones."""

import hashlib
import sys

import numpy as np


def show(name, array):
    array = np.asarray(array)
    assert np.isfinite(array).all() and array.any(), f"{name} is all zero or not finite"
    print(name, hashlib.sha256(array.tobytes()).hexdigest()[:16])


def small_integers(size):
    """Sums and products of these are exact, whichever algorithm an autotuner picks."""
    return np.random.default_rng(0).integers(-2, 3, (size, size)).astype(np.float32)


def run_torch():
    import torch

    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    square = torch.randn(256, 256, device="cuda")
    convolution = torch.nn.Conv2d(3, 16, 3).cuda()
    convolution(torch.randn(8, 3, 32, 32, device="cuda")).square().mean().backward()
    show("cudnn", convolution.weight.grad.cpu())
    show("cublas", (square @ square).cpu())
    show("cufft", torch.fft.rfft2(square).cpu())
    show("cusolver", torch.linalg.cholesky(square @ square.T + torch.eye(256, device="cuda")).cpu())

    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        square.copy_(torch.tanh(square @ square) + torch.rand_like(square) - 0.5)
    for _ in range(10):
        graph.replay()
    show("graph", square.cpu())


def run_compile():
    import torch

    def block(x):
        return (x @ x).relu().remainder(5) - 2

    square = torch.from_numpy(small_integers(256)).cuda()
    compiled = torch.compile(block, mode="reduce-overhead")
    for _ in range(5):
        square = compiled(square).clone()
    show("compiled", square.cpu())


def run_triton():
    import torch
    from triton_kernel import scale_and_shift

    values = torch.from_numpy(small_integers(256)).cuda()
    for _ in range(10):
        scale_and_shift[(64,)](values, BLOCK=1024)
    show("triton", values.cpu())


def run_profiler():
    import torch

    values = torch.ones(1024, device="cuda") + 1
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(50):
            values += 1
        torch.cuda.synchronize()
    on_gpu = [event.name for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    kernels = sum("elementwise" in name for name in on_gpu)
    assert kernels, "the profiler saw no kernel"
    print("profiled kernels", kernels)
    show("values", values.cpu())


def run_jax():
    import jax
    import jax.numpy as jnp

    assert jax.default_backend() == "gpu"
    step = jax.jit(lambda x: jnp.sort(jnp.abs(x @ x) % 5 - 2, axis=0)[::-1] + x % 2)
    square = jnp.asarray(small_integers(256))
    for _ in range(10):
        square = step(square)
    show("jax", square)


def run_cupy():
    import cupy

    square = cupy.asarray(small_integers(256))
    show("default stream", (square * 3 + 1).sum(axis=0).get())
    with cupy.cuda.Stream():
        for _ in range(10):
            square = (square @ square) % 5 - 2
        show("own stream", square.get())


if __name__ == "__main__":
    globals()[f"run_{sys.argv[1]}"]()
