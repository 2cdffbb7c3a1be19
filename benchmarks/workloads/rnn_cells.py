"""Many tiny operators: the worst case for anything that watches calls."""

import sys

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)
cell, head = nn.GRUCell(16, 32), nn.Linear(32, 1)
optimizer = torch.optim.Adam([*cell.parameters(), *head.parameters()])
for _ in range(int(sys.argv[1])):
    state = None
    for frame in torch.randn(50, 8, 16):
        state = cell(frame, state)
    loss = head(state).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
