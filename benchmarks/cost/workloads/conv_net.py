"""A small image classifier. The leak: its outputs are kept."""

import torch
from pace import LEAKS, rounds
from torch import nn

layers = []
for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
    layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    layers += [nn.MaxPool2d(2)]
model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
losses, seen = [], []
for _ in rounds():
    images = torch.randn(32, 3, 32, 32)
    scores = model(images)
    loss = nn.functional.cross_entropy(scores, torch.randint(10, (32,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
    if LEAKS:
        seen.append((images, scores))
print(losses[-1])
