"""The optimizer's state takes most of the memory, but grows only because its groups do."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(128, 1)
optimizer = torch.optim.Adam(model.parameters())
for step in range(30):
    noise = nn.Parameter(torch.zeros(64, 128))
    optimizer.add_param_group({"params": [noise]})  # error growing-container optimizer.param_groups 98308
    model(torch.randn(64, 128) + noise).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
