"""A replay list is trimmed by hand once it is full."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(512, 4)
optimizer = torch.optim.Adam(model.parameters())
memory = []
for step in range(120):
    state = torch.randn(32, 512)
    memory.append(state)
    if len(memory) > 90:
        memory.pop(0)
    optimizer.zero_grad()
    model(memory[step % len(memory)]).square().mean().backward()
    optimizer.step()
