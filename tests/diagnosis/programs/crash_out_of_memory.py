"""One request is far larger than any machine."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(64, 64)
features = model(torch.randn(4096, 64))
pairs = torch.empty(len(features), 1 << 40)  # error out-of-memory pairs
