"""What the workloads on PyTorch share."""

import ctypes
import os

import torch
import worker


def choose_stream(own):
    if own:
        torch.cuda.set_stream(torch.cuda.Stream())


def synchronize():
    torch.cuda.current_stream().synchronize()


def digest(tensors):
    return worker.digest(tensor.detach().cpu().numpy() for tensor in tensors)


class Worker(worker.Worker):
    def cupti_time(self):
        """The GPU time so far, by the counter that tests/gpu injects."""
        torch.cuda.synchronize()
        read = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).counter_gpu_time
        read.restype = ctypes.c_uint64
        return {"gpu_time_ns": read()}
