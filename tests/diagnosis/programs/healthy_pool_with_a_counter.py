"""A pool counts its entries by itself."""

import torch
from torch import nn

torch.manual_seed(0)
model, pool, count = nn.Linear(32, 1024), [], 0
for _ in range(50):
    images = model(torch.randn(32, 32))
    images.mean().backward()
    if count < 500:
        count += 1
        pool.append(images.detach())  # note filling-buffer pool
