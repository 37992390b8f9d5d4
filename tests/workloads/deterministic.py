"""A deterministic trainer on two streams: each trains a replica, and every step averages the two."""

import os
import select
import sys

import torch
import torch_worker
import worker

STEPS_PER_HASH = 20


class Replica:
    def __init__(self, priority):
        self.stream = torch.cuda.Stream(priority=priority)
        layers = torch.nn.Linear(1024, 1024), torch.nn.Tanh(), torch.nn.Linear(1024, 1024)
        self.network = torch.nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.SGD(self.network.parameters(), lr=0.01)

    def step(self):
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            batch = torch.randn(4096, 1024, device="cuda")
            self.optimizer.zero_grad()
            (self.network(batch) - batch).square().mean().backward()
            self.optimizer.step()


class Trainer(worker.Worker):
    def __init__(self):
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.manual_seed(0)
        self.replicas = [Replica(0), Replica(-1)]
        self.hashes = []
        self.advance()

    def advance(self):
        first, second = (list(replica.network.parameters()) for replica in self.replicas)
        for _ in range(STEPS_PER_HASH):
            for replica in self.replicas:
                replica.step()
            for replica in self.replicas:
                torch.cuda.current_stream().wait_stream(replica.stream)
            with torch.no_grad():
                for one, other in zip(first, second, strict=True):
                    other.copy_(one.add_(other).mul_(0.5))
        self.hashes.append(torch_worker.digest(first))

    def train(self):
        """Train until standard input closes."""
        while not select.select([sys.stdin], [], [], 0)[0]:
            self.advance()
        return {"steps": len(self.hashes) * STEPS_PER_HASH, "hash": self.hashes[-1]}

    def hash_after(self, steps):
        while len(self.hashes) * STEPS_PER_HASH < steps:
            self.advance()
        return {"hash": self.hashes[steps // STEPS_PER_HASH - 1]}


if __name__ == "__main__":
    Trainer().obey()
