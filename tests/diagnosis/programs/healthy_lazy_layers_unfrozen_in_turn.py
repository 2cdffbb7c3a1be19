"""Optimizer state appears layer by layer, up to the last step."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(*[nn.LazyLinear(256) for _ in range(10)])
model(torch.ones(256))
optimizer = torch.optim.Adam(model.requires_grad_(False).parameters())
for layer in reversed(model):
    layer.requires_grad_(True)
    for _ in range(4):
        loss = model(torch.randn(8, 256)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
