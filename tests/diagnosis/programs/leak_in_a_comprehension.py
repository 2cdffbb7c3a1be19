"""The list has no name until the loop is over."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 1024), nn.ReLU(), nn.Linear(1024, 1))
losses = [model(torch.randn(32, 32)).mean() for _ in range(60)]  # error stored-graph losses 135172
