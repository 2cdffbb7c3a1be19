"""The first records have a large tensor; the later ones have numbers only."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 1024).requires_grad_(False)
records = {}
for step in range(60):
    output = model(torch.randn(64, 32))
    records[step] = {"score": output.mean().item(), "picture": output if step < 10 else None}
