"""The noise estimate also reaches the old graphs, but the sample carries them."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
sample = torch.randn(32, 64)
for _ in range(40):
    noise = model(sample)
    sample = sample - 0.01 * noise  # error carried-graph sample
