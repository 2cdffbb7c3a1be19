"""Five million Python objects and a graph of a million nodes, beside an ordinary loop.

The leak is the same as a running total's, so its graph starts at a million nodes too.
"""

import gc

import torch
from pace import LEAKS, timed_rounds
from torch import nn


class Example:
    def __init__(self, number):
        self.tokens = [number, number + 1]
        self.label = {"spans": [number]}


# Python's own full collections would be the longest pauses. Each example is four objects that
# the collector tracks, and two numbers.
gc.disable()
examples = [Example(number) for number in range(1_250_000)]
gc.collect()
gc.enable()
total = torch.zeros((), requires_grad=True)
for _ in range(1_000_000):
    total = total.neg()

model = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in timed_rounds():
    rows = torch.randn(128, 256)
    loss = nn.functional.mse_loss(model(rows), rows)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if LEAKS:
        total = total + model(rows).square().mean()
print(loss.item())
