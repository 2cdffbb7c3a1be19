"""A value is computed before the loop, and used in every step."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(8, 8)
scale = model.weight.exp().mean()
for _ in range(10):
    (model(torch.randn(4, 8)) * scale).mean().backward()  # error second-backward scale
