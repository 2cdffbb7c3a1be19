"""Each entry of a long list is a chain of its own."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 16))
sums = [0] * 200
for step in range(100):
    sums[step % 10] += model(torch.randn(64, 256)).mean(0)  # error stored-graph sums 131072
