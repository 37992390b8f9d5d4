"""An LLM-style server: a front process queues requests, and a child decodes them one at a time.

The child replays a prefill graph and then a graph per token, and waits on an event after each.
Time to first token includes queueing. Load is arrival rate times a request's service time.
"""

import itertools
import multiprocessing
import random
import statistics
import time

import torch
import torch_worker
import worker
from models import VOCABULARY, captured
from torch.nn import functional

LAYERS, WIDTH, HEADS, HIDDEN = 16, 2048, 16, 5632
PROMPT, TOKENS = 512, 32


class Decoder:
    """A Llama-shaped model of 0.9 billion random weights. Each token attends to the prompt and itself."""

    def __init__(self):
        def weight(*shape):
            return torch.randn(*shape, device="cuda", dtype=torch.bfloat16) * 0.02

        shapes = (3 * WIDTH, WIDTH), (WIDTH, WIDTH), (2 * HIDDEN, WIDTH), (WIDTH, HIDDEN)
        self.layers = [[weight(*shape) for shape in shapes] for _ in range(LAYERS)]
        self.caches = weight(LAYERS, 2, 1, HEADS, PROMPT + 1, WIDTH // HEADS)
        self.embedding = weight(VOCABULARY, WIDTH)
        self.prompt = torch.randint(VOCABULARY, (PROMPT,), device="cuda")
        self.token = torch.zeros(1, dtype=torch.long, device="cuda")

    def forward(self, tokens, position):
        count = len(tokens)
        end = position + count
        x = self.embedding[tokens]
        for (qkv, out, up, down), cache in zip(self.layers, self.caches, strict=True):
            heads = functional.linear(functional.rms_norm(x, [WIDTH]), qkv).view(1, count, 3, HEADS, -1)
            heads = heads.permute(2, 0, 3, 1, 4)
            cache[..., position:end, :] = heads[1:]
            seen = functional.scaled_dot_product_attention(heads[0], *cache[..., :end, :], is_causal=count > 1)
            x = x + functional.linear(seen.transpose(1, 2).reshape(count, WIDTH), out)
            gate, value = functional.linear(functional.rms_norm(x, [WIDTH]), up).chunk(2, -1)
            x = x + functional.linear(functional.silu(gate) * value, down)
        self.token.copy_(functional.linear(x[-1:], self.embedding).argmax(-1))


def engine(requests, front, own_stream):
    """Answers each request with the moments at which its tokens were ready."""
    front.close()
    torch_worker.choose_stream(own_stream)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = Decoder()
    prefill = captured(lambda: model.forward(model.prompt, 0))
    decode = captured(lambda: model.forward(model.token, PROMPT))
    on_host = torch.zeros(1, dtype=torch.long, pin_memory=True)
    done = torch.cuda.Event()
    while requests.recv():
        moments = []
        for replay in [prefill] + [decode] * (TOKENS - 1):
            replay()
            on_host.copy_(model.token, non_blocking=True)
            done.record()
            done.synchronize()
            moments.append(time.monotonic())
        requests.send(moments)


class Front(worker.Worker):
    def __init__(self, own_stream):
        self.engine, requests = multiprocessing.Pipe()
        self.child = multiprocessing.get_context("fork").Process(
            target=engine, args=(requests, self.engine, own_stream)
        )
        self.child.start()
        requests.close()
        self.generate()

    def generate(self):
        self.engine.send(True)
        return self.engine.recv()

    def calibrate(self):
        """The service time of a request; ask while the GPU is otherwise idle."""
        ends = [self.generate()[-1] for _ in range(8)]
        return {"service": statistics.median(later - earlier for earlier, later in itertools.pairwise(ends))}

    def window(self, start, seconds, load, service):
        """A request that is still queued at the end counts with the time that it has waited."""
        arrivals = random.Random(1)
        due = sorted(start + arrivals.random() * seconds for _ in range(round(load * seconds / service)))
        first_tokens, gaps, served = [], [], 0
        for arrival in due:
            worker.sleep_until(arrival)
            if time.monotonic() > start + seconds:
                first_tokens.append(time.monotonic() - arrival)
                continue
            moments = self.generate()
            served += 1
            first_tokens.append(moments[0] - arrival)
            gaps += [later - earlier for earlier, later in itertools.pairwise(moments)]
        percentiles = worker.percentiles("", gaps) | worker.percentiles("first_", first_tokens)
        return {"requests": served, "unserved": len(due) - served, **percentiles}

    def close(self):
        self.engine.send(False)
        self.child.join()


def main():
    parser = worker.options(__doc__)
    parser.add_argument("--load", type=float, default=0.6, help="1 is as many requests as it can serve alone")
    args = parser.parse_args()
    front = Front(args.stream)
    try:
        front.main(args, load=args.load, **({} if args.wait else front.calibrate()))
    finally:
        front.close()


if __name__ == "__main__":
    main()
