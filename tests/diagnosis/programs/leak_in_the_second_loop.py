"""A healthy loop over a list of batches comes first."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 1))
batches = [(torch.randn(64, 64), torch.randn(64, 1)) for _ in range(40)]
for inputs, targets in batches:
    (model(inputs) - targets).square().mean().backward()
total = 0
for inputs, targets in batches:
    total += (model(inputs) - targets).abs().mean()  # error carried-graph total 131328
