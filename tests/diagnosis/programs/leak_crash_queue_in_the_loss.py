"""Earlier steps' keys are part of the loss, with their graphs."""

import torch
from torch import nn

torch.manual_seed(0)
encoder, negatives = nn.Sequential(nn.Linear(16, 64), nn.Tanh()), []
for _ in range(10):
    keys = encoder(torch.randn(8, 16))
    negatives.append(keys)  # error stored-graph negatives
    (keys @ torch.cat(negatives).T).mean().backward()
