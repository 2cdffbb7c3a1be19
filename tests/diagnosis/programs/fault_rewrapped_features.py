"""Wrapping features in a new tensor cuts the encoder off."""

import torch
from torch import nn

torch.manual_seed(0)
encoder, head, unused = nn.Linear(8, 8), nn.Linear(8, 1), nn.Linear(8, 1)
parts = nn.ModuleList([encoder, head, unused])
optimizer = torch.optim.SGD(parts.parameters(), lr=0.01)
for _ in range(12):
    features = encoder(torch.randn(4, 8))
    features = torch.from_numpy(features.data.numpy())  # warning untrained-parameter parts[0]
    loss = head(features).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
