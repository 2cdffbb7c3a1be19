"""One autocast block wraps a whole attribution loop."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(2048, 4)
with torch.autocast("cpu", dtype=torch.bfloat16):  # error autocast-cache autocast 393216
    for _ in range(50):
        inputs = torch.randn(32, 2048, requires_grad=True)
        torch.autograd.grad(model(inputs).sum(), inputs)
