"""A running generator keeps all that it has yielded."""

import torch
from torch import nn

torch.manual_seed(0)
def augmented():
    history = []
    while True:
        batch = torch.randn(64, 512)
        history += [batch]  # error growing-container history 131072
        yield batch + 0.1 * history[0]


model = nn.Linear(512, 1)
batches = augmented()
for _ in range(50):
    model(next(batches)).sum().backward()
