"""Features are computed once, and a head is then trained on them."""

import torch
from torch import nn

torch.manual_seed(0)
backbone, head = nn.Linear(64, 1024), nn.Linear(1024, 4)
with torch.no_grad():
    features = [backbone(torch.randn(64, 64)) for _ in range(10)]
    cache = {}
    for index in range(20):
        cache[index] = backbone(torch.randn(64, 64))
optimizer = torch.optim.SGD(head.parameters(), lr=0.01)
for step in range(120):
    optimizer.zero_grad()
    head(cache[step % 20] + features[step % 10]).square().mean().backward()
    optimizer.step()
