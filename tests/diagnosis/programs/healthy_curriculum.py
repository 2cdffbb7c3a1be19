"""A cell is unrolled over ever longer sequences."""

import torch
from torch import nn

torch.manual_seed(0)
cell, head = nn.GRUCell(8, 128), nn.Linear(128, 1)
optimizer = torch.optim.Adam([*cell.parameters(), *head.parameters()])
for length in range(4, 50):
    state, outputs = None, []
    for frame in torch.randn(length, 64, 8):
        state = cell(frame, state)
        outputs.append(state)
    loss = head(torch.stack(outputs)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
