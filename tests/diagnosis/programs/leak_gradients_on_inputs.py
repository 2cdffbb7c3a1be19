"""Every sample keeps the gradient that was computed for it."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(512, 1)
samples = [torch.randn(32, 512) for _ in range(50)]
for sample in samples:
    model(sample.requires_grad_()).sum().backward()  # error growing-container samples 65536
