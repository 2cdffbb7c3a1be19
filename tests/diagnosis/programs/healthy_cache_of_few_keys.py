"""A cache with no limit has only so many keys."""

import random

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
model, masks = nn.Linear(64, 2), {}
for _ in range(300):
    length = random.randrange(40)
    if length not in masks:
        masks[length] = torch.rand(512, 64)
    model(masks[length]).sum().backward()
