"""A service with periodic requests of several kinds, each on a thread and a stream of its own.

A request is some rounds of a BERT graph. It is marked through host/python, which must be on PYTHONPATH.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import cugate
import torch
import torch_worker
import worker
from models import build_inference, captured


class Lane:
    def __init__(self):
        self.stream = torch.cuda.Stream()
        self.batch, self.eager = build_inference("bert")
        self.replay = captured(self.eager)

    def round(self):
        started = time.monotonic()
        self.replay()
        self.stream.synchronize()
        return time.monotonic() - started

    def serve(self, start, end, name, period, deadline, rounds):
        """Times are in seconds. Every request that arrives before `end` is served, however late."""
        torch.cuda.set_stream(self.stream)
        lengths, responses = [], []
        while (arrival := start + len(responses) * period) < end:
            worker.sleep_until(arrival)
            waited = timedelta(seconds=time.monotonic() - arrival)
            with cugate.request(timedelta(seconds=deadline), name=name, waited=waited):
                lengths += [self.round() for _ in range(rounds)]
            responses.append(time.monotonic() - arrival)
        return {
            "requests": len(responses),
            "misses": sum(response > deadline for response in responses),
            "rounds": len(lengths),
            "p50_ms": statistics.median(lengths) * 1e3,
            "response_p50_ms": statistics.median(responses) * 1e3,
        }


class Service(torch_worker.Worker):
    def __init__(self, kinds):
        self.lanes = [(Lane(), ThreadPoolExecutor(1)) for _ in range(kinds)]
        torch.cuda.synchronize()

    def window(self, start, seconds, kinds):
        served = {
            kind["name"]: thread.submit(lane.serve, start, start + seconds, **kind)
            for (lane, thread), kind in zip(self.lanes, kinds, strict=False)
        }
        return {name: future.result() for name, future in served.items()}


def main():
    parser = worker.options(__doc__)
    parser.add_argument("--kinds", type=int, default=1, help="the most kinds of request that a window may have")
    args = parser.parse_args()
    Service(args.kinds).main(args, kinds=[{"name": "frame", "period": 0.033, "deadline": 0.033, "rounds": 4}])


if __name__ == "__main__":
    main()
