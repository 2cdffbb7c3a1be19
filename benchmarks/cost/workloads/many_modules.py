"""A model of 200 modules times SIZE."""

import torch
from pace import SIZE, rounds
from torch import nn

layers = [each for _ in range(100 * SIZE) for each in (nn.Linear(32, 32), nn.LayerNorm(32))]
model = nn.Sequential(*layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for _ in rounds():
    loss = model(torch.randn(16, 32)).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
