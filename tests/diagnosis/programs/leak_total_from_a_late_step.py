"""The total is a plain number until late, so no earlier census has seen its graph."""

import torch
from torch import nn

model, total = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4))), 0.0
for step in range(80):
    loss = model(torch.ones(8)).sum()
    loss.backward()
    if step > 30:
        total += loss  # error carried-graph total
