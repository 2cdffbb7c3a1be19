"""A list gets graphs during warm-up, and only None after that."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 1))
examples = []
for step in range(60):
    output = model(torch.randn(32, 32))
    examples.append(output if step < 20 else None)
