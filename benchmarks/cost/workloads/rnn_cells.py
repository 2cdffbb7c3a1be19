"""Many tiny operators in a step. The leak: a running total keeps every step's graph."""

import torch
from pace import LEAKS, rounds
from torch import nn

cell, head = nn.GRUCell(16, 32), nn.Linear(32, 1)
optimizer = torch.optim.Adam([*cell.parameters(), *head.parameters()])
total = 0
for _ in rounds():
    state = None
    for frame in torch.randn(50, 8, 16):
        state = cell(frame, state)
    loss = head(state).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total = total + (loss if LEAKS else loss.detach())
print(total.item())
