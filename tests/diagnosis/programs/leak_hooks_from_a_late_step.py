"""Hooks take so little memory that no counter shows them."""

import torch
from torch import nn

model = nn.Linear(8, 8)
for step in range(50):
    if step > 20:
        model.register_forward_hook(lambda *_: None)  # error repeated-hook
    model(torch.ones(8)).sum().backward()
