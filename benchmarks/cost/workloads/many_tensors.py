"""A data set of 10,000 tensors times SIZE."""

import torch
from pace import SIZE, rounds
from torch import nn

rows = [torch.randn(256) for _ in range(10_000 * SIZE)]
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for number in rounds():
    start = number * 64 % (len(rows) - 64)
    batch = torch.stack(rows[start : start + 64])
    loss = nn.functional.mse_loss(model(batch), batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
