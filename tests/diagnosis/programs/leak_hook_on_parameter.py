"""A gradient hook is added to a weight on every step."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(40):
    model.weight.register_hook(lambda gradient: gradient.clamp(-1, 1))  # error repeated-hook weight
    loss = model(torch.randn(4, 8)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
