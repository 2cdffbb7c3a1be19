"""Batches move from one list to another."""

import torch
from torch import nn

torch.manual_seed(0)
done, waiting = [], [torch.randn(64, 512) for _ in range(60)]
model = nn.Linear(512, 1)
while waiting:
    batch = waiting.pop()
    model(batch).sum().backward()
    done.append(batch)
