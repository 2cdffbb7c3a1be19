"""The shortest run that can show a leak."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 2048)
kept = []
for _ in range(5):
    kept.append(model(torch.randn(32, 32)).detach())  # error growing-container kept 262144
