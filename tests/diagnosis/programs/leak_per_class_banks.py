"""Features go to one of many lists, chosen at random."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 4096)
banks = [[] for _ in range(20)]
with torch.no_grad():
    for _ in range(80):
        features = model(torch.randn(8, 32))
        banks[int(torch.randint(20, ()))].append(features)  # error growing-container banks 131072
