"""A copy of the weights is kept after every epoch."""

import copy

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data = torch.utils.data.TensorDataset(torch.randn(160, 256), torch.randint(4, (160,)))
loader = torch.utils.data.DataLoader(data, batch_size=16, shuffle=True)
snapshots = []
for epoch in range(8):
    for inputs, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    snapshots.append(copy.deepcopy(model.state_dict()))  # error growing-container snapshots 53453
