"""After the last census, each entry is a little larger: too little to bring on another."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 256).requires_grad_(False)
outputs = []
for step in range(100):
    rows = 100 if step < 70 else 140
    outputs.append(model(torch.randn(rows, 32)))  # error growing-container outputs 143360
