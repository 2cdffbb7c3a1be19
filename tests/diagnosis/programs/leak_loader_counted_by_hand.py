"""The loop takes a known number of batches, and never exhausts the loader."""

import torch
from torch import nn

torch.manual_seed(0)
model, kept = nn.Linear(16, 2048), []
loader = torch.utils.data.DataLoader(torch.randn(64, 16), batch_size=16)
for epoch in range(15):
    batches = iter(loader)
    for _ in range(len(loader)):
        kept.append(model(next(batches)).detach())  # error growing-container kept 131072
