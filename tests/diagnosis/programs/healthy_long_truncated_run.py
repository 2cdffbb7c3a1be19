"""Truncated backpropagation, for so long that the readings fall anywhere within a span."""

import torch
from torch import nn

cell, state, losses = nn.GRUCell(8, 32), torch.zeros(64, 32), []
for _ in range(2000):
    state = cell(torch.ones(64, 8), state)
    losses.append(state.mean())
    if len(losses) == 37:
        total = torch.stack(losses).sum()
        total.backward()
        losses.clear()
        state = state.detach()
