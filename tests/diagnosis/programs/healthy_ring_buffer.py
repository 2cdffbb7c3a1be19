"""A buffer with a capacity of its own is still filling at the end."""

import torch
from torch import nn

torch.manual_seed(0)
class Replay:
    def __init__(self, capacity):
        self.capacity, self.items, self.position = capacity, [], 0

    def push(self, item):
        if len(self.items) < self.capacity:
            self.items.append(item)  # note filling-buffer items
        else:
            self.items[self.position] = item
        self.position = (self.position + 1) % self.capacity


model, replay = nn.Linear(1024, 2), Replay(1000)
for _ in range(60):
    state = torch.randn(16, 1024)
    replay.push(state)
    model(state).sum().backward()
