"""Another tool has sys.settrace."""

import sys

import torch
from torch import nn

torch.manual_seed(0)
sys.settrace(lambda *_: None)
model = nn.Linear(16, 1)
total = 0.0
for _ in range(40):
    loss = model(torch.randn(8, 16)).square().mean()
    loss.backward()
    total = total + loss  # error carried-graph total
