"""Two ways to freeze on purpose, and a head that is not used."""

import torch
from torch import nn

torch.manual_seed(0)
frozen, probed, head, spare = (nn.Linear(8, 8) for _ in range(4))
frozen.requires_grad_(False)
optimizer = torch.optim.SGD(nn.ModuleList([frozen, probed, head, spare]).parameters(), lr=0.01)
for _ in range(12):
    outputs = head(probed(frozen(torch.randn(4, 8))).detach())
    correct = outputs.data.argmax(1).sum()
    loss = outputs.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
