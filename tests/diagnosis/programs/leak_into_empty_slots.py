"""A list of fixed length is filled with attached results."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 1024), nn.ReLU(), nn.Linear(1024, 1))
outputs = [None] * 60
for index in range(60):
    outputs[index] = model(torch.randn(32, 32))  # error stored-graph outputs 135296
