"""A token is put in front of batches that get longer."""

import torch
from torch import nn

torch.manual_seed(0)
model, start = nn.Linear(256, 8), torch.zeros(1, 256)
for length in range(50, 3000, 50):
    tokens = torch.randn(length, 256)
    tokens = torch.cat([start, tokens])
    model(tokens).sum().backward()
