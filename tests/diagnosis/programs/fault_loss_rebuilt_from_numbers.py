"""The loss is put together again from plain numbers."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.LazyLinear(1)
model(torch.ones(8))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(10):
    errors = [value.item() for value in model(torch.randn(4, 8)).square()]
    loss = torch.tensor(errors, requires_grad=True).mean()  # warning untrained-parameter model
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
