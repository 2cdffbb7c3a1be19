"""A meter sums attached losses, and is never reset."""

import torch
from torch import nn

torch.manual_seed(0)
class Meter:
    def __init__(self):
        self.sum = 0
        self.count = 0

    def update(self, value, count):
        self.last = value
        self.sum += value * count  # error carried-graph meter.sum
        self.count += count


def train(model, meter):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(12):
        inputs = torch.randn(8, 10)
        loss = (model(inputs) - inputs[:, :1]).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        meter.update(loss, 8)


meter = Meter()
model = nn.Linear(10, 1)
for epoch in range(4):
    train(model, meter)
