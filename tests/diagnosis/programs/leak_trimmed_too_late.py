"""The list is trimmed, but only after the loop."""

import torch
from torch import nn

torch.manual_seed(0)
model, kept = nn.Linear(64, 512).requires_grad_(False), []
for _ in range(50):
    kept.append(model(torch.randn(32, 64)))  # error growing-container kept 65536
kept = kept[10:]
