"""A hook keeps outputs in both loops, but only those from training drag a graph along."""

import torch
from torch import nn
from torch.utils.data import DataLoader

model = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 4))
loader, held_out = DataLoader(torch.ones(96, 16), batch_size=8), torch.ones(12, 8, 16)
seen = []


def keep(module, inputs, output):
    seen.append(output)  # error stored-graph seen


model.register_forward_hook(keep)
for _ in range(4):
    for batch in loader:
        model(batch).square().mean().backward()
    with torch.no_grad():
        for batch in held_out:
            model(batch)
