"""Tells the policy where each request begins and ends, and when it is due."""

import time

import cugate
import torch

model = torch.nn.Linear(1024, 1024).cuda()
batch = torch.ones(64, 1024, device="cuda")
cugate.hint("model", "linear")

for _ in range(5):
    with cugate.request(deadline="20ms", name="answer"):
        reply = model(batch).sum().item()
    time.sleep(0.01)

print("served 5 requests", "with hints" if cugate.is_active() else "without cugate")
