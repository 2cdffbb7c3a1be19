"""One late sample is far longer than the others."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(16, 16)
for step in range(130):
    tokens = layer(torch.randn(2000 if step == 120 else 20, 16)).detach()
    spread = (tokens[:, None] - tokens[None]).abs().sum(-1)  # warning large-temporary spread
