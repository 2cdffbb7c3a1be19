"""Logging starts late, and keeps a batch on every tenth step."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(2048, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
examples = []
for step in range(240):
    inputs = torch.randn(128, 2048)
    loss = model(inputs).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step >= 120 and step % 10 == 0:
        examples.append({"step": step, "inputs": inputs})  # error growing-container examples 104858
