"""A short last loop collects the test predictions."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(32, 1024)
for _ in range(100):
    model(torch.randn(32, 32)).sum().backward()
with torch.no_grad():
    predictions = []
    for _ in range(15):
        predictions.append(model(torch.randn(64, 32)))
