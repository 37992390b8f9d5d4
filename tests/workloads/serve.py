"""A latency-critical inference server: Poisson arrivals, one request at a time.

Latency is service time, from the request's first launch to its result being ready.
"""

import random
import time

import torch
import torch_worker
import worker
from models import VOCABULARY, build_inference, captured


class Server(torch_worker.Worker):
    def __init__(self, model):
        self.batch, self.eager = build_inference(model)
        self.replay = captured(self.eager)

    def window(self, start, seconds, graph, rate):
        request = self.replay if graph else self.eager
        arrivals = random.Random(1)
        latencies = []
        due = max(time.monotonic(), start - 0.2)
        while max(due, time.monotonic()) < start + seconds + worker.TAIL:
            worker.sleep_until(due)
            started = time.monotonic()
            request()
            torch_worker.synchronize()
            if start <= started < start + seconds:
                latencies.append(time.monotonic() - started)
            due += arrivals.expovariate(rate) if rate else 0
        return {"requests": len(latencies), "busy": sum(latencies) / seconds, **worker.percentiles("", latencies)}

    def replies(self, count):
        """The hash over the replies to `count` different inputs, eager and replayed in turn."""
        inputs = torch.Generator().manual_seed(1)

        def reply(index):
            time.sleep(0.002)
            self.batch.copy_(torch.randint(VOCABULARY, self.batch.shape, generator=inputs), non_blocking=True)
            return self.replay() if index % 2 else self.eager()

        return {"hash": torch_worker.digest(map(reply, range(count)))}


def main():
    parser = worker.options(__doc__)
    parser.add_argument("--model", choices=["resnet50", "bert", "gpt2"], default="bert")
    parser.add_argument("--graph", action="store_true", help="replay a captured CUDA graph")
    parser.add_argument("--rate", type=float, default=120, help="requests a second; 0 is back to back")
    args = parser.parse_args()
    torch_worker.choose_stream(args.stream)
    Server(args.model).main(args, graph=args.graph, rate=args.rate)


if __name__ == "__main__":
    main()
