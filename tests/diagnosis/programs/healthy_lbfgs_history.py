"""L-BFGS fills its own bounded history."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 1))
optimizer = torch.optim.LBFGS(model.parameters(), lr=0.01, max_iter=1)
inputs, targets = torch.randn(256, 64), torch.randn(256, 1)


def closure():
    optimizer.zero_grad()
    loss = (model(inputs) - targets).square().mean()
    loss.backward()
    return loss


for _ in range(30):
    optimizer.step(closure)
