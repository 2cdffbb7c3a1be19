"""One row at a time through a small network. The leak: each answer is kept with its graph."""

import torch
from pace import LEAKS, rounds
from torch import nn

model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
model.append(nn.Linear(128, 10)).eval()
answers, total = [], 0
with torch.set_grad_enabled(LEAKS):
    for _ in rounds():
        scores = model(torch.randn(1, 64))
        total += scores.argmax().item()
        if LEAKS:
            answers.append(scores)
print(total)
