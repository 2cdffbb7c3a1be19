"""Validation collects its predictions, and drops them on return."""

import torch
from torch import nn

torch.manual_seed(0)
@torch.no_grad()
def validate(model):
    predictions = []
    for _ in range(12):
        predictions.append(model(torch.randn(64, 32)))
    return torch.cat(predictions).mean().item()


model = nn.Linear(32, 1000)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(5):
    for _ in range(10):
        optimizer.zero_grad()
        model(torch.randn(16, 32)).square().mean().backward()
        optimizer.step()
    score = validate(model)
