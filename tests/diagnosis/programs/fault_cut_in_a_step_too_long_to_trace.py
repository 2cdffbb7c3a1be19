"""The trace ends inside the first forward pass, and the weights must keep their names."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, rows):
        rows = self.first(rows).data.clone()  # warning untrained-parameter model.first
        for _ in range(11_000):
            rows = rows.neg().neg()
        return self.last(rows)


model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(6):
    loss = model(torch.randn(2, 4)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
