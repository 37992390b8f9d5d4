"""A throughput job that keeps the GPU full."""

import ctypes
import time

import numpy as np
import torch
import worker
from models import build_training, captured


class Trainer(worker.Worker):
    def __init__(self, model, batch, graph):
        self.step = build_training(model, batch)
        self.wants_graph = graph
        self.rest()

    def prepare(self):
        """Steps take gigabytes, so none runs until the driving script has room for them."""
        if self.wants_graph:
            self.step, self.wants_graph = captured(self.step), False
        for _ in range(2):
            self.step()
            worker.synchronize()
        return {}

    def rest(self):
        torch.cuda.empty_cache()
        return {}

    def window(self, start, seconds):
        """Steps that straddle an edge of the window count in proportion."""
        moments = [time.monotonic()]
        while moments[-1] < start + seconds + worker.TAIL:
            self.step()
            worker.synchronize()
            moments.append(time.monotonic())
        first, last = np.interp([start, start + seconds], moments, range(len(moments)))
        return {"steps_per_s": float(last - first) / seconds}

    def alternate(self, switch, seconds):
        """Pairs of step times, with a preloaded library's function called with 0 and with 1. The order alternates."""

        def timed(setting):
            assert getattr(ctypes.CDLL(None), switch)(setting), f"{switch} has nothing to switch"
            # The first step after a switch is not counted, since it still feels the other setting.
            moments = []
            for _ in range(3):
                self.step()
                worker.synchronize()
                moments.append(time.perf_counter())
            return (moments[-1] - moments[0]) / 2

        pairs, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            times = {setting: timed(setting) for setting in ((0, 1) if len(pairs) % 2 else (1, 0))}
            pairs.append((times[0], times[1]))
        return {"pairs": pairs}


def main():
    parser = worker.options(__doc__)
    parser.add_argument("--model", choices=["resnet50", "gpt2", "matmul"], default="resnet50")
    parser.add_argument("--batch", type=int, help="the default is 128 for resnet50, and 16 for gpt2")
    parser.add_argument("--graph", action="store_true", help="replay each step from one CUDA graph")
    args = parser.parse_args()
    worker.choose_stream(args.stream)
    Trainer(args.model, args.batch, args.graph).main(args)


if __name__ == "__main__":
    main()
