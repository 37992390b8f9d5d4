"""A throughput job that keeps the GPU full."""

import ctypes
import os
import time

import torch
import torch_worker
import worker
from models import PRODUCTS, build_training, captured


class Trainer(torch_worker.Worker):
    def __init__(self, model, batch, graph):
        self.step, self.weights = build_training(model, batch)
        self.wants_graph = graph
        self.rest()

    def prepare(self):
        """Steps take gigabytes, so none runs until the driving script has room for them."""
        if self.wants_graph:
            self.step, self.wants_graph = captured(self.step), False
        for _ in range(2):
            self.whole_step()
        return {}

    def rest(self):
        torch.cuda.empty_cache()
        return {}

    def window(self, start, seconds):
        return worker.step_rate(self.whole_step, start, seconds)

    def whole_step(self):
        self.step()
        torch_worker.synchronize()

    def outcome(self, steps):
        """The hash of the weights after this many more steps."""
        for _ in range(steps):
            self.step()
        return {"hash": torch_worker.digest(self.weights)}

    def alternate(self, switch, seconds):
        """Pairs of step times, with a preloaded library's function called with 0 and with 1. The order alternates."""

        def timed(setting):
            assert getattr(ctypes.CDLL(None), switch)(setting), f"{switch} has nothing to switch"
            # The first step after a switch is not counted, since it still feels the other setting.
            moments = []
            for _ in range(3):
                self.whole_step()
                moments.append(time.perf_counter())
            return (moments[-1] - moments[0]) / 2

        pairs, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            times = {setting: timed(setting) for setting in ((0, 1) if len(pairs) % 2 else (1, 0))}
            pairs.append((times[0], times[1]))
        return {"pairs": pairs}


def main():
    parser = worker.options(__doc__)
    parser.add_argument("--model", choices=["resnet50", "gpt2", "compiled", "long", *PRODUCTS], default="resnet50")
    parser.add_argument("--batch", type=int, help="the default is 128 for resnet50, and 16 for the transformers")
    parser.add_argument("--graph", action="store_true", help="replay each step from one CUDA graph")
    parser.add_argument("--deterministic", action="store_true", help="end with the same weights in every run")
    args = parser.parse_args()
    if args.deterministic:
        os.environ.update(CUBLAS_WORKSPACE_CONFIG=":4096:8", TORCHINDUCTOR_DETERMINISTIC="1")
        torch.use_deterministic_algorithms(True)
        # When compiled, the fused kinds of attention ignore that.
        for kind in "flash", "mem_efficient", "cudnn":
            getattr(torch.backends.cuda, f"enable_{kind}_sdp")(False)
    torch_worker.choose_stream(args.stream)
    Trainer(args.model, args.batch, args.graph).main(args)


if __name__ == "__main__":
    main()
