"""A small training loop with a leak, for `make demo`: it keeps each loss, and so each graph."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
answers = torch.randn(64, 10)


def batch():
    features = torch.randn(256, 64)
    return features, (features @ answers).argmax(dim=1)


def loss_on(features, labels):
    return nn.functional.cross_entropy(model(features), labels)


validation_losses = []
for _ in range(100):
    optimizer.zero_grad()
    loss_on(*batch()).backward()
    optimizer.step()
    validation_losses.append(loss_on(*batch()))

print(f"validation loss fell from {validation_losses[0]:.2f} to {validation_losses[-1]:.2f}")
