"""A buffer is registered under a new name on each step."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 256).requires_grad_(False)
for step in range(30):
    output = model(torch.randn(64, 32))
    model.register_buffer(f"output_{step}", output)  # error growing-container model._buffers 65536
