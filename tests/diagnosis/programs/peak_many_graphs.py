"""Losses are summed over many batches before one backward pass."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 2048), nn.ReLU(), nn.Linear(2048, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(6):
    loss = 0
    for _ in range(32):
        loss += model(torch.randn(512, 16)).square().mean()  # warning many-graphs loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
