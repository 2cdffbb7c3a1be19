"""A residual is added in place to what a sigmoid saved."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.Linear(8, 8)
for _ in range(10):
    inputs = torch.randn(4, 8)
    outputs = layer(inputs).sigmoid()
    outputs += inputs  # error inplace-modification
    outputs.mean().backward()
