"""Activation checkpointing calls modules again inside backward."""

import torch
from torch import nn

torch.manual_seed(0)
blocks = nn.ModuleList(nn.TransformerEncoderLayer(32, 2, 64) for _ in range(3))
optimizer = torch.optim.AdamW(blocks.parameters())
for step in range(20):
    hidden = torch.randn(8, 4, 32, requires_grad=True)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        for block in blocks:
            hidden = torch.utils.checkpoint.checkpoint(block, hidden, use_reentrant=step > 9)
    loss = hidden.float().square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
