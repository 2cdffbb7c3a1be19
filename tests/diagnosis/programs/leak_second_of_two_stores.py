"""Two lines add to one list. The first adds a number; the second, now and then, the memory."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 1024).requires_grad_(False)
log = []
for step in range(60):
    output = model(torch.randn(64, 32))
    log.append(output.mean().item())
    if step % 4 == 3:
        log.append(output)  # error growing-container log
